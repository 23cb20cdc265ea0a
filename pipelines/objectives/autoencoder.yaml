# Squeezes each digit into 8 numbers, with a linear autoencoder, which finds what PCA does, and with a deep one.
extends: digits.yaml

params: { epochs: 4 }

nodes:
  net:
    type: buildModel
    data: digits
    matrix:
      kind:
        linear:
          arch:
            { type: sequential, layers: [flatten, { type: dense, units: 8 }, { type: dense, units: 784 }] }
        deep:
          arch:
            type: sequential
            layers:
              - flatten
              - { type: dense, units: 128 }
              - relu
              - { type: dense, units: 8, name: code }
              - { type: dense, units: 128 }
              - relu
              - { type: dense, units: 784 }
              - sigmoid
  train:
    type: trainEpoch
    model: net
    data: digits
    objective: reconstruction
    epochs: ${epochs}
    batchSize: 64
    optimizer: { type: adam, lr: 3e-3 }
    schedule: cosine
  score: { type: validate, model: train, data: digits, split: "${split}" }

claims:
  - says: The deep autoencoder has at least a quarter less error than the linear one
    check: score[kind=deep].loss < 0.75 * score[kind=linear].loss
