import { expect, test } from 'vitest';
import { checkpointing, expectSameBytes } from '../support/checkpointing.ts';
import { clusters } from '../support/data.ts';
import { basics, inProcessProject } from '../support/in-process.ts';

const stack = { width: 8, heads: 2, layers: 2, feedForward: 16, dropout: 0.1, attentionDropout: 0.1 };

test('a transformer with dropout trains to the same bytes', () =>
  expectSameBytes(
    inProcessProject(clusters({ shape: [8, 8, 3] })),
    basics({ net: { arch: { type: 'vit', patch: 2, ...stack } }, train: { batchSize: 12 } }),
  ));

test('the option is in no key', async () => {
  const project = inProcessProject();
  await project.run(basics());
  expect((await project.run(checkpointing(basics()))).ran).toEqual([]);
});

test('it is refused where it would save nothing', async () => {
  const project = inProcessProject();
  const errorOf = async (nodes, options) => {
    const report = await project.attempt(checkpointing(nodes), options).catch((error) => error);
    return report.message ?? report.steps.flatMap(({ error }) => error ?? []).join();
  };
  expect(await errorOf(basics(), { runtime: 'reference' })).toContain('needs avx or the native onnx runtime');
  const net = { arch: { type: 'mlp', hidden: [4], norm: 'batchNorm' } };
  expect(await errorOf(basics({ net, train: { replicas: 2 } }))).toContain("exchange batchNorm's statistics");
  expect(await errorOf(basics({ train: { replicas: 2, dropWorst: 0.3 } }))).toContain('the loss compares');
});
