// Every option of trainEpoch changes both the key and the result, or is refused before anything is trained.
import { afterAll, describe, expect, test } from 'vitest';
import '../../src/api/bundled-plugins.ts';
import { trainOptions } from '../../src/nodes/train-epoch/options.ts';
import { CLUSTER_DATA, clusters, npy, seeded } from '../support/data.ts';
import {
  basics,
  inProcessProject,
  REVERSAL_DATA,
  reversals,
  TINY_TRANSFORMER,
} from '../support/in-process.ts';

const files = {
  ...clusters({ count: 32, shape: [4, 4, 1] }),
  ...reversals(24),
  'pixels.npy': npy(
    Uint8Array.from(
      { length: 32 * 48 },
      (
        (random) => () =>
          256 * random()
      )(seeded(2)),
    ),
    [32, 4, 4, 3],
  ),
};
const project = inProcessProject(files, { keep: true });
afterAll(project.remove);

const mlp = { type: 'mlp', hidden: [8], norm: 'batchNorm', dropout: 0.1 };
const others = {
  text: REVERSAL_DATA,
  writer: { type: 'buildModel', data: 'text', arch: { ...TINY_TRANSFORMER, width: 2, heads: 1 } },
  pictures: { ...CLUSTER_DATA, splits: { train: { inputs: 'pixels.npy', targets: 'y.npy' } } },
  viewer: { type: 'buildModel', data: 'pictures', arch: mlp },
  forked: { type: 'buildModel', arch: mlp, heads: { one: 'data', two: 'data' } },
  earlier: { type: 'trainEpoch', model: 'net', data: 'data', epochs: 1, batchSize: 12 },
  frozen: { type: 'freeze', model: 'net', preset: 'frozenTrunk' },
  scaled: { type: 'freeze', model: 'net', rules: [{ unfreeze: 'fc1.*', lrScale: 0.5 }] },
  live: { type: 'freeze', model: 'net', preset: 'frozenTrunk', liveStatistics: true },
  valid: { type: 'validate', model: 'train', data: 'data' },
};

/** The pipeline with only those of `others` that the options name. */
function pipelineFor(train) {
  const words = JSON.stringify(train).match(/\w+/g) ?? [];
  const needed = [...words, ...words.flatMap((word) => others[word]?.data ?? [])].filter(
    (word) => word in others,
  );
  return basics({
    net: { arch: mlp },
    train,
    ...Object.fromEntries(needed.map((name) => [name, others[name]])),
  });
}

const TEXT = { model: 'writer', data: 'text', batchSize: 9 };
const BY_TOKENS = { ...TEXT, batchSize: undefined, maxTokens: 60 };
const PICTURES = { model: 'viewer', data: 'pictures' };
const mix = (first, second) => ({
  data: [
    { data: 'data', ...first },
    { data: 'data', split: 'valid', ...second },
  ],
});
const decaying = { type: 'adamw', weightDecay: 0.5 };
const stopping = (rule) => ({
  epochs: 3,
  earlyStopping: { metric: 'valid.loss', patience: 1, mode: 'max', ...rule },
});
const FAST = { optimizer: { type: 'adam', lr: 0.02 } };

/** Pairs of a starting point and a change to it. */
const CHANGES = [
  [{}, { seed: 2 }],
  [{}, { model: 'earlier' }],
  [{}, { split: 'valid' }],
  [{ model: 'forked', head: 'one' }, { head: 'two' }],
  [{}, { loss: { type: 'crossEntropy', labelSmoothing: 0.1 } }],
  [{}, { loss: 'binaryCrossEntropy' }],
  [{}, { objective: 'distillation', models: { teacher: 'earlier' } }],
  [{ objective: 'distillation', models: { teacher: 'earlier' } }, { models: { teacher: 'net' } }],
  [{}, { batchSize: 12 }],
  [BY_TOKENS, { maxTokens: 30 }],
  [BY_TOKENS, { batchMultiple: 1 }],
  [BY_TOKENS, { curriculum: 1 }],
  [TEXT, { curriculum: 1 }],
  [TEXT, { normalize: 'samples' }],
  [{}, { shuffle: false }],
  [{}, { shards: 2 }],
  [{ batchSize: 7 }, { dropLast: true }],
  [{}, { sameClass: true }],
  [{}, { balanceClasses: true }],
  [{}, { loss: { type: 'crossEntropy', classWeights: { 0: 3 } } }],
  [{}, { overfitBatches: 1 }],
  [{}, { epochs: 2 }],
  [{}, { maxUpdates: 2 }],
  [{}, { updatesPerEpoch: 4 }],
  [{ epochs: 3, schedule: { type: 'step', everyEpochs: 1 } }, { minLr: 5e-5 }],
  [{ ...FAST, epochs: 3 }, stopping()],
  [{ ...FAST, ...stopping() }, stopping({ patience: 2 })],
  [{ ...FAST, ...stopping() }, stopping({ mode: 'min' })],
  [{ ...FAST, ...stopping({ mode: 'min' }) }, stopping({ mode: 'min', minDelta: 9 })],
  [{}, { optimizer: 'sgd' }],
  [{}, FAST],
  [{ optimizer: decaying }, { optimizer: { ...decaying, noDecay: 'fc1.*' } }],
  [{}, { schedule: 'cosine' }],
  [{}, { freeze: 'frozen' }],
  [{}, { freeze: 'scaled' }],
  [{ freeze: 'frozen' }, { freeze: 'live' }],
  [{}, { accumulate: 2 }],
  [{ epochs: 2, accumulate: 2 }, { accumulate: [2, 1] }],
  [{}, { clipNorm: 0.01 }],
  [{}, { rDrop: 1 }],
  [{ rDrop: 1 }, { rDrop: 2 }],
  [{}, { dropWorst: 0.3 }],
  [{ dropWorst: 0.3 }, { dropWorst: { ratio: 0.3, afterUpdate: 1 } }],
  [{ ema: 0.9 }, { ema: 0.8 }],
  [{ ema: 0.9 }, { ema: { decay: 0.9, startUpdate: 2 } }],
  [{ ema: 0.9 }, { ema: { decay: 0.9, every: 2 } }],
  [{}, { preciseBatchNorm: 2 }],
  [{ preciseBatchNorm: 2 }, { preciseBatchNorm: 5 }],
  [{}, { quantNoise: { rate: 0.5 } }],
  [{ quantNoise: { rate: 0.5 } }, { quantNoise: { rate: 0.5, weights: 'head.*' } }],
  [{ quantNoise: { rate: 0.5 } }, { quantNoise: { rate: 0.5, method: 'product' } }],
  [{ model: 'earlier' }, { carryOver: true }],
  ...[
    'crop',
    'resizedCrop',
    'flip',
    { type: 'affine', degrees: 9 },
    { type: 'colour', grey: 1 },
    'mixup',
    'cutmix',
  ].map((augment) => [PICTURES, { augment }]),
  [{ augment: 'flip' }, { views: 2 }],
  [{}, mix()],
  [mix(), mix({ weight: 1 }, { weight: 1 })],
  [mix(), mix({}, { batchSize: 4 })],
  [mix(), mix({}, { augment: 'mixup' })],
  [mix(), mix({}, { loss: 'binaryCrossEntropy' })],
];

async function outcomeOf(train) {
  const { steps, ran } = await project.run(pipelineFor(train));
  const { weights, ema } = steps.findLast(({ node }) => node === 'train').outputs;
  return { digests: [weights.digest, ema?.digest], ran };
}

// Both runs use one store, so an option that is missing from the key gives the first run's bytes.
test.each(CHANGES)('from %j, %j gives other weights', async (start, change) => {
  const before = await outcomeOf(start);
  expect((await outcomeOf({ ...start, ...change })).digests).not.toEqual(before.digests);
});

// Frames, precision, replicas and halving need videos, TensorFlow, MPI and a sweep, and are tested with those. The others change no result.
test('those changes cover every option but frames, precision, gradientCheckpointing, halving, replicas and logEvery', () => {
  const tried = new Set(CHANGES.flatMap(([, change]) => Object.keys(change)));
  expect(
    Object.keys(trainOptions.shape)
      .filter((option) => !tried.has(option))
      .sort(),
  ).toEqual(['frames', 'gradientCheckpointing', 'halving', 'logEvery', 'precision', 'replicas']);
});

test.each([
  [{}, { logEvery: 1 }],
  [{}, { replicas: 1, resources: { cpus: 64, gpus: 2, memory: '1.5T', time: '1-12:00:00', partition: 'a' } }],
  [
    {},
    {
      shuffle: true,
      accumulate: [1, 1],
      views: 1,
      clipNorm: 0,
      normalize: 'samples',
      loss: 'crossEntropy',
      split: 'train',
    },
  ],
  [
    {},
    {
      optimizer: { type: 'adam', lr: 1e-3, betas: [0.9, 0.999] },
      schedule: { type: 'constant', warmupUpdates: 0 },
    },
  ],
  [{}, { maxUpdates: 99 }],
  [{}, { dropWorst: { ratio: 0.5, afterUpdate: 99 } }],
  [{ ...TEXT, curriculum: 1 }, { curriculum: 5 }],
  [{ epochs: 2, schedule: { type: 'cosine', totalUpdates: 9 } }, { epochs: 1 }],
])('from %j, %j trains nothing again', async (start, change) => {
  await outcomeOf(start);
  expect((await outcomeOf({ ...start, ...change })).ran).toEqual([]);
});

describe('an option that would do nothing, or does not fit', () => {
  test.each([
    [{ epochs: undefined }, 'Say how long'],
    [{ batchSize: undefined }, 'Say how large'],
    [{ maxTokens: 9 }, 'is not text'],
    [{ ...TEXT, maxTokens: 3 }, 'Raise maxTokens'],
    [{ batchMultiple: 2 }, 'goes with `maxTokens`'],
    [{ curriculum: 1 }, 'have one size'],
    [{ ...BY_TOKENS, curriculum: 1, shuffle: false }, 'come first anyway'],
    [{ normalize: 'tokens' }, 'Only text'],
    [{ shards: 4 }, 'would be empty'],
    [{ shards: 2, updatesPerEpoch: 2 }, 'Remove `shards`'],
    [{ minLr: 1e-5 }, 'it is constant'],
    [{ replicas: 99 }, 'more than a batch has samples'],
    [{ resources: { time: 30 } }, 'such as 30m'],
    [{ resources: { memory: 'lots' } }, 'such as 500M'],
    [{ resources: { cpu: 2 } }, 'Did you mean "cpus"'],
    [{ head: 'one' }, 'has no `heads`'],
    [{ model: 'forked' }, 'Say which with `head`'],
    [{ data: { data: 'data', weight: 2 } }, 'there is only one'],
    [mix({ weight: 2 }), 'to every data set'],
    [mix({ batchSize: 2 }, { batchSize: 4 }), 'each entry of `data` has its own'],
    [{ views: 2 }, 'all views of a sample are the same'],
    [{ loss: 'infoNce' }, 'Add `views: 2`'],
    [{ loss: 'mse' }, 'These can: crossEntropy'],
    [{ loss: { type: 'crossEntropy', smoothOver: 'others' } }, 'needs a `labelSmoothing`'],
    [{ loss: 'binaryCrossEntropy', rDrop: 1 }, 'goes with crossEntropy'],
    [{ augment: 'affine' }, 'changes nothing'],
    [{ augment: 'colour' }, 'changes nothing'],
    [{ ...TEXT, augment: 'flip' }, 'needs images'],
    [{ ...TEXT, preciseBatchNorm: 2 }, 'has no batchNorm'],
    [{ optimizer: { type: 'adam', noDecay: '*.bias' } }, 'which is 0'],
    [{ optimizer: { ...decaying, noDecay: 'bias' } }, 'matches no weight'],
    [{ optimizer: { type: 'sgd', nesterov: true } }, 'needs a `momentum`'],
    [{ carryOver: true }, 'Only a trainEpoch node'],
    [{ model: 'earlier', carryOver: true, optimizer: 'sgd' }, 'does not fit this optimizer'],
    [{ earlyStopping: { metric: 'valid.bleu', patience: 1 } }, 'bleu'],
  ])('is refused with its place: %j', async (train, message) => {
    const refusal = await project.refusal(pipelineFor(train));
    expect(refusal).toContain(message);
    expect(refusal).toMatch(/pipeline\.yaml:\d+:\d+: /);
  });

  test('stops the step, for a precision that the runtime lacks, even if float32 is cached', async () => {
    await outcomeOf({ precision: 'float32' });
    const report = await project.attempt(pipelineFor({ precision: 'bfloat16' }));
    expect(report.step('train@1').error).toContain('cannot compute in bfloat16');
  });

  test('stops the first update, for R-Drop without dropout', async () => {
    const report = await project.attempt(pipelineFor({ ...TEXT, rDrop: 1 }));
    expect(report.step('train@1').error).toContain('the model has none');
  });
});
