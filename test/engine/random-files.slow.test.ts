import { test } from 'vitest';
import { expectNothingLost } from './random-files.ts';

test('no byte that the user wrote is lost, whatever the links, the outputs and the order of runs and collections', () =>
  expectNothingLost({
    seed: Number(process.env.PIPE_TEST_SEED ?? 13),
    numRuns: Number(process.env.PIPE_TEST_RUNS ?? 150),
  }));
