// PIPE_TEST_PYTHON names a Python that has transformers, peft, timm and sentence-transformers.
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { mapValues } from '../../src/common/collections.ts';
import { openModel } from '../../src/evaluation/inference/trained-model.ts';
import { networkOf } from '../../src/models/network.ts';
import { floats, ints } from '../../src/tensors/arrays.ts';
import { fineTuning, SAMPLE_FILES } from '../support/fine-tuning.ts';
import { inProcessProject } from '../support/in-process.ts';
import { modelOf, predict } from '../support/networks.ts';
import { expectClose } from '../support/numbers.ts';
import { runtimeNamed } from '../support/runtimes.ts';

const PYTHON = process.env.PIPE_TEST_PYTHON;
const PICTURE = 'pictures/one/a.png';

/** Each checkpoint with data for its own task or another, and what LoRA adapts in it. */
const CASES = [
  ['bert-masked', 'pairs', ['query', 'value']],
  ['bert-masked', 'texts'],
  ['bert-masked', 'tags'],
  ['bert-pairs', 'amounts'],
  ['bert-pairs', 'classes', ['word_embeddings', 'query', 'classifier']],
  ['distilbert-masked', 'classes', ['q_lin']],
  ['distilbert-masked', 'texts'],
  ['roberta-masked', 'pairs'],
  ['roberta-masked', 'texts'],
  ['xlm-roberta-classes', 'tags'],
  ['gpt2-causal', 'texts', ['c_attn']],
  ['gpt2-causal', 'classes'],
  ['llama-tied', 'texts', ['q_proj', 'v_proj']],
  ['llama-scaled', 'classes'],
  ['llama-sharded', 'texts'],
  ['t5-relu', 'translations', ['q', 'v']],
  ['t5-gated', 'translations'],
  ['sentences', 'scores'],
  ['vit-classes', 'pictures'],
  ['dinov2-swiglu', 'pictures', ['query', 'weights_in']],
  ['resnet-bottleneck', 'pictures'],
  ['timm-resnet', 'pictures'],
];

describe.skipIf(!PYTHON)(PYTHON ? 'an export' : 'an export (skipped: set PIPE_TEST_PYTHON)', () => {
  let python;
  let answers;
  beforeAll(() => {
    python = spawn(PYTHON, [join(import.meta.dirname, 'exported.py')], { stdio: ['pipe', 'pipe', 'ignore'] });
    answers = createInterface({ input: python.stdout })[Symbol.asyncIterator]();
  });
  afterAll(() => python.stdin.end());

  async function probabilitiesOf({ network, weights }, path) {
    const model = openModel(network, weights, await runtimeNamed('onnx'));
    for await (const { probabilities } of model.predict(path)) return Object.values(probabilities);
  }

  /** The model's own output, or for a model of pairs the embedding of one text. */
  async function outputOf({ network: { definition }, weights }, batch) {
    const { tokens } = definition.inputs;
    const single = { ...definition, inputs: { tokens: { ...tokens, pair: undefined } }, targets: undefined };
    const network = networkOf(tokens?.pair === 'apart' ? single : definition);
    const arrays = mapValues(batch, (ids) => ints([1, ids.length], ids));
    return (await predict(network, weights, arrays)).output;
  }

  async function expectSamePredictions(nodes, data, formats) {
    const project = inProcessProject(SAMPLE_FILES);
    const exports = formats.map((format) => [format, { type: 'export', model: 'train', format, to: format }]);
    const report = await project.run({ ...nodes, ...Object.fromEntries(exports) });
    const [before, after] = [modelOf(report, 'net'), modelOf(report, 'train@1')];
    const picture = data === 'pictures' ? project.path(PICTURE) : undefined;
    for (const format of formats) {
      const job = { folder: project.path(format), base: nodes.net.weights, picture, pair: data === 'pairs' };
      python.stdin.write(`${JSON.stringify(job)}\n`);
      const theirs = JSON.parse((await answers.next()).value);
      expect(theirs.error, format).toBeUndefined();
      const total = theirs.output.reduce((sum, logit) => sum + Math.exp(logit), 0);
      const wanted = picture ? theirs.output.map((logit) => Math.exp(logit) / total) : theirs.output;
      const [untrained, trained] = await Promise.all(
        [before, after].map(async (model) =>
          picture ? probabilitiesOf(model, picture) : (await outputOf(model, theirs.batch)).values,
        ),
      );
      expect(trained).toHaveLength(wanted.length);
      expectClose(trained, floats([wanted.length], wanted), 1e-4, format);
      expect(Math.max(...wanted.map((value, at) => Math.abs(value - untrained[at])))).toBeGreaterThan(1e-3);
      const { names } = after.network.definition.targets;
      if (names) expect(theirs.labels).toEqual(names);
    }
  }

  test.each(CASES)('of %s, trained on %s, predicts the same in transformers', (checkpoint, data) =>
    expectSamePredictions(fineTuning(checkpoint, data), data, ['transformers']),
  );

  test.each(CASES.map(([checkpoint, data, weights]) => [checkpoint, data, { rank: 2, alpha: 3, weights }]))(
    'of %s, with LoRA trained on %s, predicts the same merged and in PEFT',
    (checkpoint, data, lora) =>
      expectSamePredictions(fineTuning(checkpoint, data, { lora }), data, ['transformers', 'peft']),
  );

  test.each([
    [
      'llama-scaled',
      'texts',
      { config: { rope_theta: 7, rope_scaling: { rope_type: 'linear', factor: 3 } } },
    ],
    ['t5-gated', 'translations', { config: { feed_forward_proj: 'gated-relu' } }],
    ['sentences', 'scores', { pooling: 'max' }],
    ['vit-classes', 'pictures', { normalize: { mean: 0.2, std: 0.1 } }],
    ['timm-resnet', 'pictures', { normalize: { mean: 0.2, std: 0.1 } }],
  ])('of %s, trained on %s, keeps %j', (checkpoint, data, options) =>
    expectSamePredictions(fineTuning(checkpoint, data, options), data, ['transformers']),
  );
});
