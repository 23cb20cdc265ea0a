// A threshold: how it is chosen, and that everything which uses the model then decides by it.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { expect, test } from 'vitest';
import { range, sum } from '../../src/common/collections.ts';
import { openModel } from '../../src/evaluation/inference/trained-model.ts';
import { chooseThreshold } from '../../src/evaluation/thresholds.ts';
import { decodeDefinition } from '../../src/models/definition.ts';
import { networkOf } from '../../src/models/network.ts';
import { decodeSafetensors } from '../../src/tensors/safetensors.ts';
import { npy, seeded } from '../support/data.ts';
import { basics, inProcessProject } from '../support/in-process.ts';
import { casesOf, RUNTIMES, runtimeNamed } from '../support/numbers.ts';

const { InferenceSession, Tensor } = createRequire(import.meta.url)('onnxruntime-node');
const [{ scores, wanted, rules }] = casesOf('metrics/unbalanced', /^thresholds/);

test.each(rules)("%j cuts where scikit-learn's scores say", (rule, positives) => {
  const { threshold } = chooseThreshold({ given: scores, wanted }, rule, 'it');
  expect(scores.map((score) => +(score >= threshold))).toEqual(positives);
  expect(scores).not.toContain(threshold);
});

test('a least recall gives up no positive sample that costs no precision', () => {
  const series = { given: [4, 3, 2, 1], wanted: [1, 1, 1, 0] };
  expect(chooseThreshold(series, { recall: 0.5 }, 'it').threshold).toBe(1.5);
});

test('a rule that cannot be met says why', () => {
  const choose = (labels) => () =>
    chooseThreshold({ given: [2, 1], wanted: labels }, { precision: 0.9 }, 'it');
  expect(choose([0, 1])).toThrow('The highest is 0.5.');
  expect(choose([0, 0])).toThrow('No sample of the split has it');
});

const COUNT = 40;
const random = seeded(3);
const inputs = Float32Array.from(range(2 * COUNT), () => 2 * random() - 1);
const isRare = (row, axis = 0) => +(inputs[2 * row + axis] + 0.8 * Math.sin(7 * row) > 0.6);

const KINDS = {
  'one logit': {
    targets: Int32Array.from(range(COUNT), (row) => isRare(row)),
    layers: [{ type: 'dense', units: 1 }],
    loss: 'binaryFocal',
  },
  'three classes': {
    targets: Int32Array.from(range(COUNT), (row) => isRare(row) || 2 * (row % 2)),
    loss: 'crossEntropy',
    class: 1,
  },
  'three sigmoids': {
    targets: Int32Array.from(range(COUNT), (row) => isRare(row) || 2 * (row % 2)),
    loss: 'binaryCrossEntropy',
    class: 1,
  },
  'two labels': {
    targets: Float32Array.from(range(2 * COUNT), (at) => isRare(at >> 1, at % 2)),
    loss: 'binaryCrossEntropy',
  },
};

/** The split `test` has the samples of `valid` backwards, so a threshold scores the same on both. */
function setUp({ targets, layers = ['dense'], loss, class: name }) {
  const width = targets.length / COUNT;
  const backwards = (values, size) =>
    values.map((_, at) => values[(COUNT - 1 - Math.floor(at / size)) * size + (at % size)]);
  const shape = width > 1 ? [COUNT, width] : [COUNT];
  const project = inProcessProject({
    'x.npy': npy(inputs, [COUNT, 2]),
    'y.npy': npy(targets, shape),
    'x2.npy': npy(backwards(inputs, 2), [COUNT, 2]),
    'y2.npy': npy(backwards(targets, width), shape),
  });
  const files = { inputs: 'x.npy', targets: 'y.npy' };
  const splits = { train: files, valid: files, test: { inputs: 'x2.npy', targets: 'y2.npy' } };
  const nodes = basics({
    data: { type: 'loadData', format: 'npy', splits },
    net: { arch: { type: 'sequential', layers } },
    train: { loss, optimizer: { type: 'sgd', lr: 0.5 } },
    tuned: { type: 'threshold', model: 'train', data: 'data', class: name, recall: 0.9 },
  });
  return { project, nodes };
}

test.each(Object.keys(KINDS))('for %s, validation, prediction and ONNX all decide by it', async (kind) => {
  const { project, nodes } = setUp(KINDS[kind]);
  const isLabels = kind === 'two labels';
  const metrics = ['precision', 'recall'].map((type) => ({ type, class: isLabels ? undefined : 1 }));
  const scored = (model) => ({ type: 'validate', model, data: 'data', split: 'test', metrics });
  const run = await project.run({
    ...nodes,
    plain: scored('train@last'),
    test: scored('tuned'),
    shipped: { type: 'export', model: 'tuned', format: 'onnx' },
  });
  const { precision, recall, threshold } = run.metrics('tuned');
  expect(recall).toBeGreaterThanOrEqual(0.9);
  expect(run.metrics('test')).toMatchObject({ precision, recall, loss: run.metrics('plain').loss });
  expect(run.metrics('plain').recall).not.toBe(recall);

  const network = networkOf(decodeDefinition(readFileSync(run.path('tuned', 'definition'))));
  const { tensors } = decodeSafetensors(readFileSync(run.path('tuned')));
  const model = openModel(network, tensors, await runtimeNamed(RUNTIMES[0]));
  const predicted = [];
  for await (const each of model.predict(project.path('x.npy'))) {
    if (!isLabels) expect(each.class === '1').toBe(each.probabilities[1] >= threshold);
    predicted.push(...(each.labels ?? [Number(each.class)]));
  }
  model.close();
  const { targets } = KINDS[kind];
  if (!isLabels) {
    const hits = predicted.map((label, row) => +(label === targets[row]));
    expect(run.metrics('test').accuracy).toBe(sum(hits) / COUNT);
  }

  const session = await InferenceSession.create(run.path('shipped', 'model'));
  const results = await session.run({ vector: new Tensor('float32', inputs, [COUNT, 2]) });
  expect([...results['output.prediction'].data]).toEqual(predicted);
  const { outputs } = JSON.parse(readFileSync(run.path('shipped', 'description'), 'utf8'));
  const { probabilities } = outputs['output.prediction'].threshold;
  expect(sum(probabilities) / probabilities.length).toBe(threshold);
});

test('it is never scored on its own samples, and lasts only as long as its weights', async () => {
  const { project, nodes } = setUp(KINDS['three classes']);
  const valid = { type: 'validate', model: 'tuned', data: 'data' };
  expect(await project.refusal({ ...nodes, valid })).toContain('was chosen on the samples of valid');
  const tuned = { ...nodes.tuned, class: undefined };
  expect(await project.refusal({ ...nodes, tuned })).toContain('Say which `class`');

  const all = {
    ...nodes,
    more: { ...nodes.train, model: 'tuned' },
    valid: { ...valid, model: 'more' },
    merged: { type: 'mergeModels', models: ['tuned', 'train'] },
    packed: { type: 'quantize', model: 'tuned' },
    rebuilt: { type: 'buildModel', from: 'tuned' },
    shipped: { type: 'export', model: 'tuned', to: 'model.safetensors' },
    loaded: { type: 'buildModel', weights: 'model.safetensors' },
  };
  const events = [];
  const run = await project.run(all, { listener: (event) => events.push(event) });
  expect(JSON.stringify(events)).toContain('The threshold of tuned is dropped');
  const thresholdsOf = (id) => JSON.parse(readFileSync(run.path(id, 'definition'), 'utf8')).thresholds;
  for (const id of ['more@1', 'merged', 'packed', 'rebuilt']) expect(thresholdsOf(id), id).toBeUndefined();
  expect(thresholdsOf('loaded').output.logOdds).toEqual([thresholdsOf('tuned').output.logOdds[0]]);
});
