import { describe, test } from 'vitest';
import { DEFAULT_RUNTIME } from './support/runtimes.ts';
import { expectTrajectory, TRAJECTORIES } from './support/trajectories.ts';

describe(`on ${DEFAULT_RUNTIME}`, () => {
  test.each(TRAJECTORIES)('%s follows PyTorch', (name) => expectTrajectory(name, DEFAULT_RUNTIME));
});
