"""Times PyTorch's update on one workload, from the weights and batches that update-pipe.js wrote."""
import json
import sys
import time

import torch
import torch.nn.functional as F
from safetensors.torch import load_file

workload, threads, updates, file = sys.argv[1:]
torch.set_num_threads(int(threads))
tensors = load_file(file)


def channels_last(tensor, order):
    return tensor.permute(order).contiguous(memory_format=torch.channels_last)


def parameter(tensor):
    if tensor.ndim == 4:
        return torch.nn.Parameter(channels_last(tensor, (3, 2, 0, 1)))
    return torch.nn.Parameter(tensor.t().contiguous())


weights = {name: parameter(tensor) for name, tensor in tensors.items() if "." in name}
batches = [(tensors[f"x{n}"], tensors[f"y{n}"].long()) for n in range((len(tensors) - len(weights)) // 2)]
if workload == "cnn":
    batches = [(channels_last(x, (0, 3, 1, 2)), y) for x, y in batches]


def layer(function, name, x):
    return function(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


def mlp(x):
    for name in ("dense1", "dense2"):
        x = layer(F.linear, name, x).relu_()
    return layer(F.linear, "dense3", x)


def cnn(x):
    for name in ("conv2d1", "conv2d2"):
        x = F.max_pool2d(layer(F.conv2d, name, x).relu_(), 2)
    x = x.permute(0, 2, 3, 1).flatten(1)
    return layer(F.linear, "dense2", layer(F.linear, "dense1", x).relu_())


model = {"mlp": mlp, "cnn": cnn}[workload]
optimizer = torch.optim.Adam(weights.values(), lr=1e-3, fused=True)
results = {"milliseconds": [], "losses": [], "version": torch.__version__}
for update in range(int(updates)):
    x, y = batches[update % len(batches)]
    start = time.perf_counter()
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    results["losses"].append(loss.item())
    results["milliseconds"].append(1000 * (time.perf_counter() - start))
print(json.dumps(results))
