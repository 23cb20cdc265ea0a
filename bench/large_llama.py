"""A Llama with random weights in shards, and what transformers and PEFT do with it in bench/large.js."""
import sys
from pathlib import Path

import torch
import transformers as tf

command, folder, *rest = sys.argv[1:]
torch.manual_seed(0)
if command == "make":
    tokenizer = tf.AutoTokenizer.from_pretrained(rest[0])
    sizes = dict(hidden_size=1536, intermediate_size=4096, num_hidden_layers=20, num_attention_heads=12, num_key_value_heads=4)
    tf.LlamaForCausalLM(tf.LlamaConfig(vocab_size=32000, **sizes)).save_pretrained(folder, max_shard_size="1GB")
    tokenizer.save_pretrained(folder)
    sys.exit()

tokenizer, model = tf.AutoTokenizer.from_pretrained(folder), tf.AutoModelForCausalLM.from_pretrained(folder)
texts = [tokenizer(line, return_tensors="pt") for line in Path(rest[0]).read_text().splitlines()]
if command == "predict":
    for text in texts:
        model.generate(**text, max_new_tokens=8, do_sample=False)
else:
    import peft

    model = peft.get_peft_model(model, peft.LoraConfig(r=8, lora_alpha=8, target_modules=["q_proj", "v_proj"])).train()
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad])
    for text in 2 * texts:
        model(**text, labels=text["input_ids"]).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained("theirs")
