# Repeats pipeline.yaml with four seeds, and tests its claims against the noise between them.
#
#   pipe run classy-vision/seeds.yaml

extends: pipeline.yaml

nodes:
  pool: &seeds
    matrix: { seed: [11, 12, 13, 14] }
  few: *seeds

claims:
  - says: A frozen pretrained trunk beats a frozen random one
    check: pValue(test[way=frozen].accuracy > test[way=random].accuracy + 0.1) < 0.05
  - says: A frozen pretrained trunk beats plain training from scratch
    check: pValue(test[way=frozen].accuracy > test[way=scratch].accuracy) < 0.05
  - says: So does unfreezing it step by step
    check: pValue(test[way=progressive].accuracy > test[way=scratch].accuracy) < 0.05
  - says: The gain is not the scale of the features, since a probe that standardises them finds it too
    check: pValue(probe.linearProbe.accuracy > probe@0.linearProbe.accuracy + 0.1) < 0.05
