import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import { REVERSAL_DATA, reversals, TINY_TRANSFORMER } from '../support/in-process.ts';
import { createProject, ROOT, reportOf } from '../support/project.ts';
import { DEFAULT_RUNTIME, RUNTIMES } from '../support/runtimes.ts';

const env = { NODE_OPTIONS: `--require ${JSON.stringify(join(ROOT, 'test/support/stop-after-update.cjs'))}` };

/** Runs the pipeline whole, and then in a second store with a new process for each update. */
async function expectSameWhenStoppedAtEveryUpdate(runtime, files, nodes) {
  const on = ['--runtime', runtime];
  const project = createProject({ ...files, 'pipeline.yaml': { nodes } });
  const whole = await project.run(...on, '--store', 'whole');
  const epochs = whole.steps.filter(({ node }) => node === 'train');
  const ends = epochs.map(({ metrics }) => metrics.updates);

  for (let update = 1; update <= ends.at(-1); update++) {
    const stopped = reportOf(await project.start(['run', 'pipeline.yaml', '--json', ...on], { env }).done);
    const step = stopped.step(`train@${ends.findIndex((end) => update <= end) + 1}`);
    if (ends.includes(update))
      expect(step, stopped.stderr).toMatchObject({ status: 'ran', resumedAt: update - 1 });
    else expect(step.reason, stopped.stderr).toContain(`saved at update ${update}`);
  }
  expect((await project.run(...on)).results).toEqual(whole.results);
  return epochs;
}

const COMPILED = RUNTIMES.filter((runtime) => runtime !== 'reference');

test.each(COMPILED)(
  'on %s, with everything on, a new process after every update gives the same bytes',
  async (runtime) => {
    const layers = [
      { type: 'conv2d', filters: 3, kernel: 3 },
      'batchNorm',
      'relu',
      'flatten',
      { type: 'dropout', rate: 0.3 },
      'dense',
    ];
    const epochs = await expectSameWhenStoppedAtEveryUpdate(
      runtime,
      clusters({ count: 36, shape: [4, 4, 1] }),
      {
        data: CLUSTER_DATA,
        net: { type: 'buildModel', data: 'data', arch: { type: 'sequential', layers } },
        thaw: {
          type: 'freeze',
          model: 'net',
          rules: [{ freeze: 'conv2d1.*' }, { unfreeze: 'conv2d1.*', fromEpoch: 2 }],
        },
        train: {
          type: 'trainEpoch',
          model: 'net',
          data: 'data',
          freeze: 'thaw',
          epochs: 9,
          // 27 samples make a short last batch, in a short last group.
          batchSize: 6,
          accumulate: 2,
          augment: [{ type: 'crop', padding: 1 }, 'flip', { type: 'mixup', probability: 0.5 }],
          optimizer: { type: 'adamw', lr: 0.01 },
          clipNorm: 1,
          ema: { decay: 0.8, every: 2 },
          preciseBatchNorm: 2,
          // No epoch improves by this much, so that the rate drops and the stage ends early.
          schedule: { type: 'plateau', metric: 'valid.loss', threshold: 0.9, factor: 0.5, warmupUpdates: 2 },
          earlyStopping: { metric: 'valid.loss', patience: 3, minDelta: 9 },
          logEvery: 1,
        },
        valid: { type: 'validate', model: 'train', data: 'data', useEma: true },
        best: { type: 'checkpoint', model: 'train', metric: 'valid.loss' },
      },
    );
    expect(epochs.map(({ metrics }) => [metrics.updates, metrics.lr])).toEqual([
      [3, 0.01],
      [6, 0.01],
      [9, 0.005],
      [12, 0.0025],
    ]);
  },
);

test('so does a mix of text and images in one continuing stream', async () => {
  await expectSameWhenStoppedAtEveryUpdate(
    DEFAULT_RUNTIME,
    { ...clusters({ count: 12, shape: [4, 4, 1] }), ...reversals(8) },
    {
      text: REVERSAL_DATA,
      pictures: CLUSTER_DATA,
      net: { type: 'buildModel', data: ['text', 'pictures'], arch: { ...TINY_TRANSFORMER, dropout: 0.1 } },
      train: {
        type: 'trainEpoch',
        model: 'net',
        data: [
          { data: 'text', maxTokens: 18 },
          { data: 'pictures', batchSize: 9 },
        ],
        epochs: 2,
        updatesPerEpoch: 3,
        curriculum: 1,
        quantNoise: { rate: 0.5, weights: 'head.*' },
        logEvery: 1,
      },
    },
  );
});
