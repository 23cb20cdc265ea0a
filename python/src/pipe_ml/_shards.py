"""Each rank saves its own part of a DTensor, as FSDP makes them.

torch.distributed.checkpoint writes a path and a random id into its files, so equal states would differ.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ._modules import modules_among
from ._protocol import PipeError

_SHARD = "pipe_ml.shard"


def _is_distributed(value: Any) -> bool:
    library = sys.modules.get("torch.distributed.tensor")
    return library is not None and isinstance(value, library.DTensor)


def _layout(tensor: Any) -> str:
    return f"{tensor.device_mesh.mesh.tolist()} {tensor.placements}"


def is_shard(value: Any) -> bool:
    return isinstance(value, dict) and _SHARD in value


def to_shard(value: Any) -> Any:
    if not _is_distributed(value):
        return value
    first, *others = value.placements
    return {
        # A view would be saved with all of the storage that it lies in.
        _SHARD: value.to_local().detach().clone(),
        "shape": list(value.shape),
        "stride": list(value.stride()),
        "layout": _layout(value),
        "dim": first.dim if first.is_shard() and not others else None,
    }


def layouts_in(objects: Mapping[str, Any]) -> dict[str, Any]:
    """A weight for each way in which the modules are laid out over the ranks."""
    tensors = [each for module in modules_among(objects).values() for each in module.state_dict().values()]
    return {_layout(each): each for each in tensors if _is_distributed(each)}


def from_shard(shard: Mapping[str, Any], layouts: Mapping[str, Any]) -> Any:
    like = layouts.get(shard["layout"])
    if like is None:
        raise PipeError(f"The state is sharded as {shard['layout']}, and no weight of the modules is.")
    shape, stride = sys.modules["torch"].Size(shard["shape"]), tuple(shard["stride"])
    return type(like).from_local(shard[_SHARD], like.device_mesh, like.placements, shape=shape, stride=stride)


def joined(states: Sequence[Any]) -> Any:
    """The state of rank 0, with each shard made whole from those of all ranks."""
    first = states[0]
    if is_shard(first):
        if first["dim"] is None:
            raise PipeError(f"A state that is sharded as {first['layout']} loads only into such a model.")
        return sys.modules["torch"].cat([each[_SHARD] for each in states], first["dim"])
    for name, item in first.items() if isinstance(first, dict) else []:
        if isinstance(item, dict):
            first[name] = joined([each[name] for each in states])
    return first
