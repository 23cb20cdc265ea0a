"""The trainer's side of docs/trainer-protocol.md."""

import itertools
import json
import os
import re
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, SupportsFloat

_SECONDS_BEFORE_NOTICE = 60


class PipeError(RuntimeError):
    """The script and the pipeline do not fit together."""


def variable(name: str, advice: str = "Start this script from a trainCommand node, with `pipe run`.") -> str:
    if name not in os.environ:
        raise PipeError(f"{name} is not set. {advice}")
    return os.environ[name]


class Rank(NamedTuple):
    number: int = 0
    total: int = 1

    def file(self, stem: str, extension: str) -> str:
        return f"{stem}.rank-{self.number}{extension}" if self.number else stem + extension


def own_rank() -> Rank:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return Rank(distributed.get_rank(), distributed.get_world_size())
    return Rank(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))


class Rule(NamedTuple):
    pattern: str
    frozen: bool

    def matches(self, name: str) -> bool:
        return re.fullmatch(".*".join(map(re.escape, self.pattern.split("*"))), name) is not None


@dataclass
class Epoch:
    """One epoch that pipe asks for. It does not say how many will follow."""

    number: int
    """From 1."""
    seed: int
    settings: dict[str, Any]
    """The node's `settings`, with the `changes` that hold by now."""
    source: Path | None
    """The folder of the state that this epoch starts from. None in the first."""
    target: Path
    """The folder for the state that it ends with. You may add files of your own."""
    _rules: list[Rule]
    _reply: Path
    _has_used_rules: bool = False
    _metrics: dict[str, float] | None = None

    def report(self, metrics: Mapping[str, SupportsFloat] | None = None, /, **more: SupportsFloat) -> None:
        """Adds to the epoch's metrics. Of several ranks, those of rank 0 count."""
        given = {**(metrics or {}), **more}
        self._metrics = {**(self._metrics or {}), **{name: float(value) for name, value in given.items()}}

    def is_frozen(self, name: str, default: bool = False) -> bool:
        """What the last rule that matches a weight's name says."""
        self._has_used_rules = True
        return next((rule.frozen for rule in reversed(self._rules) if rule.matches(name)), default)


def _wait_for(path: Path, notice: str = "") -> None:
    """Prints the notice if that takes long."""
    pause, start = 0.002, time.monotonic()
    while not path.exists():
        if notice and time.monotonic() - start > _SECONDS_BEFORE_NOTICE:
            print(notice, file=sys.stderr, flush=True)
            notice = ""
        if not path.parent.exists():
            raise SystemExit("pipe has gone, so the trainer stops.")
        time.sleep(pause)
        pause = min(1.2 * pause, 0.1)


def requests() -> Iterator[Epoch]:
    folder = Path(variable("PIPE_REQUESTS"))
    for number in itertools.count(1):
        path = folder / f"request-{number}.json"
        _wait_for(path)
        request = json.loads(path.read_bytes())
        if request.get("stop"):
            return
        yield Epoch(
            number=request["epoch"],
            seed=request["seed"],
            settings=request["settings"],
            _rules=[Rule(rule["pattern"], rule["frozen"]) for rule in request["freeze"]],
            source=Path(request["from"]) if request["from"] else None,
            target=Path(request["to"]),
            _reply=Path(request["reply"]),
        )


def reply(epoch: Epoch, rank: Rank) -> None:
    """Each rank calls this once it has saved. Rank 0 replies when all have, whatever library joins them."""

    def saved_by(number: int) -> Path:
        return epoch._reply.with_name(f"saved-{number}")

    if rank.number > 0:
        saved_by(rank.number).touch()
        return
    if epoch._metrics is None:
        raise PipeError(
            f"Epoch {epoch.number} was skipped: it ended with no call of epoch.report(). "
            "Call that in every epoch, even if there are no metrics."
        )
    if epoch._rules and not epoch._has_used_rules:
        raise PipeError(
            "The node has `freeze`, and nothing was frozen by it. "
            "Give epochs() a PyTorch module, or ask epoch.is_frozen(name) for each weight."
        )
    for number in range(1, rank.total):
        notice = f"Waiting for rank {number} of {rank.total} to save. Every rank must run the loop."
        _wait_for(saved_by(number), notice)
    unfinished = epoch._reply.with_suffix(".part")
    unfinished.write_text(json.dumps({"epoch": epoch.number, "metrics": epoch._metrics}))
    unfinished.rename(epoch._reply)
