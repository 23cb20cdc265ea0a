# Scores how often GPT-2 predicts the last word of a passage from a novel, as lm-evaluation-harness's lambada_openai does.
#
#   pipe run published/lambada.yaml
#   pipe run published/lambada.yaml --set test="$PWD/test.jsonl"

params:
  model: hf:openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e
  test:
    url: https://raw.githubusercontent.com/cybertronai/bflm/620fff70127e0a7c741ee229ed2e33e25dd5185a/lambada_test.jsonl
    sha256: 4aa8d02cd17c719165fc8a7887fddd641f43fcafa4b1c806ca8abc31fabdb226

nodes:
  passages:
    type: loadData
    format: { type: jsonl, text: text, verbatim: true } # Some passages have no-break spaces.
    splits: { test: "${test}" }
  net: { type: buildModel, weights: "${model}" }
  score:
    type: validate
    model: net
    data: passages
    split: test
    batchSize: 8 # Each token has 50,257 scores.
    metrics: lastWord

claims:
  - says: Its accuracy is within 0.001 of the 0.3256 that lm-evaluation-harness reports
    check: abs(score.lastWordAccuracy - 0.3256) <= 0.001
  - says: Its perplexity is within 0.1 of the 40.06 reported there
    check: abs(score.lastWordPerplexity - 40.06) <= 0.1
