"""The experiment of whole.yaml, as a careful Lightning user would write it. Prints the best accuracy."""
import sys

import lightning
import numpy
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

data, threads = sys.argv[1:]
torch.set_num_threads(int(threads))
lightning.seed_everything(1, verbose=False)


class Digits(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(
            *(nn.Conv2d(1, 32, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
            *(nn.Conv2d(32, 64, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(1600, 128), nn.ReLU(inplace=True), nn.Linear(128, 10)),
        ).to(memory_format=torch.channels_last)

    def forward(self, pixels):
        return self.net((pixels / 255).permute(0, 3, 1, 2))

    def training_step(self, batch):
        loss = nn.functional.cross_entropy(self(batch[0]), batch[1])
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch):
        logits = self(batch[0])
        self.log("valid_loss", nn.functional.cross_entropy(logits, batch[1]))
        self.log("accuracy", (logits.argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-3, fused=True)


def read(name, header):
    return torch.from_numpy(numpy.fromfile(f"{data}/train-{name}-ubyte", numpy.uint8, offset=header))


digits = TensorDataset(read("images-idx3", 16).view(-1, 28, 28, 1), read("labels-idx1", 8).long())
train, valid = random_split(digits, [54_000, 6_000])
best = ModelCheckpoint(monitor="accuracy", mode="max")
trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", callbacks=[best], logger=CSVLogger("."), enable_progress_bar=False)
trainer.fit(Digits(), DataLoader(train, 64, shuffle=True), DataLoader(valid, 256))
print(best.best_model_score.item())
