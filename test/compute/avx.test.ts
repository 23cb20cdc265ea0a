// The avx runtime at sizes where its work is cut into tiles, blocks and tasks. ONNX Runtime is quick enough to compare with.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { mapValues, range } from '../../src/common/collections.ts';
import { normaliseBatch, standardise } from '../../src/compute/normalisation.ts';
import { lanesOfProcessor } from '../../src/compute/runtimes/avx/processor.ts';
import { tf } from '../../src/compute/tf.ts';
import { valueAndGradients } from '../../src/compute/trace/gradients.ts';
import { floats, ints, sizeOf } from '../../src/tensors/arrays.ts';
import { seeded } from '../support/data.ts';
import { runtimeNamed } from '../support/runtimes.ts';

const LANES = lanesOfProcessor();
const { avxRuntime } = LANES ? await import('../../src/compute/runtimes/avx/runtime.ts') : {};
const runtimes = LANES
  ? [avxRuntime({ lanes: LANES, threads: 3 }), avxRuntime({ lanes: 8, threads: 1 })]
  : [];

const settings = (numRuns) => ({
  seed: Number(process.env.PIPE_TEST_SEED ?? 1),
  numRuns: Number(process.env.PIPE_TEST_RUNS ?? numRuns),
  endOnFailure: true,
});

function noise(shape, seed) {
  const random = seeded(seed * 7919);
  return floats(
    shape,
    new Float32Array(sizeOf(shape)).map(() => 2 * random() - 1),
  );
}

async function runOn(runtime, program, inputs) {
  const session = runtime.open({});
  const results = await session.run(program, inputs, ['key']);
  session.close();
  return results;
}

const bytesOf = ({ values }) => Buffer.from(values.buffer, values.byteOffset, values.byteLength);

/** The value and its gradients agree with ONNX Runtime's, and have the same bytes with other threads and instructions. */
async function expectAsOnnx(shapes, compute) {
  const inputs = Object.fromEntries(shapes.map((shape, at) => [`x${at}`, noise(shape, at + 1)]));
  const program = (given, effects) => {
    const value = compute(...Object.values(given), effects);
    const weights = tf.tensor(noise(value.shape, 99).values, value.shape);
    const total = () => tf.sum(tf.mul(compute(...Object.values(given), effects), weights));
    return { value, ...valueAndGradients(total, given).gradients };
  };
  const wanted = await runOn(await runtimeNamed('onnx'), program, inputs);
  const [found, ...others] = await Promise.all(runtimes.map((runtime) => runOn(runtime, program, inputs)));
  for (const [name, { values }] of Object.entries(wanted)) {
    const scale = values.reduce((most, value) => Math.max(most, Math.abs(value)), 1);
    const wrong = values.findIndex(
      (value, at) => !(Math.abs(found[name].values[at] - value) <= 1e-5 * scale),
    );
    expect(wrong, `${name}: ${found[name].values[wrong]} for ${values[wrong]}`).toBe(-1);
    for (const other of others) expect(bytesOf(other[name]).equals(bytesOf(found[name])), name).toBe(true);
  }
}

const between = (min, max) => fc.noBias(fc.integer({ min, max }));

describe.skipIf(!LANES)('on avx', () => {
  test('matrix products of any shape', async () => {
    const side = fc.oneof(between(1, 5), between(6, 70), between(250, 700));
    const property = fc.asyncProperty(side, side, side, fc.boolean(), fc.boolean(), (m, k, n, turnA, turnB) =>
      expectAsOnnx([turnA ? [k, m] : [m, k], turnB ? [n, k] : [k, n], [n]], (a, b, bias) =>
        tf.add(tf.matMul(a, b, turnA, turnB), bias),
      ),
    );
    await fc.assert(property, {
      ...settings(6),
      examples: [
        [523, 530, 601, true, false],
        [2, 2100, 150, false, false],
      ],
    });
  });

  test('convolutions of any shape', async () => {
    const channels = fc.constantFrom(1, 3, 20, 64, 70);
    const sizes = [
      between(1, 5),
      between(7, 15),
      between(7, 15),
      channels,
      channels,
      between(1, 4),
      between(1, 3),
      between(0, 2),
    ];
    const property = fc.asyncProperty(...sizes, (batch, height, width, from, to, kernel, stride, pad) =>
      expectAsOnnx([[batch, height, width, from], [kernel, kernel, from, to], [to]], (x, filter, bias) =>
        tf.add(tf.conv2d(x, filter, stride, pad, 'NHWC', 1, 'floor'), bias),
      ),
    );
    const byWinograd = [5, 11, 13, 64, 70, 3, 1, 1];
    const summedInParts = [20, 15, 15, 3, 20, 3, 1, 1];
    await fc.assert(property, { ...settings(5), examples: [byWinograd, summedInParts] });
  });

  test('reductions of transposed, sliced and broadcast tensors', async () => {
    const shapes = fc.constantFrom([3, 70, 300], [1500, 2, 33], [2, 9, 9000], [41, 41, 41]);
    const order = fc.shuffledSubarray([0, 1, 2], { minLength: 3 });
    const axes = fc.subarray([0, 1, 2], { minLength: 1 });
    const property = fc.asyncProperty(
      shapes,
      order,
      axes,
      fc.constantFrom('mean', 'max'),
      (shape, order, axes, name) =>
        expectAsOnnx([shape, [shape[1], 1]], (x, y) => {
          const part = tf.slice(tf.transpose(tf.mul(x, y), order), [1, 0, 1]);
          return tf.mul(tf.reverse(part, 0), tf[name](part, axes, true));
        }),
    );
    await fc.assert(property, settings(5));
  });

  test('a reshape that no strides can express', () =>
    expectAsOnnx([[6, 4], [6]], (x, y) => {
      const turned = tf.reshape(tf.transpose(x), [6, 4]);
      return tf.matMul(
        tf.add(
          tf.reshape(tf.mul(tf.reshape(turned, [4, 6]), y), [6, 4]),
          tf.transpose(tf.reshape(x, [4, 6])),
        ),
        turned,
        false,
        true,
      );
    }));

  test('attention with dropout, over a table of tokens', () =>
    expectAsOnnx([[300, 96]], (table, { mask }) => {
      const ids = tf.tensor(
        range(4 * 50).map((at) => (at * at) % 300),
        [4, 50],
        'int32',
      );
      const x = standardise(tf.gather(table, ids), 1e-5);
      const [q, k, v] = tf
        .split(x, 3, 2)
        .map((part) => tf.transpose(tf.reshape(part, [4, 50, 2, 16]), [0, 2, 1, 3]));
      const weights = tf.mul(
        tf.softmax(tf.matMul(tf.mul(q, 0.25), k, false, true)),
        mask([4, 2, 50, 50], 0.9, 1.1),
      );
      return tf.reshape(tf.transpose(tf.matMul(weights, v), [0, 2, 1, 3]), [200, 32]);
    }));

  test('batchNorm and overlapping pools', () =>
    expectAsOnnx([[6, 21, 20, 40], [40], [40]], (x, gain, shift) =>
      tf.avgPool(normaliseBatch(tf.maxPool(x, 3, 2, 1, 'floor'), gain, shift, 1e-5).value, 4, 2, 'valid'),
    ));

  const sizes = range(3000).map((at) => 10 ** (at / 100 - 25));
  const [signed, near] = [[...sizes, ...sizes.map((size) => -size)], range(4000).map((at) => at / 400 - 5)];
  const SPECIAL = [0, Number.NaN, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  const EXACT = {
    exp: Math.exp,
    log: Math.log,
    log1p: Math.log1p,
    tanh: Math.tanh,
    atan: Math.atan,
    sin: Math.sin,
    cos: Math.cos,
    sigmoid: (x) => 1 / (1 + Math.exp(-x)),
    softplus: (x) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x))),
    erf(x) {
      if (!(Math.abs(x) < 5)) return Math.sign(x);
      let [term, total] = [x, x];
      for (let n = 1; n < 200; n++) total += term *= (2 * x * x) / (2 * n + 1);
      return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * total;
    },
  };

  test('elementary functions are within 4 units in the last place', async () => {
    const x = floats([signed.length + near.length + SPECIAL.length], [...signed, ...near, ...SPECIAL]);
    for (const runtime of runtimes) {
      const found = await runOn(runtime, ({ x }) => mapValues(EXACT, (_, name) => tf[name](x)), { x });
      for (const [name, exact] of Object.entries(EXACT)) {
        const wrong = x.values.findIndex((input, at) => {
          const [wanted, value] = [exact(input), found[name].values[at]];
          // Near their zeros, sin and cos are as good as their argument.
          const floor = name === 'sin' || name === 'cos' ? Math.abs(input) * 1e-14 : 1e-37;
          return (
            !Object.is(Math.fround(wanted), value) &&
            !(Math.abs(value - wanted) <= 2 ** -21 * Math.abs(wanted) + floor)
          );
        });
        expect(wrong, `${name}(${x.values[wrong]}) is ${found[name].values[wrong]}`).toBe(-1);
      }
    }
  });

  test('powers have the signs and special values of C', async () => {
    const pairs = [
      [-2, 3],
      [-2, 4],
      [-2, 0.5],
      [0, 2],
      [0, -1],
      [0, 0],
      [1, Number.NaN],
      [9, -0.5],
    ];
    const [base, exponent] = [0, 1].map((side) =>
      floats(
        [pairs.length],
        pairs.map((pair) => pair[side]),
      ),
    );
    const { y } = await runOn(runtimes[0], (given) => ({ y: tf.pow(given.base, given.exponent) }), {
      base,
      exponent,
    });
    const close = (value) => expect.closeTo(value, 5);
    expect([...y.values]).toEqual([
      close(-8),
      close(16),
      Number.NaN,
      0,
      Number.POSITIVE_INFINITY,
      1,
      1,
      close(1 / 3),
    ]);
  });

  test.each([5, -1])(
    'the index %i is refused, what it would have given goes nowhere, and the session goes on',
    async (index) => {
      const session = runtimes[0].open({ table: floats([5], [1, 2, 3, 4, 5]) });
      const program = ({ ids }, { read, write }) => {
        write('table', tf.add(read('table'), tf.sum(tf.gather(read('table'), ids))));
        return {};
      };
      await expect(session.run(program, { ids: ints([2], [0, index]) })).rejects.toThrow(
        `the index ${index}, which is out of bounds for 5 rows`,
      );
      await session.run(program, { ids: ints([2], [0, 4]) });
      expect([...session.get(['table']).table.values]).toEqual([7, 8, 9, 10, 11]);
    },
  );

  test("subnormal numbers count as 0 in a kernel, and not in the caller's JavaScript", async () => {
    const x = floats([1], [1e-30]);
    const { y } = await runOn(runtimes[0], (given) => ({ y: tf.mul(given.x, 1e-10) }), { x });
    expect([y.values[0], Math.fround(x.values[0] * 1e-10) > 0]).toEqual([0, true]);
  });

  const WHOLE = { x: ints([3], [0, 1, 1]), f: floats([3], [7, 2, 10]) };
  test.each([
    ['a product of whole numbers', ({ x }) => tf.matMul(tf.oneHot(x, 2), tf.oneHot(x, 2), true)],
    ['a count by segment', ({ x }) => tf.unsortedSegmentSum(tf.onesLike(x), x, 2)],
    ['a pool of whole numbers', ({ x }) => tf.maxPool(tf.reshape(x, [1, 1, 3, 1]), [1, 2], 1, 'valid')],
    ['floats joined with whole numbers', ({ f, x }) => tf.concat([f, x])],
    ['powers of whole numbers', ({ f }) => tf.pow(tf.cast(f, 'int32'), tf.tensor([11, 30, 7], [3], 'int32'))],
    ['whole powers of floats', ({ f }) => tf.pow(f, [1, 13, 7])],
    [
      'a window outside the image',
      ({ f }) => tf.maxPool(tf.tile(tf.reshape(f, [1, 1, 3, 1]), [1, 3, 1, 1]), 2, 2, 1, 'ceil'),
    ],
    [
      'a product over nothing, with a bias',
      ({ f }) => tf.add(tf.matMul(tf.zeros([2, 0]), tf.zeros([0, 3])), f),
    ],
  ])('%s is exactly as in TensorFlow.js', async (_, compute) => {
    const program = (inputs) => ({ y: compute(inputs) });
    const wanted = await runOn(await runtimeNamed('reference'), program, WHOLE);
    expect([...(await runOn(runtimes[0], program, WHOLE)).y.values]).toEqual([...wanted.y.values]);
  });

  test.each([
    ['a value too large for its variable', ({ f }, { write }) => write('v', f), /v has the shape \[2\]/],
    ['more segment ids than rows', ({ x, f }) => tf.unsortedSegmentSum(tf.slice(f, 1), x, 2), /do not fit/],
    [
      'a transposed convolution of too small an image',
      ({ f }) =>
        tf.conv2dTranspose(tf.reshape(f, [1, 1, 3, 1]), tf.ones([2, 2, 1, 1]), [1, 8, 8, 1], 2, 'same'),
      /takes \[1,4,4,1\]/,
    ],
    ['too few values', ({ short }) => tf.neg(short), /Float32Array of 6 numbers/],
    ['values of another type', ({ bytes }) => tf.neg(bytes), /must be a Float32Array/],
  ])('%s is refused before memory is touched', async (_, compute, message) => {
    const session = runtimes[0].open({ v: floats([2], [1, 2]) });
    const bytes = { shape: [4], dtype: 'float32', values: new Uint8ClampedArray(4) };
    const inputs = { ...WHOLE, short: floats([6], [1, 2]), bytes };
    await expect(session.run((...given) => ({ y: compute(...given) }), inputs)).rejects.toThrow(message);
  });

  test('an output can be given back as an input', async () => {
    const [session, program] = [runtimes[0].open({}), ({ x }) => ({ x: tf.reverse(x) })];
    const twice = await session.run(program, await session.run(program, { x: floats([40], range(40)) }));
    expect([...twice.x.values]).toEqual(range(40));
  });
});
