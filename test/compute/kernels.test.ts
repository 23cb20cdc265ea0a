import { describe, expect, test, vi } from 'vitest';
import { inOrder } from '../../src/compute/ir/graph.ts';
import { LOWERINGS as ONNX } from '../../src/compute/runtimes/onnx/lowerings.ts';
import { FUSIONS, LOWERINGS as TENSORFLOW } from '../../src/compute/runtimes/tensorflow/lower.ts';
import { tf } from '../../src/compute/tf.ts';
import { valueAndGradients } from '../../src/compute/trace/gradients.ts';
import { COMPOSITES, KERNELS } from '../../src/compute/trace/kernels/index.ts';
import { trace } from '../../src/compute/trace/tracer.ts';
import { floats, sizeOf } from '../../src/tensors/arrays.ts';
import { seeded } from '../support/data.ts';
import { onEachCompiledRuntime, runtimeNamed } from '../support/runtimes.ts';
import { DIFFERENTIABLE, VALUES_ONLY, WITH_TIES } from './cases.ts';

function noise(shape, seed) {
  const random = seeded(seed * 7919);
  return floats(
    shape,
    Array.from({ length: sizeOf(shape) }, () => 2 * random() - 1),
  );
}

const inputsOf = (shapes) => Object.fromEntries(shapes.map((shape, at) => [`x${at}`, noise(shape, at + 1)]));

const forward = (compute) => (inputs) => ({ value: compute(...Object.values(inputs)) });

/** Each element of the result has a weight of its own in the total, so that no misplaced gradient goes unseen. */
const forwardAndBack = (compute) => (inputs) => {
  const { value } = forward(compute)(inputs);
  const weights = tf.tensor(noise(value.shape, 99).values, value.shape);
  const { value: total, gradients } = valueAndGradients(
    () => tf.sum(tf.mul(forward(compute)(inputs).value, weights)),
    inputs,
  );
  return { value, total, ...gradients };
};

const CASES = [
  ...[...DIFFERENTIABLE, ...WITH_TIES].map(([name, shapes, compute]) => [
    name,
    inputsOf(shapes),
    forwardAndBack(compute),
  ]),
  ...VALUES_ONLY.map(([name, shapes, compute]) => [name, inputsOf(shapes), forward(compute)]),
];

async function runOn(runtime, program, inputs) {
  const session = runtime.open({});
  const results = await session.run(program, inputs);
  session.close();
  return results;
}

const expected = new Map();
async function onReference(program, inputs) {
  if (!expected.has(program))
    expected.set(program, await runOn(await runtimeNamed('reference'), program, inputs));
  return expected.get(program);
}

onEachCompiledRuntime((load) => {
  test.each(CASES)('%s gives the reference values and gradients', async (_, inputs, program) => {
    const { total: _total, ...wanted } = await onReference(program, inputs);
    const found = await runOn(await load(), program, inputs);
    for (const [name, { shape, dtype, values }] of Object.entries(wanted)) {
      expect([found[name].shape, found[name].dtype], name).toEqual([shape, dtype]);
      const scale = values.reduce((most, value) => Math.max(most, Math.abs(value)), 1);
      const wrong = values.findIndex(
        (value, at) => !(Math.abs(found[name].values[at] - value) <= 1e-5 * scale),
      );
      expect(wrong, `${name}: ${found[name].values[wrong]} for ${values[wrong]}`).toBe(-1);
    }
  });
});

describe('the reference itself', () => {
  test.each(DIFFERENTIABLE)(
    '%s has the gradient that finite differences give',
    async (name, shapes, compute) => {
      const [, inputs, program] = CASES.find(([each]) => each === name);
      const { value, ...gradients } = await onReference(program, inputs);
      const weights = noise(value.shape, 99).values;
      const reference = await runtimeNamed('reference');

      for (const [input, { values }] of Object.entries(inputs)) {
        const direction = noise(shapes[input.slice(1)], 50).values;
        const totalAt = async (step) => {
          const moved = floats(
            inputs[input].shape,
            values.map((each, at) => each + step * direction[at]),
          );
          const result = await runOn(reference, forward(compute), { ...inputs, [input]: moved });
          return result.value.values.reduce((total, each, at) => total + each * weights[at], 0);
        };

        const derived = direction.reduce((total, each, at) => total + each * gradients[input].values[at], 0);
        const errorAt = async (step) =>
          Math.abs(((await totalAt(step)) - (await totalAt(-step))) / (2 * step) - derived);
        // A long step may cross a kink, and a short one drowns in the rounding of a large result.
        expect(Math.min(await errorAt(2 ** -6), await errorAt(2 ** -11)), input).toBeLessThan(
          0.01 * Math.max(1, Math.abs(derived)),
        );
      }
    },
  );
});

test('the cases reach every kernel and every lowering', () => {
  const spies = [KERNELS, COMPOSITES].flatMap((table) =>
    Object.keys(table).map((name) => [name, vi.spyOn(table, name)]),
  );
  // Each program is copied, since one that has been traced before would reach no kernel.
  const reached = new Set(
    CASES.flatMap(([, inputs, program]) =>
      inOrder(trace(program.bind(), inputs, undefined, FUSIONS).graph),
    ).map(({ op }) => op),
  );
  expect(spies.filter(([, spy]) => spy.mock.calls.length === 0).map(([name]) => name)).toEqual([]);
  expect(Object.keys({ ...ONNX, ...TENSORFLOW }).filter((op) => !reached.has(op))).toEqual([]);
});
