"""Prints what TensorBoard's own reader finds in each folder of event files."""
import json
import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata


def read(folder):
    events = EventAccumulator(folder, {"scalars": 0, "images": 0}).Reload()
    content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    hparams = metadata.parse_session_start_info_plugin_data(content).hparams
    return {
        "scalars": {tag: [[e.step, e.value] for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]},
        "images": {tag: [[e.width, e.height] for e in events.Images(tag)] for tag in events.Tags()["images"]},
        "hparams": {name: getattr(value, value.WhichOneof("kind")) for name, value in hparams.items()},
    }


print(json.dumps([read(folder) for folder in sys.argv[1:]]))
