// Reference numbers, and running a little TensorFlow.js code on a runtime to compare with them.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { unique } from '../../src/common/collections.ts';
import { defaultRuntime, loadRuntime } from '../../src/compute/runtimes/index.ts';
import { floats, ints } from '../../src/tensors/arrays.ts';
import { FIXTURES } from './project.ts';

export const RUNTIMES = unique([defaultRuntime(), 'onnx', 'reference']);

export const runtimeNamed = (name) => loadRuntime(name, 1, console.error);

/** The cases of test/fixtures/FILE.json whose names match. */
export function casesOf(file, pattern = /./) {
  const { cases } = JSON.parse(readFileSync(join(FIXTURES, `${file}.json`), 'utf8'));
  const chosen = cases.filter(({ name }) => pattern.test(name));
  if (chosen.length === 0) throw new Error(`No case of ${file} matches ${pattern}.`);
  return chosen;
}

const shapeOf = (nested) => (Array.isArray(nested) ? [nested.length, ...shapeOf(nested[0])] : []);

export const floatsOf = (nested) => floats(shapeOf(nested), [nested].flat(9));
export const intsOf = (nested) => ints(shapeOf(nested), [nested].flat(9));

const flatten = (numbers) =>
  ArrayBuffer.isView(numbers?.values)
    ? [...numbers.values]
    : ArrayBuffer.isView(numbers)
      ? [...numbers]
      : [numbers].flat(9);

/** Each number must be within `tolerance`, which counts as a share of the wanted one where that is above 1. */
export function expectClose(found, wanted, tolerance = 1e-5, what = 'numbers') {
  const [ours, theirs] = [flatten(found), flatten(wanted)];
  expect(ours.length, `the count of ${what}`).toBe(theirs.length);
  const errors = theirs.map((value, at) => Math.abs(ours[at] - value) / Math.max(1, Math.abs(value)));
  const worst = errors.reduce((most, error) => Math.max(most, error), 0);
  expect(worst, `the largest error in ${what}`).toBeLessThanOrEqual(tolerance);
}

/** Runs a program once, and gives copies of its results. */
export async function compute(runtime, program, inputs, variables = {}) {
  const session = (await runtimeNamed(runtime)).open(variables);
  try {
    const results = await session.run(program, inputs, ['test']);
    return Object.fromEntries(
      Object.entries(results).map(([name, array]) => [name, { ...array, values: array.values.slice() }]),
    );
  } finally {
    session.close();
  }
}
