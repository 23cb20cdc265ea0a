"""The global random generators of Python, NumPy and PyTorch."""

import gc
import json
import random
import sys
from pathlib import Path
from typing import Any

from ._protocol import Epoch, PipeError, Rank, variable

_seeded: set[str] = set()


def _imported() -> set[str]:
    return {"random", "numpy", "torch"} & sys.modules.keys()


def seed() -> int:
    """Seeds Python, NumPy and PyTorch with the node's seed, and returns it.

    Call it after your imports, and before you build the model.
    """
    value = int(variable("PIPE_SEED"))
    random.seed(value)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(value % 2**32)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(value)
    _seeded.update(_imported())
    return value


class RandomState:
    """Covers the libraries that are imported by now. One that comes later was never seeded."""

    def __init__(self, rank: Rank) -> None:
        if unseeded := _imported() - _seeded:
            raise PipeError(
                f"These are not seeded: {', '.join(sorted(unseeded))}. "
                "Call pipe_ml.seed() after importing them, and before you build the model."
            )
        self._rank = rank
        self._numpy = sys.modules.get("numpy")
        self._torch = sys.modules.get("torch")

    def _path(self, folder: Path) -> Path:
        return folder / self._rank.file("random", ".json")

    def save(self, epoch: Epoch) -> None:
        state: dict[str, Any] = {"ranks": self._rank.total, "python": random.getstate()}
        if self._numpy:
            kind, keys, *rest = self._numpy.random.get_state()
            state["numpy"] = [kind, keys.tolist(), *rest]
        if self._torch:
            state["torch"] = bytes(self._torch.get_rng_state().tolist()).hex()
            if self._torch.cuda.is_initialized():
                state["cuda"] = bytes(self._torch.cuda.get_rng_state().tolist()).hex()
        try:
            with self._path(epoch.target).open("x") as file:
                json.dump(state, file)
        except FileExistsError as error:
            raise PipeError(
                f"The new state has a {Path(error.filename).name} already. "
                "If the trainer has several processes, give each its RANK and the WORLD_SIZE as variables."
            ) from None

    def check_ranks(self, epoch: Epoch) -> None:
        if epoch.source and (saved := ranks_in(epoch.source)) != self._rank.total:
            raise PipeError(
                f"The state was saved by {saved} ranks, and now there are {self._rank.total}. "
                "Write their number in `run`, so that it is part of the key."
            )

    def restore(self, epoch: Epoch) -> None:
        """The first epoch starts from the script's own seeding, which may differ by rank."""
        if epoch.source is None:
            return
        state = json.loads(self._path(epoch.source).read_bytes())
        version, keys, gaussian = state["python"]
        random.setstate((version, tuple(keys), gaussian))
        if self._numpy and "numpy" in state:
            self._numpy.random.set_state(tuple(state["numpy"]))
        if torch := self._torch:
            for name, library in (("torch", torch), ("cuda", torch.cuda)):
                if name in state:
                    library.set_rng_state(torch.ByteTensor(list(bytes.fromhex(state[name]))))


def check_loaders() -> None:
    """The generators of workers that outlive an epoch cannot be saved."""
    if (data := sys.modules.get("torch.utils.data")) is None:
        return
    for each in gc.get_objects():
        if issubclass(type(each), data.DataLoader) and getattr(each, "persistent_workers", False):
            raise PipeError(
                "A DataLoader has persistent_workers, so a resumed run would draw other batches. "
                "Take that option out."
            )


def ranks_in(folder: Path) -> int:
    """How many ranks saved a state."""
    return int(json.loads((folder / Rank().file("random", ".json")).read_bytes())["ranks"])
