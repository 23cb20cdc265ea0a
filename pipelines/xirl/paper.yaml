# The full-size settings, for the x-magical demonstrations in XIRL's own layout:
#   ROOT/{train,valid}/EMBODIMENT/VIDEO/FRAME.png
# `weights` is torchvision's ImageNet ResNet-18, saved as safetensors. Give both as absolute paths.
#
#   pipe run xirl/paper.yaml --set root=/data/xmagical --set weights=/data/resnet18.safetensors
#
# It needs a GPU. pipe's tests load it and take a step of each method, but it has not been run at full size.

extends: pipeline.yaml

params:
  root: ???
  weights: ???
  videos: null
  # The paper's settings. Those of XIRL's released code are 112, 4000, 1 and 1e-4.
  size: 224
  updates: 8000
  temperature: 0.1
  weightDecay: 1e-5

  evaluateEvery: 500

nodes:
  demos:
    format: &folders { type: videos, size: "${size}", fit: stretch, channels: 3, frames: 40, videos: null }
    splits: { train: "${root}/train" }
  everyone:
    format: *folders
    splits: { train: "${root}/train", valid: "${root}/valid", test: null }
    perClass: { train: 20, valid: 20, test: null }

  encoder:
    normalize: null
    arch: { units: 32, arch: { type: resnet, depth: 18, layers: null } }
    weights: ${weights}
    reset: "fc.*"
    matrix:
      method:
        lifs: { arch: { decoder: { hidden: 512 } }, reset: ["fc.*", "decoder.*"] }

  pretrain:
    optimizer: { lr: 1e-5, weightDecay: "${weightDecay}" }
    augment: # Drawn once for each video.
      - { type: resizedCrop, area: [0.8, 1] }
      - { type: colour, brightness: 0.4, contrast: 0.4, saturation: 0.1, hue: 0.1, probability: 0.8 }
      - { type: colour, grey: 0.2 }
      - { type: blur, kernel: 13, sigma: [1, 2], probability: 0.2 }
    matrix:
      method:
        tcc: { loss: { temperature: "${temperature}" } }
        tcn: { loss: { temperature: 0.1 } }
        lifs: { loss: { temperature: 0.1 }, frames: { type: variableStrided, count: 15 } }
        classifier: { frames: { type: lastAndRandoms, count: 15 } }

  # The data set has no test split.
  test: { split: valid }
  control: { split: valid }

claims: [] # Those of the miniature were measured on its own videos.
