"""The work of the `heads` benchmark as a plain loop: heads_torch.py SETTING_AS_JSON, in the data's folder.

The model is loaded and the texts are tokenized once. The trunk is in evaluation mode and has no gradients, and runs for every batch.
"""

import copy
import json
import sys

import torch
from torch.utils.data import DataLoader
from transformers import AutoTokenizer, DataCollatorWithPadding, DistilBertForSequenceClassification

setting = json.loads(sys.argv[1])
torch.set_num_threads(setting["threads"])
torch.manual_seed(0)

# pipe has downloaded it by now, and asking the Hub would count as time.
tokenizer = AutoTokenizer.from_pretrained(setting["model"], local_files_only=True)
model = DistilBertForSequenceClassification.from_pretrained(setting["model"], local_files_only=True)
model.distilbert.requires_grad_(False)
head = torch.nn.ModuleList([model.pre_classifier, model.classifier])
start = copy.deepcopy(head.state_dict())


def loader(split):
    """Each batch is padded only to its longest text. Those to validate are sorted by length, as pipe's are."""
    rows = [json.loads(line) for line in open(f"{split}.jsonl", encoding="utf8")]
    samples = [{**tokenizer(row["text"]), "label": model.config.label2id[row["label"]]} for row in rows]
    samples.sort(key=lambda sample: len(sample["input_ids"]))
    return DataLoader(samples, setting["batchSize"], shuffle=split == "train", collate_fn=DataCollatorWithPadding(tokenizer))


train, valid = loader("train"), loader("valid")
losses = []
for rate in setting["rates"]:
    head.load_state_dict(start)
    optimizer = torch.optim.AdamW(head.parameters(), lr=rate)
    for _ in range(setting["epochs"]):
        model.train()
        model.distilbert.eval()
        for batch in train:
            model(**batch).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        model.eval()
        with torch.inference_mode():
            losses.append(sum(model(**batch).loss.item() * len(batch["labels"]) for batch in valid) / len(valid.dataset))


def size(module):
    return sum(weight.numel() for weight in module.parameters())


print(json.dumps({"epochs": len(losses), "trainable": size(head) / size(model), "loss": min(losses)}))
