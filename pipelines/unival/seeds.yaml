# Repeats pipeline.yaml with five seeds, and tests its claims against the noise between them.
#
#   pipe run unival/seeds.yaml

extends: pipeline.yaml

nodes:
  net:
    matrix: { seed: [11, 12, 13, 14, 15] }
  joint: null # No claim reads it.
  test:
    matrix: { of: { joint: null } }

claims:
  - says: On the two tasks together, the chosen blend beats both fine-tunes and the model that they started from
    check: >-
      pValue(test[of=blend,data=words].exactMatch + test[of=blend,data=digits].exactMatch > max(
        test[of=pretrained,data=words].exactMatch + test[of=pretrained,data=digits].exactMatch,
        max(
          test[of=reader,data=words].exactMatch + test[of=reader,data=digits].exactMatch,
          test[of=speaker,data=words].exactMatch + test[of=speaker,data=digits].exactMatch))) < 0.05
  - says: "Control: with unrelated weights, every blend's mean score is at least 15 points below the chosen one's"
    check: >-
      pValue((control[data=words].exactMatch + control[data=digits].exactMatch) / 2 < chosen.score / 2 - 0.15)
      < 0.05
  - says: One model does all four tasks
    check: >-
      ciLow(skills[after=sounds,data=words].exactMatch) > 0.45
      and ciLow(skills[after=sounds,data=digits].exactMatch) > 0.8
      and ciLow(skills[after=sounds,data=clips].exactMatch) > 0.6
      and ciLow(skills[after=sounds,data=tones].exactMatch) > 0.6
  - says: "Control: it cannot do a task before that task's stage"
    check: >-
      ciHigh(skills[after=text,data=digits].exactMatch) < 0.05
      and ciHigh(skills[after=images,data=clips].exactMatch) < 0.05
      and ciHigh(skills[after=videos,data=tones].exactMatch) < 0.05
  - says: Each way to fine-tune lowers the loss on the digits
    check: pValue(tuned.loss < test[of=pretrained,data=digits].loss) < 0.05
