// Two loadData nodes that read one source, and a model that is trained on one and scored on the other.
import { expect, test } from 'vitest';
import '../../src/api/bundled-plugins.ts';
import { range } from '../../src/common/collections.ts';
import { CLUSTER_DATA, clusters, npy } from '../support/data.ts';
import { attempt, run, training } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const FILES = CLUSTER_DATA.splits.train;
const RESEEDED = { ...CLUSTER_DATA, splitSeed: 2 };
const OTHER_CLASSES = npy(
  Int32Array.from(range(48), (row) => row >> 4),
  [48],
);
const score = (model, more) => ({ type: 'validate', model, data: 'other', ...more });
const stage = (model, data) => ({ type: 'trainEpoch', model, data, epochs: 1, batchSize: 14 });
const projectOf = (nodes) =>
  createProject({ ...clusters(), 'z.npy': OTHER_CLASSES, 'pipeline.yaml': training(nodes) });

/** The error, which must come before anything is trained. */
async function refusal(project) {
  const started = [];
  const on = ({ step }) => step && started.push(step.node.type.type);
  const message = await attempt(project, { on }).then(
    () => 'It was accepted.',
    (error) => error.message,
  );
  return started.includes('trainEpoch') ? 'It was trained.' : message;
}

test.each([
  [
    'another seed',
    { other: RESEEDED },
    /\d+ of the 12 samples of other's valid are in data's train, on which train trains/,
  ],
  [
    'other targets',
    { data: { splits: { train: { ...FILES, targets: 'z.npy' } } }, other: CLUSTER_DATA },
    'their targets differ',
  ],
  ['a larger holdout', { other: { ...CLUSTER_DATA, holdout: { valid: 0.5 } } }, '12 of the 24 samples'],
  [
    'the whole source',
    { other: { ...CLUSTER_DATA, holdout: undefined, splits: { valid: FILES } } },
    'nothing keeps the 48 samples',
  ],
  [
    'training on all of it',
    { data: { holdout: undefined }, valid: { data: 'other' }, other: CLUSTER_DATA },
    'nothing keeps the 12 samples',
  ],
  [
    'a probe',
    { other: RESEEDED, score: score('train', { type: 'downstreamEval', evaluators: 'knn' }) },
    "in data's train",
  ],
])('%s is refused', async (_, nodes, message) => {
  expect(await refusal(projectOf({ score: score('train'), ...nodes }))).toMatch(message);
});

test.each([
  ['a later stage', { last: stage('train', 'other') }],
  ['a checkpoint', { last: { type: 'checkpoint', model: 'train', metric: 'valid.loss' } }],
  ['a new head', { last: { type: 'buildModel', from: 'train', reset: 'head.*' } }],
  ['a quantized model', { last: { type: 'quantize', model: 'train' } }],
  ['a merge', { own: stage('net', 'other'), last: { type: 'mergeModels', models: ['own', 'train'] } }],
  [
    'a select',
    { train: { matrix: { seed: [1, 2] } }, last: { type: 'select', model: 'train', metric: 'valid.loss' } },
  ],
])('the leak is found through %s', async (_, nodes) => {
  const project = projectOf({ other: RESEEDED, ...nodes, score: score('last') });
  expect(await refusal(project)).toMatch(/in data's train, on which train\S* trains/);
});

test('the leak is found through a file of weights', async () => {
  const project = projectOf({
    other: RESEEDED,
    ship: { type: 'export', model: 'train', to: 'out' },
    last: { type: 'buildModel', weights: 'out/model.safetensors' },
    score: score('last'),
  });
  expect((await attempt(project)).errors).toContain("in data's train, on which train trains");
});

test('what is sound, or is meant, runs', async () => {
  const whole = { ...CLUSTER_DATA, holdout: undefined };
  await run(
    projectOf({
      train: { epochs: 1 },
      other: RESEEDED,
      onPurpose: score('train', { split: 'train' }),
      untrained: score('net'),
      fewer: { ...CLUSTER_DATA, classes: [0, 2], perClass: 2 },
      sameHoldout: score('train', { data: 'fewer' }),
      smaller: { ...CLUSTER_DATA, holdout: { valid: 6 } },
      withinHoldout: score('train', { data: 'smaller' }),
      thaw: { type: 'freeze', model: 'train', preset: 'frozenTrunk' },
      frozen: { ...stage('net', 'other'), freeze: 'thaw' },
      onlyRules: score('frozen'),
      first: { ...whole, classes: [0] },
      rest: { ...RESEEDED, classes: [1, 2] },
      narrow: stage('net', 'first'),
      otherClasses: score('narrow', { data: 'rest' }),
    }),
  );
});

test('running text that is cut in two ways is kept apart only by its groups', async () => {
  const files = Object.fromEntries(
    range(8).map((n) => [
      `texts/${n}.txt`,
      range(16)
        .map((at) => 100 + 16 * n + at)
        .join(''),
    ]),
  );
  function project(more) {
    const cut = (length) => ({
      type: 'loadData',
      format: { type: 'text', length },
      splits: { train: 'texts' },
      holdout: { valid: 0.25 },
      ...more,
    });
    const arch = { type: 'transformer', layers: 1, width: 8, heads: 1 };
    const nodes = {
      data: cut(8),
      other: cut(12),
      net: { type: 'buildModel', data: 'data', arch },
      train: stage('net', 'data'),
      score: score('train'),
    };
    return createProject({ ...files, 'pipeline.yaml': { nodes } });
  }
  expect(await refusal(project())).toContain(
    "nothing keeps the 8 samples of other's valid out of data's train",
  );
  await run(project({ groupBy: '.+' }));
});

test('rows that lack one target are not scored on another', async () => {
  const rows = range(24).map(
    (at) => `${at % 2 ? '' : 'ab'[at % 4 ? 1 : 0]},${'ab'[at % 3 ? 1 : 0]},${at * at}`,
  );
  const table = (target) => ({
    type: 'loadData',
    format: { type: 'csv', features: 'x' },
    splits: { train: 'table.csv' },
    holdout: { valid: 4 },
    target,
  });
  const scoredOn = (target) => {
    const nodes = {
      data: table('first'),
      other: table(target),
      net: { type: 'buildModel', data: 'other', arch: { type: 'mlp', hidden: [2] } },
      train: {
        ...stage('net', 'data'),
        split: 'trainUnlabelled',
        models: { teacher: 'net' },
        objective: { type: 'distillation', weight: 1 },
      },
      score: score('train'),
    };
    return createProject({
      'table.csv': ['first,second,x', ...rows].join('\n'),
      'pipeline.yaml': { nodes },
    });
  };
  expect(await refusal(scoredOn('second'))).toContain('Give both the same `target`');
  expect(await refusal(scoredOn('first'))).toBe('It was trained.');
});
