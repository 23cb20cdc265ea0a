# Repeats pipeline.yaml with three seeds, and tests its claims against the noise between them.
#
#   pipe run fairseq/seeds.yaml

extends: pipeline.yaml

nodes:
  net:
    matrix: { seed: [11, 12, 13] }

claims:
  - says: It gets fewer than 47% of new words wrong, and fewer than 12.5% of their phonemes
    check: ciHigh(test[of=beam].sequenceErrorRate) < 0.47 and ciHigh(test[of=beam].tokenErrorRate) < 0.125
  - says: "Control: untrained, it gets more than 99% of them wrong"
    check: ciLow(test[of=untrained].sequenceErrorRate) > 0.99
  - says: The average of the two best epochs makes fewer mistakes than the best
    check: pValue(test[of=average].tokenErrorRate < test[of=best].tokenErrorRate) < 0.05
  - says: Four accumulated batches of 16 train the same model as one of 64
    check: >-
      ciHigh(abs(after[batch=accumulated].loss - after[batch=large].loss)) < 0.0001
      and ciHigh(abs(brief[batch=accumulated].gradNorm - brief[batch=large].gradNorm)) < 0.0001
  - says: "Control: one batch of 16 does not"
    check: ciLow(abs(after[batch=small].loss - after[batch=large].loss)) > 0.01
  - says: int8 makes the weights 3.5 times smaller, and costs less than one point of word error
    check: >-
      int8.compression > 3.5
      and ciHigh(test[of=int8].sequenceErrorRate - test[of=average].sequenceErrorRate) < 0.01
  - says: "Control: 16 centroids cost more than ten points"
    check: ciLow(test[of=crushed].sequenceErrorRate - test[of=average].sequenceErrorRate) > 0.1
