"""PyTorch's side of torchvision.slow.test.ts. Each command works in the current folder."""
import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import torch
import torchvision
from safetensors.torch import load_file, save_file

torch.set_num_threads(1)
command, depth = sys.argv[1:]
model = getattr(torchvision.models, f"resnet{depth}")
normalize = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
torch.manual_seed(1)
pixels = torch.randint(0, 256, (3, 3, 64, 56), dtype=torch.uint8)
channels_last = pixels.permute(0, 2, 3, 1).contiguous().numpy()

with torch.no_grad():
    if command == "save":
        net = model()
        for module in net.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = None
                module.weight.uniform_(0.2, 0.6)
                module.bias.normal_(0, 0.2)
        # One pass in training gives the statistics values of their own.
        net(normalize(torch.rand(8, 3, 64, 64)))
        save_file(net.state_dict(), "resnet.safetensors")
        np.save("x.npy", channels_last)
        np.save("y.npy", net.eval()(normalize(pixels / 255)).numpy())
    else:
        net = model()
        net.load_state_dict(load_file("out/torch.safetensors"), strict=True)
        session = onnxruntime.InferenceSession("out/resnet.onnx")
        images = channels_last.astype(np.float32) / 255
        onnx = [session.run(None, {"image": part})[0] for part in (images[:1], images[1:])]
        found = dict(torch=net.eval()(normalize(pixels / 255)), onnx=np.concatenate(onnx), saved=np.load("y.npy"))
        print(json.dumps({name: logits.tolist() for name, logits in found.items()}))
