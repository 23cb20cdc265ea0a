# Localises a camera in a 2-D map, on generated towns, and learns to from poses alone. See README.md.
plugins: [./towns.ts, ./model.ts, ./recall.ts, ./fusion.ts, ./picture.ts]

params:
  views: 64000 # Each is seen once.
  validViews: 500
  tracks: 200
  testYaws: 64

nodes:
  views:
    type: loadData
    format: { type: towns, towns: 40, tracks: { train: "${views}", valid: "${validViews}" } }
    splits: { train: {}, valid: {} }
    splitSeed: ${seed} # Each seed has towns of its own.
  net: { type: buildModel, data: views, arch: { type: orienter, yaws: 16 } }
  train:
    type: trainEpoch
    model: net
    data: views
    epochs: 4
    shards: 4
    batchSize: 16
    loss: poseLikelihood
    optimizer: { type: adam, lr: 5e-3 }
    schedule:
      type: composite
      parts: [{ share: 0.5, schedule: constant }, { schedule: linear }]
  valid: { type: validate, model: train, data: views, batchSize: 20, metrics: poseRecall }

  # Tracks through other towns. The controls have the weights from before training, or another town's map.
  tracks:
    type: loadData
    format: { type: towns, towns: 10, tracks: { test: "${tracks}" }, frames: 10 }
    splits: { test: {} }
    splitSeed: ${seed}
    matrix:
      trial:
        real: {}
        untrained: {}
        sameRoads: { format: { map: sameRoads } }
        wrongMap: { format: { map: wrong } }
  # The same weights, on the tracks' larger tiles and with finer yaws.
  localiser:
    type: buildModel
    data: tracks
    arch: { type: orienter, yaws: "${testYaws}" }
    matrix:
      trial:
        real: { from: train }
        untrained: { from: net }
        sameRoads: { from: train }
        wrongMap: { from: train }
  test: { type: fuseFrames, model: localiser, data: tracks, frames: [1, 5, 10] }
  picture:
    type: drawLikelihood
    model: localiser[trial=real]
    data: tracks[trial=real]
    frames: [1, 5, 10]

# A guess is within 3 m of the truth at most 3 times in 100.
claims:
  - says: From poses alone, it learns to localise one view in a town that it has never seen
    check: test[trial=real].frames1.xy3 > 0.3
  - says: Fusing frames helps, so that five or ten of them miss less than half as often as one
    check: >-
      1 - min(test[trial=real].frames5.xy3, test[trial=real].frames10.xy3)
      < (1 - test[trial=real].frames1.xy3) / 2
  - says: Untrained, it is lost even with ten frames
    check: max(test[trial=untrained].frames1.xy3, test[trial=untrained].frames10.xy3) < 0.1
  - says: With the wrong map, it is lost even with ten frames
    check: max(test[trial=wrongMap].frames1.xy3, test[trial=wrongMap].frames10.xy3) < 0.1
