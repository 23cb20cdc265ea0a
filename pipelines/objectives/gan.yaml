# A generative adversarial network of digits. See README.md.
extends: classifier.yaml
plugins: [./gan.ts, ./samples.ts]

params: { epochs: 8 }

nodes:
  generator:
    type: buildModel
    inputs: [32]
    arch:
      type: sequential
      layers:
        - { type: dense, units: 128 }
        - batchNorm
        - relu
        - { type: dense, units: 256 }
        - batchNorm
        - relu
        - { type: dense, units: 784 }
        - sigmoid
        - { type: reshape, shape: [28, 28, 1] }
  critic:
    type: buildModel
    data: digits
    arch:
      type: sequential
      layers:
        - flatten
        - { type: dense, units: 192 }
        - { type: leakyRelu, slope: 0.2 }
        - { type: dense, units: 96 }
        - { type: leakyRelu, slope: 0.2 }
        - { type: dense, units: 1 }
  train:
    type: trainEpoch
    model: generator
    models:
      discriminator: { model: critic, optimizer: { type: adam, lr: 1e-3, betas: [0.5, 0.999] } }
    data: digits
    objective: gan
    epochs: ${epochs}
    batchSize: 64
    dropLast: true
    optimizer: { type: adam, lr: 2e-3, betas: [0.5, 0.999] }
    ema: 0.99
  drawn:
    {
      type: judgeSamples,
      model: train,
      useEma: true,
      every: 4,
      sampler: gan,
      judge: classifier,
      data: digits,
      split: "${split}",
    }

claims:
  - says: What it draws is like real digits, and has all ten
    check: drawn.accuracy > 0.55 and drawn.rarest > 0.01
