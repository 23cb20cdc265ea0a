"""The data and the model that all the scripts here share."""

from pathlib import Path

import torch
from torch import nn
from torch.utils.data import TensorDataset


def read_idx(path: Path, header: int, size: int) -> torch.Tensor:
    with path.open("rb") as file:
        return torch.frombuffer(bytearray(file.read(header + size)[header:]), dtype=torch.uint8)


def mnist(folder: str, split: str, count: int) -> TensorDataset:
    """The first samples of `train` or `t10k`."""
    images = read_idx(Path(folder, f"{split}-images-idx3-ubyte"), 16, count * 784)
    labels = read_idx(Path(folder, f"{split}-labels-idx1-ubyte"), 8, count)
    return TensorDataset(images.view(count, 784) / 255, labels.long())


def train_and_valid(folder: str, count: int) -> tuple[TensorDataset, TensorDataset]:
    """The last fifth is held out."""
    data, cut = mnist(folder, "train", count), count * 4 // 5
    return TensorDataset(*data[:cut]), TensorDataset(*data[cut:])


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(784, 64), nn.ReLU(), nn.Dropout(0.1))
        self.head = nn.Linear(64, 10)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.trunk(images))


@torch.no_grad()
def accuracy(model: nn.Module, data: TensorDataset) -> float:
    images, labels = data.tensors
    return (model.eval()(images).argmax(1) == labels).float().mean().item()
