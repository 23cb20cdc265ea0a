import { expect, test } from 'vitest';
import { png } from '../../dist/index.js';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import { REVERSAL_DATA, reversals } from '../support/in-process.ts';
import { createProject } from '../support/project.ts';
import { contentIn } from '../support/report.ts';
import { BASE, projectOf, slices, training, validate } from './support.ts';

const idsOf = (report, name) => report.steps.map(({ id }) => id).filter((id) => id.startsWith(`${name}@`));

test('a node with everyEpoch has the steps and the scores that validate has, and checkpoint chooses by it', async () => {
  const on = { model: 'train', data: 'data', every: 2, untrained: true, useEma: true };
  const project = projectOf(
    {
      ...BASE,
      train: training('net', 'data', { epochs: 5, ema: { decay: 0.9 }, optimizer: { type: 'sgd', lr: 0.2 } }),
      valid: { type: 'validate', ...on },
      own: { type: 'errors', ...on },
      best: { type: 'checkpoint', model: 'train', metric: 'own.rate' },
    },
    clusters(),
    { claims: [{ check: 'own@5.rate < own@0.rate' }] },
  );
  const report = await project.run();
  const epochs = [0, 2, 4, 5];
  expect(idsOf(report, 'own')).toEqual(epochs.map((epoch) => `own@${epoch}`));
  const rates = epochs.map((epoch) => report.step(`own@${epoch}`).metrics.rate);
  for (const [at, epoch] of epochs.entries())
    expect(rates[at]).toBeCloseTo(1 - report.step(`valid@${epoch}`).metrics.accuracy, 6);
  const best = epochs[rates.indexOf(Math.min(...rates.slice(1)), 1)];
  expect(report.step('best').outputs.weights.digest).toBe(report.step(`train@${best}`).outputs.ema.digest);

  const denser = await project.run('--set', 'own.every=1');
  expect(denser.ran.filter((id) => id !== 'best').sort()).toEqual(['own@1', 'own@3']);
  expect((await project.pipe('report', 'pipeline.yaml', '-o', 'report.html')).status).toBe(0);
  expect(contentIn(project.read('report.html')).training[0].charts).toContain('own.rate');
});

test('its metric stops training early, in the direction that it reports', async () => {
  const earlyStopping = { metric: 'own.size', patience: 2, minDelta: 100 };
  const report = await projectOf({
    ...BASE,
    train: training('net', 'data', { epochs: 9, earlyStopping }),
    own: { type: 'errors', model: 'train', data: 'data' },
    once: { type: 'errors', model: 'train@1', data: 'data' },
  }).run();
  expect(idsOf(report, 'train')).toEqual(['train@1', 'train@2', 'train@3']);
  expect(report.step('once').key).toBe(report.step('own@1').key);
});

test('data that a node makes up is trained on, and follows the seed', async () => {
  const project = projectOf({
    ...BASE,
    data: { type: 'points' },
    train: training('net', 'data', { epochs: 8, optimizer: { type: 'adam', lr: 0.05 } }),
    valid: validate('train@8', 'data'),
  });
  const report = await project.run();
  expect(report.step('data').metrics).toMatchObject({ 'train.count': 64, 'valid.count': 32 });
  expect(report.step('valid').metrics.accuracy).toBeGreaterThan(0.8);
  expect((await project.run()).ran).toEqual([]);
  const reseeded = await project.run('data', '--set', 'data.seed=2');
  expect(reseeded.step('data').metrics.first).not.toBe(report.step('data').metrics.first);
});

test('samples that are passed on unchanged are stored with the same bytes, whatever their kind', async () => {
  const picture = (level) =>
    png({ shape: [4, 6, 3], dtype: 'uint8', values: new Uint8Array(72).fill(level) });
  const rows = Array.from({ length: 24 }, (_, at) => `${(at * 7) % 11},${'ab'[at % 2]},${at / 8 + 0.1}`);
  const sources = {
    arrays: { ...CLUSTER_DATA, holdout: undefined },
    texts: { ...REVERSAL_DATA, holdout: undefined },
    table: { type: 'loadData', format: 'csv', target: 'y', splits: { train: 'rows.csv' } },
    pictures: { type: 'loadData', format: 'images', splits: { train: 'pictures' } },
  };
  const copies = Object.keys(sources).map((name) => [
    `${name}Copy`,
    slices(name, { train: ['train', 0, 99] }),
  ]);
  const report = await projectOf(
    { ...sources, ...Object.fromEntries(copies) },
    {
      ...clusters(),
      ...reversals(),
      'rows.csv': ['size,kind,y', ...rows].join('\n'),
      ...Object.fromEntries([1, 2, 3, 4].map((at) => [`pictures/${'ab'[at % 2]}/${at}.png`, picture(at)])),
    },
  ).run();
  for (const name of Object.keys(sources))
    expect(report.step(`${name}Copy`).outputs.train.digest, name).toBe(
      report.step(name).outputs.train.digest,
    );
});

const STUDENT = {
  ...BASE,
  data: { ...CLUSTER_DATA, holdout: { valid: 12, extra: 18 } },
  train: training('net', 'data', { epochs: 3, optimizer: { type: 'adam', lr: 0.05 } }),
  labels: { type: 'pseudoLabels', model: 'train', data: 'data', split: 'extra' },
  fresh: { ...BASE.net, data: 'labels' },
  student: training('fresh', 'labels'),
  agrees: { ...validate('train@3', 'labels'), split: 'train' },
  valid: validate('student', 'data'),
};

test('a student learns from the labels that a trained model gave, unless they are of the scored samples', async () => {
  const project = projectOf(STUDENT);
  expect((await project.pipe('status', 'pipeline.yaml')).stderr).toBe('');
  const report = await project.run();
  expect(report.step('labels').metrics).toEqual({ 'train.count': 18 });
  expect(report.step('agrees').metrics.accuracy).toBe(1);
  expect(report.step('student@1').metrics.updates).toBe(3);
  expect(report.ran).toContain('valid@1');
  expect((await project.run()).ran).toEqual([]);
  const leaking = await project.pipe('run', 'pipeline.yaml', '--set', 'labels.split=valid');
  expect([leaking.status, leaking.stderr]).toEqual([
    1,
    expect.stringContaining("12 samples of data's valid"),
  ]);
});

const sample = "{ inputs: [floats([1], [1])], target: 'a' }";
const giving = (splits) => `givesData: true, run: () => ({ splits: ${splits} })`;

test.each([
  ['everyEpoch: true, run() {}', /needs the option `model: link.model`/],
  ['everyEpoch: true, options: { model: link.model, every: z.int() }, run() {}', /gets the option `every`/],
  ['everyEpoch: true, givesData: true, run() {}', /cannot have both/],
  ['everyEpochs: true, run() {}', /Did you mean "everyEpoch"/],
  ["runsIn: 'engine', run() {}", /cannot have `runsIn`/],
])('the mistake in {%s} is told plainly', async (fields, message) => {
  const project = createProject({
    'own.ts': `import { defineNode, floats, link, z } from 'pipe-ml';\nexport const own = defineNode({ type: 'own', ${fields} });`,
    'pipeline.yaml': { plugins: 'own.ts', nodes: { mine: { type: 'own' } } },
  });
  const { status, stderr } = await project.pipe('run', 'pipeline.yaml');
  expect([status > 0, stderr]).toEqual([true, expect.stringMatching(message)]);
  expect(stderr).not.toContain('/dist/');
});

test('training cannot be steered by scores on data that is made from its own result', async () => {
  const { status, stderr } = await projectOf({
    ...STUDENT,
    train: training('net', 'data', { epochs: 3, earlyStopping: { metric: 'own.rate', patience: 1 } }),
    own: { type: 'errors', model: 'train', data: 'labels', split: 'train' },
  }).pipe('run', 'pipeline.yaml');
  expect([status, stderr]).toEqual([2, expect.stringContaining('cycle')]);
});

test('what is wrong with the data that a node gives is told plainly', async () => {
  const cases = [
    [`run: () => ({ splits: { train: [${sample}] } })`, /Give it `givesData: true`/],
    [giving('undefined'), /gave no splits/],
    [giving('{ train: [] }'), /train has no samples/],
    [giving('{ *train() {} }'), /call a generator/],
    [giving('{ train: [{ inputs: [1, 2] }] }'), /sample 1 of train without a list of arrays/],
    [
      giving(`{ train: [${sample}, { inputs: [floats([1], [NaN])], target: 'b' }] }`),
      /sample 2 of train holds NaN/,
    ],
  ];
  const types = cases.map(([fields], at) => `defineNode({ type: 'own${at}', ${fields} })`);
  const project = createProject({
    'own.ts': `import { defineNode, floats } from 'pipe-ml';\nexport default [${types.join(',\n')}];`,
    'pipeline.yaml': {
      plugins: 'own.ts',
      nodes: Object.fromEntries(cases.map((_, at) => [`n${at}`, { type: `own${at}` }])),
    },
  });
  const report = await project.json('run', 'pipeline.yaml', '--keep-going', '-j', '1');
  for (const [at, [, message]] of cases.entries()) expect.soft(report.step(`n${at}`).error).toMatch(message);
});
