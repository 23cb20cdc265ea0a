// Ranks in processes of their own against one process, with a stand-in for MPI. test/cluster has the real ones.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CLUSTER_DATA, clusters, readWeights } from '../support/data.ts';
import { createProject, ROOT, reportOf } from '../support/project.ts';

const CONVNET = {
  type: 'sequential',
  layers: [{ type: 'conv2d', filters: 3, kernel: 3 }, 'batchNorm', 'relu', 'flatten', 'dense'],
};

/** There are 36 samples, and three ranks. */
const CASES = {
  // Shares of 3, 2 and 2, and then a last batch of one sample, which leaves two ranks with none.
  uneven: { batchSize: 7, preciseBatchNorm: 6, epochs: 2 },
  accumulated: { batchSize: 17, accumulate: 3 },
  mixed: { batchSize: 14, augment: ['crop', 'mixup'], clipNorm: 0.1, ema: 0.5 },
  contrastive: { batchSize: 14, loss: { type: 'infoNce', temperature: 1 }, views: 2, augment: 'crop' },
  ranked: { batchSize: 7, dropWorst: 0.3 },
  weighted: {
    batchSize: 7,
    accumulate: 2,
    balanceClasses: true,
    loss: { type: 'focal', classWeights: { 0: 5, 1: 0.1 } },
  },
};

test('three ranks train a model with batchNorm as one process does', async () => {
  // Plain SGD, since Adam would hide a gradient that is wrong by a constant factor.
  const train = { model: 'net', data: 'data', epochs: 1, optimizer: { type: 'sgd', lr: 0.1 } };
  const nodes = {
    data: CLUSTER_DATA,
    net: { type: 'buildModel', data: 'data', arch: CONVNET },
    train: { type: 'trainEpoch', ...train, matrix: { case: CASES, replicas: [1, 3] } },
  };
  const project = createProject({
    ...clusters({ shape: [4, 4, 1] }),
    'mpi.cjs': readFileSync(join(ROOT, 'test/support/stand-in-mpi.cjs')),
    'pipeline.yaml': { nodes },
  });
  const words = ['run', 'pipeline.yaml', '-j', '1', '--json'];
  const report = reportOf(await project.start(words, { env: { PIPE_MPIEXEC: 'node mpi.cjs' } }).done);
  expect(report.status, report.stderr).toBe(0);
  // The ranks of one launch do every epoch.
  expect(project.read('launches.txt')).toBe('3\n');

  const shared = report.ran.filter((id) => id.includes('replicas=3'));
  expect(shared).toHaveLength(7);
  for (const id of shared) {
    const [together, alone] = [report.step(id), report.step(id.replace('replicas=3', 'replicas=1'))];
    for (const [name, value] of Object.entries(alone.metrics))
      expect(together.metrics[name], `${name} of ${id}`).toBeCloseTo(value, 4);
    for (const output of ['weights', 'ema'].filter((name) => name in alone.outputs)) {
      const found = readWeights(together.outputs[output].path);
      for (const [name, values] of Object.entries(readWeights(alone.outputs[output].path)))
        expect(found[name], `${name} of ${id}`).toEqual(values.map((value) => expect.closeTo(value, 4)));
    }
  }
});
