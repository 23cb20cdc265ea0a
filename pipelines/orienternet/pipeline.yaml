# Learns to find where on a 2-D map a photo was taken, in generated towns. The only labels are the camera's
# true positions and directions. See README.md.
plugins: [./towns.ts, ./model.ts, ./recall.ts, ./fusion.ts, ./picture.ts]

params:
  views: 64000 # The number of training photos. The model sees each of them once.
  validViews: 500
  tracks: 200
  testYaws: 64

nodes:
  views:
    type: loadData
    format: { type: towns, towns: 40, tracks: { train: "${views}", valid: "${validViews}" } }
    splits: { train: {}, valid: {} }
    splitSeed: ${seed} # Each seed generates its own towns.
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

  # The test data is sequences of photos from towns that training never saw. There are three controls: an
  # untrained model, a map on which only the roads are right, and another town's map.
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
  # Rebuilds the model with the same weights, for the test's larger map tiles and to try more directions (yaws).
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

# xy3 is the share of tracks that are located to within 3 m. A random guess would score at most 0.03.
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
