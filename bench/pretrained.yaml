# The evaluations of the `pretrained` benchmark. pretrained_transformers.py has the same ones.
nodes:
  sentences:
    type: loadData
    format: { type: jsonl, text: text }
    target: label
    splits: { test: sentences.jsonl }
  distilbert: { type: buildModel, weights: "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english" }
  classify: { type: validate, model: distilbert, data: sentences, split: test }

  passages:
    type: loadData
    format: { type: jsonl, text: text }
    splits: { test: passages.jsonl }
  gpt2: { type: buildModel, weights: "hf:openai-community/gpt2" }
  score: { type: validate, model: gpt2, data: passages, split: test }
