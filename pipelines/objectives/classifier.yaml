# A classifier of digits. It teaches in distillation.yaml, and judges what the generative models draw.
extends: digits.yaml

nodes:
  convnet:
    type: buildModel
    data: digits
    seed: 1 # Every seed of an experiment has the same classifier.
    arch:
      type: sequential
      layers:
        - { type: conv2d, filters: 16, kernel: 5, stride: 2 }
        - relu
        - { type: conv2d, filters: 32, kernel: 3, stride: 2 }
        - relu
        - flatten
        - { type: dense, units: 64 }
        - relu
        - dense
  classifier:
    type: trainEpoch
    model: convnet
    data: digits
    seed: 1
    epochs: 2
    batchSize: 64
    optimizer: { type: adam, lr: 5e-3 }
    schedule: cosine
