import json
import os
import random
import shutil
import subprocess
import sys
from importlib import metadata, resources

import pytest

import pipe_ml


def test_it_is_typed_and_needs_nothing_else():
    assert not metadata.requires("pipe-ml")
    assert resources.files(pipe_ml).joinpath("py.typed").is_file()


SCRIPT = """
import random, sys, pipe_ml
pipe_ml.seed()
own = random.Random(1)
for epoch in pipe_ml.epochs(own=own):
    epoch.report({"drawn/global": random.random()}, own=own.random())
assert "torch" not in sys.modules and "numpy" not in sys.modules
"""


def test_a_loop_without_pytorch_resumes(assert_resumes):
    run = assert_resumes(lambda: subprocess.run([sys.executable, "-c", SCRIPT], check=True), 2)
    first, second = (json.loads(run.reply(epoch).read_text())["metrics"] for epoch in (1, 2))
    assert first["own"] != second["own"]
    assert first["drawn/global"] != second["drawn/global"]


def test_a_seed_that_the_script_gives_its_rank_is_kept(ask):
    ask(1, 1)
    random.seed(7)
    next(pipe_ml.epochs())
    assert random.random() == random.Random(7).random()


def test_a_script_must_seed(ask):
    ask(1, 1)
    script = SCRIPT.replace("pipe_ml.seed()", "")
    assert (
        b"not seeded: random." in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr
    )


def test_two_processes_that_do_not_know_their_ranks_are_an_error(ask):
    ask(1, 1)
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
    with pytest.raises(pipe_ml.PipeError, match="give each its RANK"):
        for epoch in pipe_ml.epochs():
            epoch.report()


def test_rank_0_replies_only_when_every_rank_has_saved(ask):
    run = ask(1, 1)

    def start(rank):
        script = "import pipe_ml; pipe_ml._protocol._SECONDS_BEFORE_NOTICE = 0" + SCRIPT
        env = {**os.environ, "RANK": rank, "WORLD_SIZE": "2"}
        return subprocess.Popen([sys.executable, "-c", script], env=env, stderr=subprocess.PIPE)

    first = start("0")
    assert first.stderr.readline().startswith(b"Waiting for rank 1 of 2")
    assert not run.reply(1).exists()
    assert (start("1").wait(), first.wait()) == (0, 0)
    assert {"reply.json", "own.pickle", "own.rank-1.pickle"} <= set(run.result(1))

    ask(2, 2, run)
    with pytest.raises(pipe_ml.PipeError, match="saved by 2 ranks, and now there are 1"):
        next(pipe_ml.epochs())


def test_an_epoch_without_a_report_is_an_error(ask):
    run = ask(1, 3)
    with pytest.raises(pipe_ml.PipeError, match="Epoch 2 was skipped"):
        for epoch in pipe_ml.epochs():
            if epoch.number != 2:
                epoch.report()
    assert (run.reply(1).exists(), run.reply(2).exists()) == (True, False)


def test_it_stops_when_pipe_has_gone(ask):
    shutil.rmtree(ask(1, 1).root)
    with pytest.raises(SystemExit, match="pipe has gone"):
        next(pipe_ml.epochs())


def test_the_last_rule_that_matches_counts(ask):
    ask(1, 1, freeze=[(1, "a.*", True), (1, "*.b[0]", False)])
    epoch = next(pipe_ml.epochs())
    assert [epoch.is_frozen(name) for name in ("a.b.c", "a.b[0]", "a.b0", "axb")] == [
        True,
        False,
        True,
        False,
    ]


def test_rules_that_nothing_applies_are_an_error(ask):
    ask(1, 1, freeze=[(1, "*", True)])
    with pytest.raises(pipe_ml.PipeError, match="nothing was frozen"):
        for epoch in pipe_ml.epochs():
            epoch.report()


def test_mistakes_are_explained(ask, monkeypatch):
    run = ask(1, 1)
    with pytest.raises(TypeError, match="count, of type int, cannot be saved"):
        next(pipe_ml.epochs(count=0))
    for epoch in pipe_ml.epochs(own=random.Random(1)):
        epoch.report()
    with pytest.raises(pipe_ml.PipeError, match=r"The state has no other\..* It has: own\."):
        pipe_ml.load(run.state(1), other=random.Random())
    monkeypatch.delenv("PIPE_REQUESTS")
    with pytest.raises(pipe_ml.PipeError, match="Start this script from a trainCommand node"):
        next(pipe_ml.epochs())
