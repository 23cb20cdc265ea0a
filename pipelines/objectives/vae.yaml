# A variational autoencoder of digits. See README.md.
extends: classifier.yaml
plugins: [./vae.ts, ./samples.ts]

params: { epochs: 6 }

nodes:
  net: { type: buildModel, data: digits, inputs: [16], arch: variational }
  train:
    type: trainEpoch
    model: net
    data: digits
    objective: { type: vae, warmupUpdates: 200 }
    epochs: ${epochs}
    batchSize: 100
    optimizer: { type: adam, lr: 3e-3 }
  score: { type: validate, model: train, data: digits, split: "${split}" }
  drawn:
    {
      type: judgeSamples,
      model: train,
      every: 3,
      sampler: vae,
      judge: classifier,
      data: digits,
      split: "${split}",
    }

claims:
  - says: An unseen digit costs at most 120 nats
    check: score.loss < 120
  - says: What it draws from the prior is like real digits, and has all ten
    check: drawn.accuracy > 0.55 and drawn.rarest > 0.01
