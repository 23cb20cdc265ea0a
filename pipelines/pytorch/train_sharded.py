"""The same loop under torchrun, with the weights and the optimizer's state sharded by FSDP."""

import sys

import torch
import torch.distributed as dist
from digits import Net, accuracy, train_and_valid
from torch.distributed.fsdp import fully_shard
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, DistributedSampler

import pipe_ml

dist.init_process_group("gloo")
folder, samples = sys.argv[1], int(sys.argv[2])
train, valid = train_and_valid(folder, samples)

sampler = DistributedSampler(train, seed=pipe_ml.seed())
loader = DataLoader(train, batch_size=64 // dist.get_world_size(), sampler=sampler)
model = Net()
fully_shard(model, mesh=dist.init_device_mesh("cpu", (dist.get_world_size(),)))
optimizer = torch.optim.Adam(model.parameters())

for epoch in pipe_ml.epochs(model=model, optimizer=optimizer):
    sampler.set_epoch(epoch.number)
    optimizer.param_groups[0]["lr"] = epoch.settings["lr"]
    model.train()
    total = torch.zeros(())
    for images, labels in loader:
        optimizer.zero_grad()
        loss = cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        total += loss.detach()
    dist.all_reduce(total)
    epoch.report(loss=total / len(loader) / dist.get_world_size(), accuracy=accuracy(model, valid))

dist.destroy_process_group()
