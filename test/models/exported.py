"""What transformers, PEFT, timm and sentence-transformers make of the folders that pipe exported.

It reads a line of JSON, {folder, base, picture}, for each folder, and answers with one.
"""
import json
import sys
import traceback
from pathlib import Path

import peft
import timm
import torch
import transformers as tf
from PIL import Image
from sentence_transformers import SentenceTransformer

TEXT, SECOND = "The café was warm, and the tea was good.", "It rained  all day"


def whole(folder, kind):
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    stray = report["missing_keys"] + report["unexpected_keys"] + report["mismatched_keys"]
    assert all("pooler" in name for name in stray), stray
    return model


def adapted(model, folder):
    model = peft.PeftModel.from_pretrained(model, folder)
    saved = peft.load_peft_weights(folder)
    assert set(peft.get_peft_model_state_dict(model, save_embedding_layers=False)) == set(saved)
    return model


def run_timm(folder, base, is_adapter, picture):
    settings = json.loads((Path(folder) / "config.json").read_text())
    if is_adapter:
        model = adapted(timm.create_model(f"local-dir:{base}", pretrained=True, num_classes=settings["num_classes"]), folder)
    else:
        model = timm.create_model(f"local-dir:{folder}", pretrained=True)
    pixels = timm.data.create_transform(**timm.data.resolve_data_config(settings["pretrained_cfg"]))(picture)
    return {"output": model.eval()(pixels[None])[0].tolist(), "labels": settings["label_names"]}


def run(folder, base, picture=None, pair=False):
    is_adapter = (Path(folder) / "adapter_config.json").exists()
    picture = picture and Image.open(picture).convert("RGB")
    if "pretrained_cfg" in json.loads((Path(folder) / "config.json").read_text()):
        return run_timm(folder, base, is_adapter, picture)
    config = tf.AutoConfig.from_pretrained(folder)
    kind = getattr(tf, config.architectures[0])
    if is_adapter:
        named = peft.PeftConfig.from_pretrained(folder)
        options = dict(revision=named.revision, config=config, ignore_mismatched_sizes=True)
        model = adapted(kind.from_pretrained(named.base_model_name_or_path, **options), folder).eval()
    else:
        model = whole(folder, kind)
    found = {"labels": list(config.id2label.values())}
    if picture:
        pixels = tf.AutoImageProcessor.from_pretrained(folder, use_fast=False)(picture, return_tensors="pt")
        return found | {"output": model(**pixels).logits[0].tolist()}

    tokenizer, published = (tf.AutoTokenizer.from_pretrained(each) for each in (folder, base))
    texts = (TEXT, SECOND) if pair else (TEXT,)
    assert tokenizer(*texts).data == published(*texts).data
    assert (tokenizer.special_tokens_map, tokenizer.chat_template) == (published.special_tokens_map, published.chat_template)
    batch = tokenizer(*texts, return_tensors="pt")
    ours = {"previous" if kind.__name__.endswith(("CausalLM", "LMHeadModel")) else "tokens": batch["input_ids"]}
    inputs = {"input_ids": batch["input_ids"]}
    if pair and "token_type_ids" in batch:
        ours["segments"] = inputs["token_type_ids"] = batch["token_type_ids"]
    if config.is_encoder_decoder:
        ours["previous"] = inputs["decoder_input_ids"] = torch.tensor([[config.decoder_start_token_id, 5, 9]])
    if not (Path(folder) / "modules.json").exists():
        output = model(**inputs).logits
    elif is_adapter:
        output = torch.nn.functional.normalize(model(**inputs).last_hidden_state.mean(1))
    else:
        output = SentenceTransformer(folder, device="cpu").encode(TEXT, convert_to_tensor=True)
    return found | {"batch": {name: ids[0].tolist() for name, ids in ours.items()}, "output": output.flatten().tolist()}


torch.set_num_threads(1)
torch.set_grad_enabled(False)
answers, sys.stdout = sys.stdout, sys.stderr
for line in sys.stdin:
    try:
        answer = run(**json.loads(line))
    except Exception:
        answer = {"error": traceback.format_exc()}
    print(json.dumps(answer), file=answers, flush=True)
