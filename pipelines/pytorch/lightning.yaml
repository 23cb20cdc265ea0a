# The same training in Lightning.
extends: pipeline.yaml

nodes:
  train:
    run: python train_lightning.py ${mnist} ${samples}
