# Repeats pipeline.yaml with three seeds, and tests its claim against the noise between them.
#
#   pipe run segmentation/seeds.yaml --set folder="$PWD/scenes"

extends: pipeline.yaml

nodes:
  net:
    matrix: { seed: [11, 12, 13] }
  valid: null # No claim reads these two.
  seen: null

claims:
  - says: Adding the Dice loss to the cross entropy raises the mean IoU
    check: pValue(score[way=dice].meanIoU > score[way=plain].meanIoU) < 0.05
