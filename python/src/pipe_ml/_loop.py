import os
from collections.abc import Iterator
from pathlib import Path

from ._modules import Modules
from ._objects import Objects
from ._protocol import Epoch, own_rank, reply, requests, variable
from ._random import RandomState, check_loaders


def epochs(**objects: object) -> Iterator[Epoch]:
    """Yields each epoch that pipe asks for.

    Name all that an epoch hands on to the next: models, optimizers, generators, a dict of counters.
    They and the global random state are restored before each epoch, and saved after it.
    PyTorch modules are also frozen as the node's `freeze` says. With several ranks, each runs this loop.
    """
    rank = own_rank()
    saved, modules, random_state = Objects(objects, rank), Modules(objects, rank), RandomState(rank)
    check_loaders()
    for epoch in requests():
        random_state.check_ranks(epoch)
        # Even if this process wrote the state, so that going on and starting anew take one path.
        if epoch.source:
            saved.restore(epoch.source)
        modules.restore(epoch)
        random_state.restore(epoch)
        yield epoch
        random_state.save(epoch)
        modules.save(epoch)
        saved.save(epoch.target)
        reply(epoch, rank)


def load(folder: str | os.PathLike[str] | None = None, /, **objects: object) -> None:
    """Loads the named objects from a state that `epochs` saved. The default folder is $PIPE_STATE."""
    advice = "Name the state's folder, or run this from a command node that has a `model`."
    Objects(objects, own_rank()).load(Path(folder or variable("PIPE_STATE", advice)))
