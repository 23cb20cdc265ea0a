"""The same training in Lightning."""

import sys

import lightning
import torch
from digits import Net, train_and_valid
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

import pipe_ml
from pipe_ml.lightning import PipeCallback


class Classifier(Net, lightning.LightningModule):
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

    def on_train_epoch_start(self):
        self.trainer.optimizers[0].param_groups[0]["lr"] = callback.epoch.settings["lr"]

    def training_step(self, batch):
        loss = cross_entropy(self(batch[0]), batch[1])
        self.log("loss", loss, on_step=False, on_epoch=True)
        return loss

    def validation_step(self, batch):
        self.log("accuracy", (self(batch[0]).argmax(1) == batch[1]).float().mean())


folder, samples = sys.argv[1], int(sys.argv[2])
train, valid = train_and_valid(folder, samples)
loaders = DataLoader(train, batch_size=64, shuffle=True), DataLoader(valid, batch_size=1000)

pipe_ml.seed()
callback = PipeCallback()
trainer = lightning.Trainer(
    max_epochs=-1, callbacks=[callback], logger=False, enable_checkpointing=False, enable_progress_bar=False
)
trainer.fit(Classifier(), *loaders, ckpt_path=callback.checkpoint())
