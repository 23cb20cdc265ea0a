# Predicts a penguin's species from a table of measurements that has numbers, categories and missing values.
#
#   node pipelines/prepare/penguins.js penguins.csv
#   pipe run penguins.yaml --set table="$PWD/penguins.csv"

params:
  table: ???
  epochs: 10

nodes:
  birds:
    type: loadData
    format: csv # pipe standardises the numbers and makes the categories one-hot, using the train split.
    splits:
      train: ${table}
    target: Species
    holdout: { valid: 0.15, test: 0.2 }
  net: { type: buildModel, data: birds, arch: { type: mlp, hidden: [16] } }
  fit:
    type: trainEpoch
    model: net
    data: birds
    epochs: ${epochs}
    batchSize: 16
    optimizer: { type: adam, lr: 1e-2 }
  valid: { type: validate, model: fit, data: birds }
  best: { type: checkpoint, model: fit, metric: valid.loss }
  score: { type: validate, model: best, data: birds, split: test }

claims:
  - says: It names the species of at least 95% of the test birds
    check: score.accuracy >= 0.95
