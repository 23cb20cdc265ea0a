// test/cluster/torchrun.test.ts has the same for sharded.yaml.
import { describe, expect, test } from 'vitest';
import { expectCachedByEpoch, PYTHON, pytorchProject } from '../support/pytorch.ts';

describe.skipIf(!PYTHON)('5 epochs and then 8 end in the bytes of 8, which a kill keeps', () => {
  test('pipe run pytorch', async () => {
    const project = pytorchProject('pipeline.yaml');
    const { step } = await expectCachedByEpoch(project);
    const moved = await project.pipe('run', { epochs: 4, unfreeze: 4 }, 'train');
    expect(moved.trained).toEqual([3, 4]);
    // With the trunk frozen for longer, it has learned less.
    expect(moved.step('train@3').metrics.loss).toBeGreaterThan(step('train@3').metrics.loss);
  });

  test('pipe run pytorch/lightning.yaml', () => expectCachedByEpoch(pytorchProject('lightning.yaml')));
});
