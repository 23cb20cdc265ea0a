# XIRL (Zakka et al., 2021) in miniature. An encoder learns task progress, with no labels, from videos of three
# embodiments, and is then scored on a fourth that it has never seen. The videos are generated: see sweeping.ts.
#
#   pipe run xirl/pipeline.yaml
#   pipe run xirl/pipeline.yaml --sweep seed=1,2,3

plugins: [./sweeping.ts]

params:
  seen: [gripper, longstick, mediumstick]
  heldOut: shortstick
  videos: 100 # Of each embodiment, to train on.
  updates: 1000
  evaluateEvery: 250
seed: 1

nodes:
  demos: # All that training sees.
    type: loadData
    format: &sweeping { type: sweeping, videos: "${videos}", frames: 20 }
    splits: { train: {} }
    classes: ${seen}
  everyone: # For evaluation. Its train split sets the goal, without the held-out embodiment.
    type: loadData
    format: *sweeping
    splits: { train: {}, valid: {}, test: {} }
    perClass: { train: 10, valid: 8, test: 20 }

  encoder:
    type: buildModel
    data: demos
    normalize: { mean: 0.7, std: 0.2 }
    arch:
      type: eachFrame
      units: 16
      arch:
        type: sequential
        layers:
          - { type: conv2d, filters: 16, kernel: 3, stride: 2 }
          - relu
          - { type: conv2d, filters: 32, kernel: 3, stride: 2 }
          - relu
          - { type: conv2d, filters: 32, kernel: 3, stride: 2 }
          - relu
          - flatten
          - { type: dense, units: 64 }
          - batchNorm # Without it, all frames start so close together that TCC collapses them to one point.
          - relu
          - dense
    matrix:
      method:
        tcc: {}
        tcn: {}
        lifs: { arch: { decoder: { hidden: 64 } } }
        classifier: { arch: { units: 1 } }

  pretrain:
    type: trainEpoch
    model: encoder
    data: demos
    maxUpdates: ${updates}
    updatesPerEpoch: ${evaluateEvery}
    batchSize: 4
    dropLast: true
    optimizer: { type: adam, lr: 1e-3, weightDecay: 1e-5 }
    matrix:
      method: # Each loss brings its own frame sampler. The baselines' temperatures did best on the validation videos.
        tcc: { loss: { type: tcc, temperature: 0.1 } }
        tcn: { loss: { type: tcn, temperature: 1 } }
        lifs: { loss: { type: lifs, temperature: 1000 } }
        classifier: { loss: goalClassifier }

  monitor: # On validation videos, before training and then every so many updates.
    type: downstreamEval
    model: pretrain
    data: everyone
    untrained: true
    evaluators:
      - { type: kendallsTau, name: within, stride: 2 }
      - &across { type: kendallsTau, name: across, stride: 2, heldOut: "${heldOut}" }
      - &reward { type: reward, heldOut: "${heldOut}" }
    matrix: &logitReward
      method:
        tcc: {}
        tcn: {}
        lifs: {}
        # One logit aligns nothing, so the classifier is scored on its reward alone.
        classifier: { evaluators: [{ type: reward, from: logit, heldOut: "${heldOut}" }] }

  test:
    type: downstreamEval
    model: pretrain@last
    data: everyone
    split: test
    evaluators: &all
      - { type: kendallsTau, name: within, stride: 2 }
      - *across
      - { type: cycleConsistency, name: twoWay, stride: 2, heldOut: "${heldOut}" }
      - { type: cycleConsistency, name: threeWay, ways: 3, stride: 2, heldOut: "${heldOut}" }
      - *reward
      - { type: nearestFrames, heldOut: "${heldOut}" }
      - embeddings
    matrix: *logitReward
  control: # The same encoder, untrained.
    { type: downstreamEval, model: "encoder[method=tcc]", data: everyone, split: test, evaluators: *all }
  redrawn:
    { type: downstreamEval, model: "pretrain[method=lifs]@last", data: everyone, evaluators: reconstructions }

claims:
  - says: TCC aligns the unseen embodiment with the other three, and the untrained encoder does not
    check: test[method=tcc].across.tau > 0.75 and control.across.tau < 0.4
  - says: Its reward rises as the unseen embodiment does the task, and the untrained encoder's does so far less
    check: test[method=tcc].reward.spearman > 0.85 and test[method=tcc].reward.spearman > control.reward.spearman + 0.3
  - says: TCC aligns across embodiments better than TCN and LIFS do
    check: test[method=tcc].across.tau > max(test[method=tcn].across.tau, test[method=lifs].across.tau)
