"""Stands in for pipe. The tests in test/pipelines/pytorch.slow.test.ts use the real one."""

import itertools
import json
from pathlib import Path

import pytest

import pipe_ml


class Run:
    """The requests of one process. They are all written at once, since each state's folder is known."""

    def __init__(self, root: Path, epochs: range, source: Path | None, freeze) -> None:
        self.root = root
        for number, epoch in enumerate(epochs, 1):
            self.state(epoch).mkdir(parents=True)
            rules = [{"pattern": each, "frozen": frozen} for first, each, frozen in freeze if first <= epoch]
            request = {"epoch": epoch, "seed": 3, "settings": {"lr": 0.1}, "freeze": rules}
            paths = {"from": source, "to": self.state(epoch), "reply": self.reply(epoch)}
            request.update({name: path and str(path) for name, path in paths.items()})
            (root / f"request-{number}.json").write_text(json.dumps(request))
            source = self.state(epoch)
        (root / f"request-{len(epochs) + 1}.json").write_text('{"stop": true}')

    def state(self, epoch: int) -> Path:
        return self.root / str(epoch) / "to"

    def reply(self, epoch: int) -> Path:
        return self.root / str(epoch) / "reply.json"

    def result(self, epoch: int) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in [self.reply(epoch), *self.state(epoch).iterdir()]}


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """ask(first, last, after=RUN) sets the variables for a process that trains those epochs."""
    numbers = itertools.count()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIPE_SEED", "3")
    pipe_ml.seed()

    def ask(first, last, after=None, freeze=()):
        root = tmp_path / f"run-{next(numbers)}"
        monkeypatch.setenv("PIPE_REQUESTS", str(root))
        return Run(root, range(first, last + 1), after and after.state(first - 1), freeze)

    return ask


@pytest.fixture
def assert_resumes(ask):
    """Checks that a new process for each epoch gives the bytes of one process for all."""

    def assert_resumes(train, epochs, freeze=()):
        unbroken = ask(1, epochs, freeze=freeze)
        train()
        before = None
        for epoch in range(1, epochs + 1):
            before = ask(epoch, epoch, before, freeze)
            train()
            assert before.result(epoch) == unbroken.result(epoch), f"epoch {epoch}"
        return unbroken

    return assert_resumes
