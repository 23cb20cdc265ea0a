"""Scores a stored state on the test set."""

import json
import os
import sys
from pathlib import Path

import torch
from digits import Net, accuracy, mnist

import pipe_ml

model = Net()
checkpoint = Path(os.environ["PIPE_STATE"], "lightning.ckpt")
if checkpoint.exists():
    model.load_state_dict(torch.load(checkpoint)["state_dict"])
else:
    pipe_ml.load(model=model)
metrics = {"accuracy": accuracy(model, mnist(sys.argv[1], "t10k", 10_000))}
Path(os.environ["PIPE_METRICS"]).write_text(json.dumps(metrics))
