import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CLUSTER_DATA, clusters, readWeights } from '../support/data.ts';
import { createProject } from '../support/project.ts';

test('every kind of component takes effect', async () => {
  const on = { model: 'train', data: 'data' };
  const nodes = {
    data: { type: 'loadData', format: 'pixels', splits: { train: 'rows.txt', valid: 'more.txt' } },
    net: { type: 'buildModel', data: 'data', arch: 'scaling' },
    train: {
      ...{ type: 'trainEpoch', model: 'net', data: 'data', epochs: 1, batchSize: 2, augment: ['fill'] },
      ...{ loss: { type: 'total', times: 2 }, optimizer: { type: 'sgd', lr: 0.5 }, schedule: 'halving' },
    },
    valid: { type: 'validate', ...on, metrics: ['seen'] },
    probe: { type: 'downstreamEval', ...on, evaluators: ['largest'] },
    notes: { type: 'describe', ...on, title: 'title.txt' },
  };
  const project = createProject({
    'parts.ts': readFileSync(join(import.meta.dirname, 'every-kind.ts'), 'utf8'),
    'rows.txt': '2 a\n4 b\n6 a\n8 b\n',
    'more.txt': '1 a\n5 b\n9 b\n',
    'title.txt': 'Classes:',
    'pipeline.yaml': { plugins: './parts.ts', nodes },
  });
  const report = await project.run();
  // Every input is 3, so each gradient is 2 × 3, and it is added at the rates 0.5 and 0.25.
  const scale = 1 + 6 * 0.5 + 6 * 0.25;
  const { weights, optimizer } = report.step('train@1').outputs;
  expect(readWeights(weights.path)).toEqual({ scale: [scale, scale] });
  expect(readWeights(optimizer.path)['scale.count']).toEqual([2, 2]);
  expect(report.step('valid@1').metrics).toMatchObject({ seen: 3, loss: 2 * 2 * 5 * scale });
  expect(report.step('probe@1').metrics).toEqual({ 'largest.value': 9 });
  expect(report.step('notes').metrics.first).toBe(2 * scale);
  expect(readFileSync(report.step('notes').outputs.notes.path, 'utf8')).toBe('Classes: a,b');

  const reseeded = await project.run('--set', 'notes.seed=2');
  expect(reseeded.ran).toEqual(['notes']);
  expect(reseeded.step('notes').metrics.draw).not.toBe(report.step('notes').metrics.draw);
  project.write({ 'title.txt': 'Names:' });
  expect((await project.run()).step('notes').reason).toContain('title.txt');

  const predicted = await project.pipe('predict', 'pipeline.yaml', 'train', 'more.txt', '--reader', 'pixels');
  expect(predicted.stdout, predicted.stderr).toContain('more.txt:3,a,0.5');
});

const plugin = (text) =>
  `import { defineLayer, defineLoss, defineNode, tf, UserError, z } from 'pipe-ml';\n${text}`;
const layer = (build) =>
  plugin(`export const own = defineLayer({ type: 'own', create: () => ({\n  build${build} }) });`);
const node = (more) => plugin(`export const own = defineNode({ type: 'own', ${more} });`);
const WITH_LAYER = {
  data: CLUSTER_DATA,
  net: { type: 'buildModel', data: 'data', arch: { type: 'sequential', layers: ['own', 'dense'] } },
  valid: { type: 'validate', model: 'net', data: 'data' },
};
const WITH_NODE = { mine: { type: 'own' } };

test.each([
  ['a syntax error', 'export const a = 1;\nconst = 2;', WITH_NODE, 2, /^parts\.ts:2:7: Expected identifier/],
  ['a missing file', "import './gone.ts';", WITH_NODE, 2, /^parts\.ts:1:8: Could not resolve/],
  ['a missing package', "import 'left-out';", WITH_NODE, 2, /pipeline\.yaml:1:10: .*npm install left-out/],
  ['no export', plugin("defineLoss({ type: 'a', create() {} });"), WITH_NODE, 2, /exports no component/],
  [
    'a misspelt import',
    "import { defineLos } from 'pipe-ml';\nexport const a = defineLos({});",
    WITH_NODE,
    2,
    /Did you mean "defineLoss"/,
  ],
  ['a throw as it loads', 'export {};\nnull.x;', WITH_NODE, 2, /failed as it was loaded[\s\S]*parts\.ts:2/],
  [
    'a default in place of a schema',
    node('options: { size: 3 }, run() {}'),
    WITH_NODE,
    2,
    /needs a schema for its option `size`/,
  ],
  [
    'a required option left out',
    node('options: { size: z.int() }, run() {}'),
    WITH_NODE,
    2,
    /pipeline\.yaml:\d+:\d+: `size` is missing/,
  ],
  [
    'a UserError while planning',
    layer("() { throw new UserError('Too wide.'); }"),
    WITH_LAYER,
    2,
    /pipeline\.yaml:\d+:\d+: Too wide/,
  ],
  [
    'a kernel that does not compile',
    layer(': ({ shape }) => ({ shape, apply: (x) => tf.topk(x, 6).values })'),
    WITH_LAYER,
    1,
    /TopK[\s\S]*parts\.ts:3/,
  ],
  [
    'a metric that was not declared',
    node('run: () => ({ metrics: { a: 1 } })'),
    WITH_NODE,
    1,
    /gave a, but its `reports` has nothing/,
  ],
  [
    'an operation whose options do not compile',
    layer(
      ': ({ shape }) => ({ shape, apply: (x) => tf.gather(x, tf.zeros([x.shape[0], 6], "int32"), 1, 2) })',
    ),
    WITH_LAYER,
    1,
    /cannot be compiled[\s\S]*parts\.ts:3/,
  ],
  [
    'an option that changes each time it is read',
    plugin(
      "export const own = defineLayer({ type: 'own', options: { n: z.int().default(1).transform((n) => 2 * n) }, create() {} });",
    ),
    WITH_LAYER,
    2,
    /pipeline\.yaml:\d+:\d+: .*must stay the same/,
  ],
  [
    'an option that is no plain data',
    node('options: { at: z.int().default(1).transform((n) => new Date(n)) }, run() {}'),
    WITH_NODE,
    2,
    /pipeline\.yaml:\d+:\d+: .*must be plain data/,
  ],
  ['random numbers without a seed', node('run: ({ random }) => random()'), WITH_NODE, 1, /seeded: true/],
])('%s is told plainly, with its place', async (_, text, nodes, status, message) => {
  const project = createProject({
    ...clusters(),
    'parts.ts': text,
    'pipeline.yaml': { plugins: './parts.ts', nodes },
  });
  const result = await project.pipe('run', 'pipeline.yaml');
  expect([result.status, result.stderr]).toEqual([status, expect.stringMatching(message)]);
  expect(result.stderr).not.toContain('/dist/');
});

test('the order of a map, which is in no key, cannot reach a plugin', async () => {
  const run = 'run: ({ options }) => ({ metrics: { first: Object.values(options.sizes)[0] } })';
  const project = createProject({
    'parts.ts': node(`options: { sizes: z.record(z.string(), z.int()) }, reports: { first: null }, ${run}`),
    'pipeline.yaml': { plugins: 'parts.ts', nodes: { mine: { type: 'own', sizes: { b: 2, a: 1 } } } },
  });
  expect((await project.run()).step('mine').metrics).toEqual({ first: 1 });
});

test("a plugin's loss with the default's name is the default, in training as in validation", async () => {
  const loss =
    "create: () => ({ takes: ['classes'], sum: (x) => tf.add(tf.mul(tf.sum(x), 0), 7 * x.shape[0]) })";
  const train = { type: 'trainEpoch', model: 'net', data: 'data', epochs: 1, batchSize: 8 };
  const net = { ...WITH_LAYER.net, arch: 'mlp' };
  const nodes = { ...WITH_LAYER, net, train, valid: { ...WITH_LAYER.valid, model: 'train' } };
  const project = createProject({
    ...clusters(),
    'parts.ts': plugin(`export const own = defineLoss({ type: 'crossEntropy', ${loss} });`),
    'pipeline.yaml': { plugins: 'parts.ts', nodes },
  });
  const report = await project.run();
  expect(['train@1', 'valid@1'].map((id) => report.step(id).metrics.loss)).toEqual([7, 7]);
});

test('two plugins cannot share a name', async () => {
  const text = node('run() {}');
  const project = createProject({
    'a.ts': text,
    'b.ts': text,
    'pipeline.yaml': { plugins: ['a.ts', 'b.ts'], nodes: WITH_NODE },
  });
  expect((await project.pipe('status', 'pipeline.yaml')).stderr).toContain(
    'defined in a.ts, and again in b.ts',
  );
});
