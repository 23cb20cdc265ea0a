import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { unique } from '../../src/common/collections.ts';
import { checkpointing, expectSameBytes } from '../support/checkpointing.ts';
import { clusters } from '../support/data.ts';
import {
  basics,
  inProcessProject,
  REVERSAL_DATA,
  reversals,
  TINY_TRANSFORMER,
} from '../support/in-process.ts';
import { createProject, ROOT, reportOf } from '../support/project.ts';
import { DEFAULT_RUNTIME } from '../support/runtimes.ts';

const transformer = { ...TINY_TRANSFORMER, dropout: 0.1, attentionDropout: 0.1 };

test('an encoder and decoder train to the same bytes, with accumulation, clipping, R-Drop and an average', () =>
  expectSameBytes(
    inProcessProject(reversals()),
    basics({
      data: REVERSAL_DATA,
      net: { arch: { ...transformer, norm: 'post', activation: 'gelu' } },
      train: { batchSize: 18, accumulate: 2, clipNorm: 0.1, rDrop: 1, ema: 0.5 },
    }),
  ));

test('a ResNet with batchNorm trains to the same bytes', () =>
  expectSameBytes(
    inProcessProject(clusters({ shape: [8, 8, 3] })),
    basics({ net: { arch: { type: 'resnet', depth: 8, widths: [4, 16, 16] } }, train: { batchSize: 12 } }),
  ));

/** The digest of the weights, and the worker's peak memory. */
async function trained(nodes, shape, runtime = DEFAULT_RUNTIME) {
  const project = createProject({
    ...clusters({ shape }),
    'mpi.cjs': readFileSync(join(ROOT, 'test/support/stand-in-mpi.cjs')),
    'pipeline.yaml': { nodes },
  });
  const words = ['run', 'pipeline.yaml', '--runtime', runtime, '-j', '1', '--json'];
  const report = reportOf(await project.start(words, { env: { PIPE_MPIEXEC: 'node mpi.cjs' } }).done);
  expect(report.status, report.stderr).toBe(0);
  const { peakBytes } = JSON.parse(project.read(`artifacts/runs/pipeline/${report.run}/run.json`));
  return { digest: report.step('train@1').outputs.weights.digest, peak: peakBytes.worker };
}

test('replicas train to the same bytes', async () => {
  const nodes = basics({
    net: { arch: { ...transformer, type: 'vit', patch: 2, layers: 2 } },
    train: { batchSize: 18, replicas: 2 },
  });
  const plain = await trained(nodes, [8, 8, 1]);
  expect((await trained(checkpointing(nodes), [8, 8, 1])).digest).toBe(plain.digest);
});

test.each(unique([DEFAULT_RUNTIME, 'onnx']))(
  'a deep transformer over many patches needs far less memory on %s',
  async (runtime) => {
    const nodes = basics({
      net: { arch: { ...transformer, type: 'vit', patch: 1, layers: 12 } },
      train: { batchSize: 12, maxUpdates: 1 },
    });
    const plain = await trained(nodes, [20, 20, 1], runtime);
    const recomputed = await trained(checkpointing(nodes), [20, 20, 1], runtime);
    expect(recomputed.digest).toBe(plain.digest);
    expect(recomputed.peak).toBeLessThan(0.65 * plain.peak);
  },
);
