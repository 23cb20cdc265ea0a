# Trains a small GPT on the characters of Tiny Shakespeare, by the recipe that nanoGPT's README gives for a CPU.
#
#   pipe run published/nanogpt.yaml
#   pipe run published/nanogpt.yaml --set text="$PWD/input.txt"

params:
  text:
    url: https://raw.githubusercontent.com/karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare/input.txt
    sha256: 86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed

nodes:
  plays:
    type: loadData
    format: { type: text, tokens: characters, block: 64 }
    splits: { train: "${text}" }
    holdout: { valid: 0.1 }
    holdoutFrom: end
  net:
    type: buildModel
    data: plays
    arch:
      type: pretrained # GPT-2's architecture, with fresh weights.
      family:
        type: gpt2
        n_layer: 4
        n_head: 4
        n_embd: 128
        n_positions: 64
        activation_function: gelu
        embd_pdrop: 0
        resid_pdrop: 0
        attn_pdrop: 0
  noBiases: { type: freeze, model: net, rules: [{ freeze: "*.bias" }] } # They stay 0.
  train:
    type: trainEpoch
    model: net
    data: plays
    freeze: noBiases
    epochs: 8
    updatesPerEpoch: 250
    batchSize: 12
    dropLast: true
    clipNorm: 1
    optimizer: { type: adamw, lr: 1e-3, betas: [0.9, 0.99], weightDecay: 0.1, noDecay: "*.ln_*" }
    schedule: { type: cosine, warmupUpdates: 100, minLr: 1e-4 }
  score: { type: validate, model: train@last, data: plays }

claims:
  - says: Its loss on the last tenth of the text is at most 0.03 above nanoGPT's 1.88
    check: score.loss <= 1.91
