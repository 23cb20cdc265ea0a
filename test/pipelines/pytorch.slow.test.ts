// test/cluster/torchrun.test.ts has the same for sharded.yaml.
import { describe, test } from 'vitest';
import { expectCachedByEpoch, PYTHON, pytorchProject } from '../support/pytorch.ts';

describe.skipIf(!PYTHON)('5 epochs and then 8 end in the bytes of 8, which a kill keeps', () => {
  test('pipe run pytorch', () => expectCachedByEpoch(pytorchProject('pipeline.yaml')));
  test('pipe run pytorch/lightning.yaml', () => expectCachedByEpoch(pytorchProject('lightning.yaml')));
});
