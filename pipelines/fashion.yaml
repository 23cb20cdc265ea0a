# Classifies images of clothes, which are stored in one folder for each class.
# The data is Fashion-MNIST (Zalando Research, MIT).
#
#   node pipelines/prepare/fashion.js fashion      writes fashion/train/coat/19.png, and so on
#   pipe run fashion.yaml --set folder="$PWD/fashion"

params:
  folder: ???
  epochs: 2

nodes:
  clothes:
    type: loadData
    format: images # These are all 28 × 28 and grey. For photographs, use {type: images, size: 64}.
    splits:
      train: ${folder}/train
      test: ${folder}/test
    holdout: { valid: 0.05 }
  net:
    type: buildModel
    data: clothes
    arch:
      type: sequential
      layers:
        - { type: conv2d, filters: 16, kernel: 3 }
        - relu
        - { type: maxPool, size: 2 }
        - { type: conv2d, filters: 32, kernel: 3 }
        - relu
        - { type: maxPool, size: 2 }
        - flatten
        - { type: dense, units: 128 }
        - relu
        - dense
  fit:
    type: trainEpoch
    model: net
    data: clothes
    epochs: ${epochs}
    batchSize: 64
    optimizer: { type: adam, lr: 3e-3 }
    schedule: cosine
  valid: { type: validate, model: fit, data: clothes }
  best: { type: checkpoint, model: fit, metric: valid.accuracy }
  score: { type: validate, model: best, data: clothes, split: test }

claims:
  - says: It names at least 88% of the test pictures
    check: score.accuracy >= 0.88
