"""The work of the `real` benchmark: real_torch.py SETTING_AS_JSON, in the data's folder. Prints the second at which each update ended."""
import json
import sys
import time

import numpy
import torch
import torch.nn.functional as F

setting = json.loads(sys.argv[1])
way = setting["way"]
torch.set_num_threads(setting["threads"])
torch.manual_seed(0)


def resnet():
    from torchvision.models import resnet18

    layout = torch.contiguous_format if way == "eager" else torch.channels_last
    model = resnet18(num_classes=10).to(memory_format=layout)

    def loss_of(pixels, labels):
        return F.cross_entropy(model((pixels / 255).permute(0, 3, 1, 2).contiguous(memory_format=layout)), labels)

    return model, loss_of, torch.from_numpy(numpy.load("x.npy")), torch.from_numpy(numpy.load("y.npy")).long()


def texts():
    from transformers import AutoTokenizer

    rows = [json.loads(line) for line in open("texts.jsonl", encoding="utf8")]
    tokenizer = AutoTokenizer.from_pretrained(setting["model"], local_files_only=True)
    tokens = tokenizer([row["text"] for row in rows], truncation=True, max_length=setting["tokens"], return_tensors="pt")
    return tokens["input_ids"], torch.tensor([int(row["label"] == "odd") for row in rows])


def bert():
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(setting["model"], local_files_only=True)
    return model, lambda tokens, labels: model(tokens, labels=labels).loss, *texts()


def gpt2():
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    lora = LoraConfig(r=setting["rank"], lora_alpha=setting["rank"], target_modules=["c_attn"], fan_in_fan_out=True)
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(setting["model"], local_files_only=True), lora)
    return model, lambda tokens, _: model(tokens, labels=tokens, use_cache=False).loss, *texts()


model, loss_of, inputs, targets = {"resnet": resnet, "bert": bert, "gpt2": gpt2}[setting["workload"]]()
model.train()
if way == "compiled":
    loss_of = torch.compile(loss_of)
weights = [weight for weight in model.parameters() if weight.requires_grad]
optimizer = torch.optim.AdamW(weights, lr=setting["lr"], fused=way != "eager")
ends, losses = [], []
for batch in torch.randperm(len(inputs)).split(setting["batchSize"]):
    loss = loss_of(inputs[batch], targets[batch])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
    ends.append(time.perf_counter())
print(json.dumps({"ends": ends, "loss": sum(losses) / len(losses), "trained": sum(weight.numel() for weight in weights)}))
