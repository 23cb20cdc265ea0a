// It is in this tier since torchrun listens on every address, whichever it is given.
import { test } from 'vitest';
import { expectCachedByEpoch, PYTHON, pytorchProject } from '../support/pytorch.ts';

test.skipIf(!PYTHON || !process.env.PIPE_TEST_ISOLATED)(
  'pipe run pytorch/sharded.yaml',
  { timeout: 900_000 },
  () => expectCachedByEpoch(pytorchProject('sharded.yaml')),
);
