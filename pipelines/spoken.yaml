# Recognises spoken digits. It needs the Free Spoken Digit Dataset (Zohar Jackson and contributors, CC BY-SA 4.0),
# whose folder `recordings` holds files named DIGIT_SPEAKER_TAKE.wav.
#
#   pipe run spoken.yaml --set recordings="$PWD/recordings"

params:
  recordings: ???
  epochs: 15

nodes:
  digits:
    type: loadData
    format: { type: wav, rate: 8000, hop: 0.02, classFrom: '^(\d)_' } # The class is in the file's name.
    splits: # The data set's own test split is the recordings whose TAKE is 0 to 4.
      train: ${recordings}/*_{[5-9],[1-9][0-9]}.wav
      test: ${recordings}/*_[0-4].wav
    holdout: { valid: 0.1 }
  net:
    type: buildModel
    data: digits
    arch: { type: transformer, width: 48, layers: 2, heads: 4, dropout: 0.1 }
  fit:
    type: trainEpoch
    model: net
    data: digits
    epochs: ${epochs}
    batchSize: 16
    optimizer: { type: adamw, lr: 2e-3 }
    schedule: { type: cosine, warmupUpdates: 20 }
  valid: { type: validate, model: fit, data: digits }
  best: { type: checkpoint, model: fit, metric: valid.loss }
  score: { type: validate, model: best, data: digits, split: test }

claims:
  - says: It hears at least 85% of the test digits right
    check: score.accuracy >= 0.85
