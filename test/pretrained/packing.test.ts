import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadRuntime } from '../../src/compute/runtimes/index.ts';
import { tf } from '../../src/compute/tf.ts';
import { valueAndGradients } from '../../src/compute/trace/gradients.ts';
import { packingOf } from '../../src/data/batching/packing.ts';
import { loadCheckpoint } from '../../src/models/pretrained/checkpoint.ts';
import { copyOf, ints } from '../../src/tensors/arrays.ts';
import { ROOT } from '../support/project.ts';

const texts = (...rows) =>
  ints(
    [rows.length, 8],
    rows.flatMap((row) => [...row, ...Array(8 - row.length).fill(-1)]),
  );

test('skipping the padding changes neither the output nor any gradient', async () => {
  const { network, weights } = loadCheckpoint(join(ROOT, 'test/fixtures/pretrained/bert-pairs'), 'bert');
  const batch = { tokens: texts([2, 9, 3], [2, 11, 12, 13, 14, 15, 16, 3], [2, 3]) };
  const packing = packingOf(batch, network.definition);
  expect(packing.packed.shape).toEqual([16]);

  const session = (await loadRuntime('onnx', 1, () => {})).open(weights);
  const program = (inputs, effects) => {
    const read = Object.fromEntries(Object.keys(weights).map((name) => [name, effects.read(name)]));
    const loss = () => tf.sum(tf.square(network.outputs.output.forward(inputs, network.pass(effects))));
    const { value, gradients } = valueAndGradients(loss, read);
    return { value, ...gradients };
  };
  const run = async (inputs) => Object.values(await session.run(program, inputs)).map(copyOf);
  const [plain, packed] = [await run(batch), await run({ ...batch, ...packing })];
  const numbers = (arrays) => arrays.flatMap(({ values }) => [...values]);
  expect(numbers(packed)).toEqual(numbers(plain).map((value) => expect.closeTo(value, 4)));
  expect(Math.max(...numbers(plain.slice(1)))).toBeGreaterThan(0.1);

  const full = { tokens: texts([2, 11, 12, 13, 14, 15, 3]) };
  expect(packingOf(full, network.definition)).toEqual({});
});
