# Repeats pipeline.yaml with three seeds, and tests its claims against the noise between them.
#
#   pipe run orienternet/seeds.yaml

extends: pipeline.yaml

nodes:
  views:
    matrix: &seeds { seed: [11, 12, 13] }
  tracks:
    matrix:
      <<: *seeds
      trial: { sameRoads: null } # No claim reads this control, the validation or the picture.
  localiser:
    matrix: { trial: { sameRoads: null } }
  valid: null
  picture: null

claims:
  - says: From poses alone, it learns to localise one view in a town that it has never seen
    check: ciLow(test[trial=real].frames1.xy3) > 0.3
  - says: Fusing frames helps, so that five or ten of them miss less than half as often as one
    check: >-
      pValue(1 - min(test[trial=real].frames5.xy3, test[trial=real].frames10.xy3)
      < (1 - test[trial=real].frames1.xy3) / 2) < 0.05
  - says: Untrained, it is lost even with ten frames
    check: ciHigh(max(test[trial=untrained].frames1.xy3, test[trial=untrained].frames10.xy3)) < 0.1
  - says: With the wrong map, it is lost even with ten frames
    check: ciHigh(max(test[trial=wrongMap].frames1.xy3, test[trial=wrongMap].frames10.xy3)) < 0.1
