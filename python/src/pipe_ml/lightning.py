"""Lets pipe cache a Lightning run by epoch.

callback = PipeCallback()
trainer = Trainer(max_epochs=-1, callbacks=[callback])
trainer.fit(model, loader, ckpt_path=callback.checkpoint())
"""

from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer, __version__
from lightning.pytorch.callbacks import EarlyStopping

from ._modules import Modules
from ._protocol import Epoch, PipeError, Rank, reply, requests
from ._random import RandomState, check_loaders
from ._trees import rebuilt

_FILE = "lightning.ckpt"


class PipeCallback(Callback):
    """Trains the epochs that pipe asks for, and hands back a checkpoint and the logged metrics for each.

    An epoch is saved as the next begins, since only by then has Lightning stepped every scheduler.
    """

    def __init__(self) -> None:
        self._requests = requests()
        self._next: Epoch | None = next(self._requests)
        self._running: Epoch | None = None
        self._gave_checkpoint = False
        self._is_saving = False

    @property
    def epoch(self) -> Epoch:
        """The epoch that is being trained, with its `settings`."""
        if self._running is None:
            raise PipeError("No epoch is running. Read this in on_train_epoch_start, or a later hook.")
        return self._running

    def checkpoint(self) -> Path | None:
        """What to pass to `Trainer.fit` as `ckpt_path`."""
        self._gave_checkpoint = True
        return self._next.source / _FILE if self._next and self._next.source else None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage != "fit":
            return
        self._check(trainer)
        # What another callback did before this one would be saved, and then done again on resuming.
        trainer.callbacks = [self, *(each for each in trainer.callbacks if each is not self)]
        self._rank = Rank(trainer.global_rank, trainer.world_size)
        self._random_state = RandomState(self._rank)
        if self._next:
            self._random_state.check_ranks(self._next)

    def _check(self, trainer: Trainer) -> None:
        if not hasattr(trainer.fit_loop, "on_iteration_done"):
            raise PipeError(
                f"PipeCallback cannot resume exactly with Lightning {__version__}, "
                "whose loops have no on_iteration_done. Install lightning==2.6.*."
            )
        if not self._gave_checkpoint:
            raise PipeError("Pass `ckpt_path=callback.checkpoint()` to Trainer.fit, so that it can resume.")
        if any(isinstance(each, EarlyStopping) for each in trainer.callbacks):
            raise PipeError(
                "Only pipe may end the training. Replace EarlyStopping by the node's `earlyStopping`."
            )

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        check_loaders()
        self._modules = Modules({"model": pl_module}, self._rank)
        # Lightning treats the first epoch after a restart as special: it shuffles before the random state is
        # restored, and leaves out a step of some schedulers. This undocumented method
        # makes it an epoch like any other.
        loop = trainer.fit_loop
        for each in (loop, loop.epoch_loop, loop.epoch_loop.val_loop):
            each.on_iteration_done()

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._finish(trainer)
        epoch, self._next = self._next or next(self._requests, None), None
        if epoch is None:
            # Lightning's loop takes this as its end, where `should_stop` would run one more, empty epoch.
            raise StopIteration
        if epoch.number != trainer.current_epoch + 1:
            raise PipeError(
                f"pipe asks for epoch {epoch.number}, and Lightning is at epoch {trainer.current_epoch + 1}. "
                "Resume only from `callback.checkpoint()`."
            )
        # A new process would not have the metrics of earlier epochs.
        trainer.callback_metrics.clear()
        self._modules.restore(epoch)
        self._random_state.restore(epoch)
        self._running = epoch

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Lightning also comes here if it was told to stop within an epoch.
        if not trainer.should_stop:
            self._finish(trainer)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: Any) -> None:
        if not self._is_saving:
            return
        for counts in checkpoint["loops"]["fit_loop"]["epoch_progress"].values():
            counts["ready"] = counts["completed"]
        # These hold paths and times, which differ from run to run.
        for name in [
            name for name in checkpoint["callbacks"] if name.startswith(("ModelCheckpoint", "Timer"))
        ]:
            del checkpoint["callbacks"][name]
        copy = rebuilt(dict(checkpoint))
        checkpoint.clear()
        checkpoint.update(copy)

    def _finish(self, trainer: Trainer) -> None:
        epoch, self._running = self._running, None
        if epoch is None:
            return
        epoch.report(trainer.callback_metrics)
        self._random_state.save(epoch)
        self._modules.save(epoch)
        self._is_saving = True
        trainer.save_checkpoint(epoch.target / _FILE)
        self._is_saving = False
        reply(epoch, self._rank)
