# Repeats pipeline.yaml with three seeds, and tests its claims against the noise between them.
#
#   pipe run unbalanced/seeds.yaml

extends: pipeline.yaml

nodes:
  net:
    matrix: { seed: [11, 12, 13] }

claims:
  - says: With class weights, it finds more of the test nines than without
    check: pValue(test[way=weighted].recall > test[way=plain].recall) < 0.05
  - says: So it does with balanced batches
    check: pValue(test[way=sampled].recall > test[way=plain].recall) < 0.05
  - says: With a threshold for 90% of the validation nines, even the plain model finds 80% of the test nines
    check: ciLow(tunedTest[way=plain].recall) >= 0.8
