// trajectories.test.ts and tiny-parity.slow.test.ts do the same on the default runtime.
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { expectedOf, expectWithinTolerance, PRETRAINED, parityOf, TINY } from './support/parity.ts';
import { DEFAULT_RUNTIME, RUNTIMES } from './support/runtimes.ts';
import { expectTrajectory, TRAJECTORIES } from './support/trajectories.ts';

describe.each(RUNTIMES.filter((runtime) => runtime !== DEFAULT_RUNTIME))('on %s', (runtime) => {
  test.each(TRAJECTORIES)('%s follows PyTorch', (name) => expectTrajectory(name, runtime));
});

test.skipIf(DEFAULT_RUNTIME === 'onnx').each(TINY)(
  'on onnx, %s computes as in its own library',
  async (name) =>
    expectWithinTolerance(await parityOf(join(PRETRAINED, name), expectedOf(name), { runtime: 'onnx' })),
);
