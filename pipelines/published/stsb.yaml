# Scores how well the cosine between MiniLM's embeddings of two sentences follows people's ratings of their similarity.
#
#   pipe run published/stsb.yaml
#   pipe run published/stsb.yaml --set test="$PWD/test.csv"

params:
  model: hf:sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41
  test:
    url: https://raw.githubusercontent.com/PhilipMay/stsb-multi-mt/30de0dec4ee199b7f42351d3f1a0b19592955385/data/stsb-en-test.csv
    sha256: 11523b625219e94e9ca05d2816b5f02cac1614c5894fe657376fa0806378d053

nodes:
  pairs:
    type: loadData
    format: { type: csv, columns: [first, second, rating], text: [first, second] }
    target: rating
    splits: { test: "${test}" }
  net: { type: buildModel, weights: "${model}", data: pairs }
  score: { type: validate, model: net, data: pairs, split: test, batchSize: 32, metrics: [spearman, pearson] }

claims:
  - says: Spearman's correlation is within 0.001 of the 0.8203 that MTEB reports
    check: abs(score.spearman - 0.8203) <= 0.001
  - says: Pearson's is within 0.001 of its 0.8274
    check: abs(score.pearson - 0.8274) <= 0.001
