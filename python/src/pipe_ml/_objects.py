"""Saves and restores the objects that a script names, each in a file of its own."""

import pickle
import random
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ._protocol import PipeError, Rank
from ._random import ranks_in
from ._shards import from_shard, is_shard, joined, layouts_in, to_shard
from ._trees import rebuilt


def _accessors(name: str, thing: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    if hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict"):
        return thing.state_dict, thing.load_state_dict
    if isinstance(thing, dict):
        return lambda: dict(thing), lambda state: _refill(thing, state)
    if hasattr(thing, "get_state") and hasattr(thing, "set_state"):
        return lambda: rebuilt(thing.get_state(), _as_list), thing.set_state
    if isinstance(thing, random.Random):
        return thing.getstate, thing.setstate
    if hasattr(thing, "bit_generator"):
        bits = thing.bit_generator
        return lambda: rebuilt(bits.state, _as_list), lambda state: setattr(bits, "state", state)
    raise TypeError(
        f"{name}, of type {type(thing).__name__}, cannot be saved. "
        "It needs state_dict() and load_state_dict(), or must be a random generator. Put numbers in a dict."
    )


def _refill(values: dict[Any, Any], state: dict[Any, Any]) -> None:
    values.clear()
    values.update(state)


def _as_list(value: Any) -> Any:
    """PyTorch reads none of NumPy's arrays."""
    numpy = sys.modules.get("numpy")
    return value.tolist() if numpy and isinstance(value, numpy.ndarray) else value


def _saved_form(value: Any) -> Any:
    """Nor does it read NumPy's numbers, such as a learning rate that came from `numpy.cos`."""
    numpy = sys.modules.get("numpy")
    return value.item() if numpy and isinstance(value, numpy.generic) else to_shard(value)


class Objects:
    def __init__(self, objects: Mapping[str, Any], rank: Rank) -> None:
        self._accessors = {name: _accessors(name, thing) for name, thing in objects.items()}
        self._layouts = layouts_in(objects)
        self._rank = rank
        self._torch = sys.modules.get("torch")
        self._extension = ".pt" if self._torch else ".pickle"

    def save(self, folder: Path) -> None:
        for name, (get_state, _) in self._accessors.items():
            state = rebuilt(get_state(), _saved_form)
            path = folder / self._rank.file(name, self._extension)
            # Given a path, torch.save writes that into the file, and equal replicas would be stored twice.
            with path.open("wb") as file:
                (self._torch.save if self._torch else pickle.dump)(state, file)
            self._check_readable(name, path)

    def _check_readable(self, name: str, path: Path) -> None:
        """Otherwise an epoch would be stored that nothing can go on from. PyTorch can tell since 2.6."""
        find = self._torch and getattr(self._torch.serialization, "get_unsafe_globals_in_checkpoint", None)
        if unsafe := find and find(path):
            raise PipeError(
                f"The state of {name} needs {', '.join(sorted(unsafe))}, so PyTorch would not read it back. "
                "Keep only tensors and plain values in it, or call torch.serialization.add_safe_globals."
            )

    def _read(self, folder: Path, name: str, rank: Rank) -> Any:
        path = folder / rank.file(name, self._extension)
        if not path.exists():
            files = ", ".join(sorted(each.name for each in folder.iterdir()))
            raise PipeError(f"The state has no {path.name}. It has: {files}.")
        if self._torch:
            return self._torch.load(path, map_location="cpu", weights_only=True)
        return pickle.loads(path.read_bytes())

    def _distributed(self, value: Any) -> Any:
        return from_shard(value, self._layouts) if is_shard(value) else value

    def restore(self, folder: Path) -> None:
        """Each rank takes what it saved."""
        for name, (_, set_state) in self._accessors.items():
            set_state(rebuilt(self._read(folder, name, self._rank), self._distributed))

    def load(self, folder: Path) -> None:
        """Objects that are not sharded take the whole state, however many ranks saved it."""
        if self._layouts:
            return self.restore(folder)
        total = ranks_in(folder)
        for name, (_, set_state) in self._accessors.items():
            first = self._read(folder, name, Rank(0, total))
            others = range(1, total) if _has_shards(first) else []
            set_state(joined([first, *(self._read(folder, name, Rank(each, total)) for each in others)]))


def _has_shards(state: Any) -> bool:
    return is_shard(state) or (isinstance(state, dict) and any(map(_has_shards, state.values())))
