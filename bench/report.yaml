# A random search of 200 trials of 50 epochs, for the benchmark of the report. The benchmark writes x.npy and y.npy.
search: { trials: 200 }
nodes:
  data:
    type: loadData
    format: npy
    splits: { train: { inputs: x.npy, targets: y.npy } }
    holdout: { valid: 0.4 }
  net:
    type: buildModel
    data: data
    arch: { type: mlp, hidden: [8] }
    matrix:
      arch.hidden.0: { choice: [4, 8, 16] }
  train:
    type: trainEpoch
    model: net
    data: data
    epochs: 50
    batchSize: 30
    optimizer: { type: sgd }
    matrix:
      optimizer.lr: { logUniform: [0.003, 1] }
      optimizer.weightDecay: { logUniform: [1e-5, 0.03] }
  valid: { type: validate, model: train, data: data }
  best: { type: checkpoint, model: train, metric: valid.loss }
  pick: { type: select, model: best, metric: best.loss }
