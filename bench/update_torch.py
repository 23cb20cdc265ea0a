"""Times PyTorch's update on one workload, from the weights and batches that update-pipe.js wrote."""
import json
import resource
import sys
import time

import torch
import torch.nn.functional as F
from safetensors.torch import load_file

way, workload, threads, updates, file = sys.argv[1:]
torch.set_num_threads(int(threads))
tensors = load_file(file)
layout = torch.contiguous_format if way == "eager" else torch.channels_last


def in_torch_layout(name, tensor):
    if tensor.ndim == 4:
        order = (3, 2, 0, 1) if name.endswith("weight") else (0, 3, 1, 2)
        return tensor.permute(order).clone(memory_format=layout)
    if not tensor.is_floating_point():
        return tensor.long()
    is_dense = tensor.ndim == 2 and name.endswith("weight") and "embed" not in name
    return (tensor.t() if is_dense else tensor).clone(memory_format=torch.contiguous_format)


tensors = {name: in_torch_layout(name, tensor) for name, tensor in tensors.items()}
weights = {name: tensor.requires_grad_() for name, tensor in tensors.items() if "." in name and "running" not in name}
batches = [(tensors[name], tensors[f"y{name[1:]}"]) for name in sorted(tensors, key=lambda n: (len(n), n)) if name[0] == "x"]


def layer(function, name, x, **options):
    return function(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"), **options)


def mlp(x):
    for name in ("dense1", "dense2"):
        x = layer(F.linear, name, x).relu_()
    return layer(F.linear, "dense3", x)


def cnn(x):
    for name in ("conv2d1", "conv2d2"):
        x = F.max_pool2d(layer(F.conv2d, name, x).relu_(), 2)
    x = x.permute(0, 2, 3, 1).flatten(1)
    return layer(F.linear, "dense2", layer(F.linear, "dense1", x).relu_())


def transformer(tokens):
    def norm(name, x):
        return F.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"])

    x = F.embedding(tokens, weights["decoder.embed_tokens.weight"]) * 128**0.5 + weights["decoder.pos_embed"]
    for block in (f"decoder.blocks.{index}" for index in range(4)):
        qkv = layer(F.linear, f"{block}.attn.qkv", norm(f"{block}.norm1", x))
        queries, keys, values = qkv.unflatten(2, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        x = x + layer(F.linear, f"{block}.attn.proj", attended.transpose(1, 2).flatten(2))
        hidden = layer(F.linear, f"{block}.mlp.fc1", norm(f"{block}.norm2", x).flatten(0, 1)).relu_()
        x = x + layer(F.linear, f"{block}.mlp.fc2", hidden).view_as(x)
    return layer(F.linear, "head", norm("decoder.norm", x)).flatten(0, 1)


def resnet(x):
    def convolve(conv, norm, x, stride=1):
        x = layer(F.conv2d, conv, x, stride=stride, padding=weights[f"{conv}.weight"].shape[-1] // 2)
        stored = [tensors[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")]
        return F.batch_norm(x, *stored, training=True)

    x = convolve("conv1", "bn1", x).relu_()
    for block, stride in (("layer1.0", 1), ("layer2.0", 2), ("layer3.0", 2)):
        branch = convolve(f"{block}.conv1", f"{block}.bn1", x, stride).relu_()
        branch = convolve(f"{block}.conv2", f"{block}.bn2", branch)
        branch += x if stride == 1 else convolve(f"{block}.downsample.0", f"{block}.downsample.1", x, stride)
        x = branch.relu_()
    return layer(F.linear, "fc", x.mean((2, 3)))


model = {"mlp": mlp, "cnn": cnn, "transformer": transformer, "resnet": resnet}[workload]


def loss_of(x, y):
    return F.cross_entropy(model(x), y.flatten())


if way == "compiled":
    loss_of = torch.compile(loss_of)
optimizer = torch.optim.Adam(weights.values(), lr=1e-3, fused=way != "eager")
results = {"milliseconds": [], "losses": [], "version": torch.__version__}
for update in range(int(updates)):
    x, y = batches[update % len(batches)]
    start = time.perf_counter()
    optimizer.zero_grad()
    loss = loss_of(x, y)
    loss.backward()
    optimizer.step()
    results["losses"].append(loss.item())
    results["milliseconds"].append(1000 * (time.perf_counter() - start))
print(json.dumps({**results, "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}))
