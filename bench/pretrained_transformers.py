"""The work of the `pretrained` benchmark, in transformers: pretrained_transformers.py WORK THREADS, in the data's folder.

Its seconds run from loading the model to the result, so they leave out Python's start and the imports.
"""

import json
import sys
import time

import torch
from transformers import AutoTokenizer, DistilBertForSequenceClassification, GPT2LMHeadModel

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
GPT2 = "openai-community/gpt2"


def load(kind, name):
    """pipe has downloaded it by now, and asking the Hub would count as time."""
    return AutoTokenizer.from_pretrained(name, local_files_only=True), kind.from_pretrained(name, local_files_only=True)


def batches(tokenizer, path, size):
    """Sorted by their tokens, and padded only to the longest of each batch."""
    rows = [json.loads(line) for line in open(path, encoding="utf8")]
    pairs = sorted(zip(tokenizer([row["text"] for row in rows])["input_ids"], rows), key=lambda pair: len(pair[0]))
    for start in range(0, len(pairs), size):
        ids, some = zip(*pairs[start : start + size])
        yield tokenizer.pad({"input_ids": list(ids)}, return_tensors="pt"), some


def classify():
    tokenizer, model = load(DistilBertForSequenceClassification, DISTILBERT)
    loss = hits = count = 0
    for batch, rows in batches(tokenizer, "sentences.jsonl", 16):
        labels = torch.tensor([model.config.label2id[row["label"]] for row in rows])
        logits = model(**batch).logits
        loss += torch.nn.functional.cross_entropy(logits, labels, reduction="sum").item()
        hits += (logits.argmax(-1) == labels).sum().item()
        count += len(rows)
    return {"loss": loss / count, "accuracy": hits / count}


def score():
    tokenizer, model = load(GPT2LMHeadModel, GPT2)
    tokenizer.pad_token = tokenizer.eos_token
    loss = hits = count = 0
    for batch, _ in batches(tokenizer, "passages.jsonl", 4):
        ids = batch["input_ids"]
        targets = ids.masked_fill(batch["attention_mask"] == 0, -100)[:, 1:].flatten()
        logits = model(ids[:, :-1], use_cache=False).logits.flatten(0, 1)
        loss += torch.nn.functional.cross_entropy(logits, targets, reduction="sum").item()
        hits += (logits.argmax(-1) == targets).sum().item()
        count += (targets >= 0).sum().item()
    return {"loss": loss / count, "accuracy": hits / count}


def generate():
    tokenizer, model = load(GPT2LMHeadModel, GPT2)
    prompt = tokenizer(open("prompt.txt", encoding="utf8").read().strip(), return_tensors="pt")

    def write():
        ids = model.generate(**prompt, max_new_tokens=128, min_new_tokens=128, do_sample=False, pad_token_id=0)
        return tokenizer.decode(ids[0, prompt["input_ids"].shape[1] :])

    text, first = write(), time.perf_counter()
    write()
    return {"text": text, "seconds": first - start, "again": time.perf_counter() - first}


torch.set_num_threads(int(sys.argv[2]))
start = time.perf_counter()
with torch.inference_mode():
    result = globals()[sys.argv[1]]()
print(json.dumps({"seconds": time.perf_counter() - start, **result}))
