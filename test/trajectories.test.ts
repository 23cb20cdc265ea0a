import { describe, test } from 'vitest';
import { RUNTIMES } from './support/runtimes.ts';
import { expectTrajectory, TRAJECTORIES } from './support/trajectories.ts';

describe.each(RUNTIMES)('on %s', (runtime) => {
  test.each(TRAJECTORIES)('%s follows PyTorch', (name) => expectTrajectory(name, runtime));
});
