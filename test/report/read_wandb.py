"""Prints what the offline runs in a folder hold, as W&B's own reader gives it."""

import json
import sys
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record
from wandb.sdk.internal.datastore import DataStore


def plain(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


runs = []
for path in sorted(Path(sys.argv[1]).glob("wandb/offline-run-*/*.wandb")):
    store = DataStore()
    store.open_for_scan(str(path))
    run = {"rows": [], "axes": {}, "files": [str(each) for each in path.parent.glob("files/**/*.*")]}
    while (data := store.scan_data()) is not None:
        record = Record.FromString(data)
        if record.HasField("run"):
            about = record.run
            run |= {"name": about.display_name, "group": about.run_group, "project": about.project}
            run |= {"entity": about.entity, "config": plain(about.config.update)}
        elif record.HasField("history"):
            run["rows"].append(plain(record.history.item))
        elif record.HasField("metric"):
            run["axes"][record.metric.name] = record.metric.step_metric
        elif record.HasField("exit"):
            run["exitCode"] = record.exit.exit_code
    runs.append(run)
print(json.dumps(runs))
