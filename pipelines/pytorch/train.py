"""A plain PyTorch loop."""

import sys

import torch
from digits import Net, accuracy, train_and_valid
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

import pipe_ml

folder, samples = sys.argv[1], int(sys.argv[2])
train, valid = train_and_valid(folder, samples)
loader = DataLoader(train, batch_size=64, shuffle=True)

pipe_ml.seed()
model = Net()
optimizer = torch.optim.Adam(model.parameters())

for epoch in pipe_ml.epochs(model=model, optimizer=optimizer):
    optimizer.param_groups[0]["lr"] = epoch.settings["lr"]
    model.train()
    total = 0.0
    for images, labels in loader:
        optimizer.zero_grad()
        loss = cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        total += loss.item()
    epoch.report(loss=total / len(loader), accuracy=accuracy(model, valid))
