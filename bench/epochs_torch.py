"""The work of the `epochs` benchmark as a tuned loop: epochs_torch.py MODEL BATCH_SIZE EPOCHS THREADS, in the data's folder."""
import json
import sys
import time

import numpy
import torch
from torch import nn

batch_size, epochs, threads = map(int, sys.argv[2:])
torch.set_num_threads(threads)
torch.manual_seed(0)
# Adam's moments become subnormal for units that never fire, and are then many times slower.
torch.set_flush_denormal(True)


class FlattenChannelsLast(nn.Module):
    def forward(self, x):
        return x.permute(0, 2, 3, 1).flatten(1)


def hidden(inputs, units):
    return nn.Linear(inputs, units), nn.ReLU(inplace=True)


def convolution(inputs, filters):
    return nn.Conv2d(inputs, filters, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)


layers = {
    "mlp": [FlattenChannelsLast(), *hidden(784, 256), *hidden(256, 256), nn.Linear(256, 10)],
    "cnn": [*convolution(1, 32), *convolution(32, 64), FlattenChannelsLast(), *hidden(1600, 128), nn.Linear(128, 10)],
}
model = nn.Sequential(*layers[sys.argv[1]]).to(memory_format=torch.channels_last)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)
pixels, labels = torch.from_numpy(numpy.load("x.npy")), torch.from_numpy(numpy.load("y.npy")).long()

seconds, updates = [], 0
for _ in range(epochs):
    start = time.perf_counter()
    for batch in torch.randperm(len(pixels)).split(batch_size):
        pictures = pixels.index_select(0, batch).float().div_(255).permute(0, 3, 1, 2)
        nn.functional.cross_entropy(model(pictures), labels.index_select(0, batch)).backward()
        optimizer.step()
        optimizer.zero_grad()
        updates += 1
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "state.pt")
    seconds.append(time.perf_counter() - start)
print(json.dumps({"epochs": seconds, "work": [sum(weight.numel() for weight in model.parameters()), updates]}))
