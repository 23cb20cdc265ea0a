# Repeats pretrain.yaml with eight seeds, and tests its claims against the noise between them.
#
#   pipe run pretrain-seeds.yaml

extends: pretrain.yaml

nodes:
  net:
    matrix: &seeds { seed: [11, 12, 13, 14, 15, 16, 17, 18] }
  high:
    matrix: *seeds
    splitSeed: ${seed} # Each seed labels other examples.
  probe: null # No claim reads it.

claims:
  - says: Pretraining reads at least 97% of the test digits 0 to 4
    check: ciLow(pretest.accuracy) >= 0.97
  - says: With 100 labels a digit, the pretrained net beats the one trained from scratch
    check: pValue(test[way=gradual].accuracy > test[way=scratch].accuracy) < 0.05
