# A diffusion model of digits. See README.md.
extends: classifier.yaml
plugins: [./diffusion.ts, ./samples.ts]

params: { epochs: 10 }

nodes:
  net: { type: buildModel, data: digits, inputs: [1], arch: denoiser }
  train:
    type: trainEpoch
    model: net
    data: digits
    objective: diffusion
    epochs: ${epochs}
    batchSize: 100
    optimizer: { type: adam, lr: 2e-3 }
    schedule: { type: cosine, warmupUpdates: 100 }
  score: { type: validate, model: train@last, data: digits, split: "${split}" }
  drawn:
    {
      type: judgeSamples,
      model: train,
      every: 5,
      sampler: diffusion,
      judge: classifier,
      data: digits,
      split: "${split}",
    }

claims:
  - says: What it draws is like real digits, and has all ten
    check: drawn.accuracy > 0.6 and drawn.rarest > 0.01
