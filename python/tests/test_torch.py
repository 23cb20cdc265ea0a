import json
import random

import lightning
import numpy
import pytest
import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau, StepLR
from torch.utils.data import DataLoader, TensorDataset

import pipe_ml
from pipe_ml.lightning import PipeCallback

DATA = TensorDataset(torch.linspace(-1, 1, 40).view(10, 4))
UNFREEZE_IN_3 = [(1, "*0.*", True), (3, "*0.weight", False)]

torch.set_num_threads(1)


def network():
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 4))


def train():
    pipe_ml.seed()
    model, shuffling, counters = network(), torch.Generator().manual_seed(1), {"updates": 0}
    noise, legacy = numpy.random.Generator(numpy.random.Philox(1)), numpy.random.RandomState(1)
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = LambdaLR(optimizer, lambda epoch: numpy.cos(epoch / 3))
    others = dict(scheduler=scheduler, shuffling=shuffling, noise=noise, legacy=legacy, counters=counters)
    for epoch in pipe_ml.epochs(model=model, optimizer=optimizer, **others):
        if epoch.number == 2:
            model[1].eval().requires_grad_(False)
        for (batch,) in DataLoader(DATA, 5, shuffle=True, generator=shuffling):
            optimizer.step()  # The last gradients of an epoch are left over.
            counters["updates"] += 1
            target = random.random() + numpy.random.rand() + noise.random() + legacy.rand()
            loss = (model(batch) - target).square().mean()
            loss.backward()
        scheduler.step()
        epoch.report(loss=loss.detach())


def test_a_loop_resumes_with_every_generator_and_is_frozen_by_the_rules(assert_resumes):
    run = assert_resumes(train, 3, UNFREEZE_IN_3)
    states = []
    for epoch in (1, 2, 3):
        pipe_ml.load(run.state(epoch), model=(model := network()))
        states.append(model.state_dict())

    def changes(name):
        return [not torch.equal(before[name], after[name]) for before, after in (states[:2], states[1:])]

    assert changes("0.weight") == [False, True]
    assert changes("3.weight") == [True, True]
    # What the script itself set in epoch 2 lasts, as it would without pipe.
    assert changes("0.bias") == changes("1.weight") == changes("1.running_mean") == [False, False]


def test_a_pattern_that_matches_nothing_is_an_error(ask):
    ask(1, 1, freeze=[(1, "trunk.*", True)])
    with pytest.raises(
        pipe_ml.PipeError, match=r'"trunk.\*" matches no weight. The weights are: a.weight, a.bias, b.'
    ):
        next(pipe_ml.epochs(a=nn.Linear(1, 1), b=nn.Linear(1, 1)))


def test_a_state_that_could_not_be_read_back_is_not_handed_over(ask):
    run = ask(1, 1)
    with pytest.raises(pipe_ml.PipeError, match="The state of history needs numpy"):
        for epoch in pipe_ml.epochs(history={"losses": numpy.zeros(2)}):
            epoch.report()
    assert not run.reply(1).exists()


def test_workers_that_outlive_an_epoch_are_an_error(ask, monkeypatch):
    ask(1, 1)
    loader = DataLoader(DATA)
    monkeypatch.setitem(vars(loader), "persistent_workers", True)
    for start in (lambda: next(pipe_ml.epochs()), fit):
        with pytest.raises(pipe_ml.PipeError, match="persistent_workers"):
            start()


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = network()

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters())
        plateau = {"scheduler": ReduceLROnPlateau(optimizer, patience=0, factor=0.5), "monitor": "rising"}
        return [optimizer], [plateau, StepLR(optimizer, 1, 0.1)]

    def training_step(self, batch):
        self.log("lr", self.optimizers().param_groups[0]["lr"])
        return self.net(batch[0]).square().mean()

    def validation_step(self, batch):
        self.log("rising", self.current_epoch + torch.rand(()) / 2)


def fit(resumes=True, callbacks=(), **options):
    pipe_ml.seed()
    callback = PipeCallback()
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(**{"max_epochs": -1, **quiet, **options}, callbacks=[*callbacks, callback])
    loaders = DataLoader(DATA, 5, shuffle=True), DataLoader(DATA, 5)
    trainer.fit(Module(), *loaders, ckpt_path=callback.checkpoint() if resumes else None)


@pytest.mark.parametrize("options", [{}, {"max_epochs": 4, "accumulate_grad_batches": 2}])
def test_lightning_resumes_with_its_schedulers_and_its_own_checkpoints(assert_resumes, options):
    run = assert_resumes(lambda: fit(**options), 4, UNFREEZE_IN_3)
    rates = [json.loads(run.reply(epoch).read_text())["metrics"]["lr"] for epoch in (1, 2, 3, 4)]
    assert rates == pytest.approx([1e-3, 1e-4, 5e-6, 2.5e-7])
    first, second, third = (
        Module.load_from_checkpoint(run.state(epoch) / "lightning.ckpt").net[0].weight for epoch in (1, 2, 3)
    )
    assert (torch.equal(first, second), torch.equal(second, third)) == (True, False)


def test_lightning_says_what_would_not_resume(ask, monkeypatch):
    ask(1, 1)
    with pytest.raises(pipe_ml.PipeError, match="ckpt_path=callback"):
        fit(resumes=False)
    with pytest.raises(pipe_ml.PipeError, match="Replace EarlyStopping"):
        fit(callbacks=[lightning.pytorch.callbacks.EarlyStopping("rising")])
    monkeypatch.delattr("lightning.pytorch.loops.loop._Loop.on_iteration_done")
    with pytest.raises(pipe_ml.PipeError, match="Install lightning=="):
        fit()
