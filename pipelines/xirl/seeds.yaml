# Repeats pipeline.yaml with three seeds, and tests its claims against the noise between them.
#
#   pipe run xirl/seeds.yaml

extends: pipeline.yaml

nodes:
  encoder:
    matrix: { seed: [11, 12, 13] }
  monitor: null # No claim reads these two.
  redrawn: null

claims:
  - says: TCC aligns the unseen embodiment with the other three, and the untrained encoder does not
    check: ciLow(test[method=tcc].across.tau) > 0.75 and ciHigh(control.across.tau) < 0.4
  - says: Its reward rises as the unseen embodiment does the task, and the untrained encoder's does so far less
    check: >-
      ciLow(test[method=tcc].reward.spearman) > 0.85
      and pValue(test[method=tcc].reward.spearman > control.reward.spearman + 0.3) < 0.05
  - says: TCC aligns across embodiments better than TCN and LIFS do
    check: >-
      pValue(test[method=tcc].across.tau > max(test[method=tcn].across.tau, test[method=lifs].across.tau))
      < 0.05
