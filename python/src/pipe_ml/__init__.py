"""Lets pipe cache your own training loop by epoch.

pipe_ml.seed()
model, optimizer = ...
for epoch in pipe_ml.epochs(model=model, optimizer=optimizer):
    ...
    epoch.report(loss=loss)
"""

from ._loop import epochs, load
from ._protocol import Epoch, PipeError
from ._random import seed

__all__ = ["Epoch", "PipeError", "epochs", "load", "seed"]
