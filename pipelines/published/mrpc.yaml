# Fine-tunes BERT-base to tell whether two sentences mean the same, by the recipe of google-research/bert.
#
#   pipe run published/mrpc.yaml
#   pipe run published/mrpc.yaml --set train="$PWD/train.tsv" --set dev="$PWD/dev.tsv"

params:
  model: hf:google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594
  train:
    url: https://raw.githubusercontent.com/weiczhu/pytorch-pretrained-BERT/d2607d51ccd70721c014d3f154bf7c3b5fbf303d/glue_data/MRPC/train.tsv
    sha256: 122becc469405bc16f9defcb8715d2a4b7ce600e9d9381e6dc42bfdd1494c51d
  dev:
    url: https://raw.githubusercontent.com/weiczhu/pytorch-pretrained-BERT/d2607d51ccd70721c014d3f154bf7c3b5fbf303d/glue_data/MRPC/dev.tsv
    sha256: 81c8a1a9e1dfe461dd2c1a4f98f43fe18bece44d2bf9e3d0b245b88e5aa5eaf7

nodes:
  pairs:
    type: loadData
    format: tsv
    target: Quality
    splits: { train: "${train}", valid: "${dev}" }
  net: { type: buildModel, weights: "${model}", data: pairs, maxLength: 128 }
  tune:
    type: trainEpoch
    model: net
    data: pairs
    epochs: 3
    batchSize: 32
    clipNorm: 1
    optimizer: { type: adamw, lr: 2e-5, eps: 1e-6, weightDecay: 0.01, noDecay: ["*.bias", "*LayerNorm*"] }
    schedule: { type: linear, warmupRatio: 0.1 }
  score: { type: validate, model: tune, data: pairs, batchSize: 32, metrics: { type: f1, class: 1 } }

claims:
  - says: Its accuracy on the dev set lies between 84% and 88%, as its authors report
    check: score.accuracy >= 0.84 and score.accuracy <= 0.88
