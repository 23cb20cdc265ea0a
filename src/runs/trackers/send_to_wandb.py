"""Hands a run of pipe to W&B's own client. Each line on stdin is a request, and gets a line on stdout."""

import contextlib
import json
import os
import sys
from typing import Any

import wandb

# These would describe this process, and not the run.
SETTINGS = {
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "save_code": False,
    "silent": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


def start(options: dict[str, Any]) -> Any:
    settings = wandb.Settings(**SETTINGS)
    return wandb.init(**options, resume="allow", reinit="create_new", settings=settings)


def send(run: Any, rows: list[dict[str, Any]], defined: set[str]) -> None:
    for row in rows:
        values: dict[str, Any] = {name: float(text) for name, text in row["values"].items()}
        for name, path in row["pictures"].items():
            # The client needs Pillow for pictures. One that it cannot read is left out too.
            with contextlib.suppress(wandb.Error, OSError):
                values[name] = wandb.Image(path)
        for name in sorted(values.keys() - defined):
            run.define_metric(name, step_metric=row["axis"])
            defined.add(name)
        run.log({**values, row["axis"]: row["step"]})


def main() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    runs: dict[str, tuple[Any, set[str]]] = {}
    for line in sys.stdin:
        request = json.loads(line)
        run_id = request["init"]["id"]
        if run_id not in runs:
            runs[run_id] = (start(request["init"]), set())
        run, defined = runs[run_id]
        send(run, request["rows"], defined)
        place = os.path.dirname(run.dir) if run.offline else run.url
        if "exitCode" in request:
            runs.pop(run_id)[0].finish(exit_code=request["exitCode"])
        print(json.dumps(place), file=answers, flush=True)


main()
