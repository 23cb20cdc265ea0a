// Variables, writes and masks: every compiled runtime against the reference.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { tf } from '../../src/compute/tf.ts';
import { floats, ints, scalar, zeros } from '../../src/tensors/arrays.ts';
import { optimizers } from '../../src/training/optimizers/index.ts';
import { onEachCompiledRuntime, runtimeNamed } from '../support/runtimes.ts';

const wave = (length, phase = 0) =>
  floats(
    [length],
    range(length).map((at) => Math.sin(at + phase)),
  );
const listed = (arrays) => Object.entries(arrays).flatMap(([, { values }]) => [...values]);

/** The outputs of each call, and then the variables. */
async function history(runtime, variables, calls) {
  const session = runtime.open(variables);
  const seen = [];
  for (const [program, inputs = {}, random] of calls)
    seen.push(...listed(await session.run(program, inputs, random)));
  seen.push(...listed(session.get(Object.keys(variables))));
  session.close();
  return seen;
}

onEachCompiledRuntime((load) => {
  async function expectAsReference(variables, calls) {
    const wanted = await history(await runtimeNamed('reference'), variables, calls);
    const close = wanted.map((value) => expect.closeTo(value, 5 - Math.log10(1 + Math.abs(value))));
    expect(await history(await load(), variables, calls)).toEqual(close);
  }

  test('a call reads every variable as it was before any write', async () => {
    const swap = (_, { read, write }) => {
      write('a', read('b'));
      write('b', tf.mul(read('a'), read('one')));
      write('one', tf.add(read('one'), tf.sum(read('a'))));
      write('count', tf.add(read('count'), tf.scalar(1, 'int32')));
      return { before: read('a'), again: read('a') };
    };
    await expectAsReference({ a: wave(7), b: wave(7, 2), one: scalar(2), count: ints([2], [1, 2]) }, [
      [swap],
      [swap],
      [swap],
    ]);
  });

  test('any elementwise update of the variables is right, at any length', async () => {
    const names = ['a', 'b', 'c'];
    const UNARY = {
      abs: tf.abs,
      neg: tf.neg,
      square: tf.square,
      tanh: tf.tanh,
      mean: tf.mean,
      sum: (x) => tf.sum(x),
    };
    const { term } = fc.letrec((tie) => ({
      term: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(...names, 'x', 'rate', 0.5),
        fc.tuple(fc.constantFrom(...Object.keys(UNARY)), tie('term')),
        fc.tuple(fc.constantFrom('add', 'sub', 'mul', 'maximum', 'minimum'), tie('term'), tie('term')),
      ),
    }));
    const property = fc.asyncProperty(
      fc.constantFrom(1, 3, 4, 9),
      fc.tuple(term, term, term),
      async (length, terms) => {
        const program = (inputs, { read, write }) => {
          const evaluate = (node) => {
            if (Array.isArray(node)) return (UNARY[node[0]] ?? tf[node[0]])(...node.slice(1).map(evaluate));
            return names.includes(node) ? read(node) : (inputs[node] ?? tf.scalar(node));
          };
          write('a', tf.sub(read('b'), evaluate(terms[0])));
          write('b', tf.mul(read('c'), evaluate(terms[1])));
          return { output: evaluate(terms[2]) };
        };
        const variables = { a: wave(length, 1), b: wave(length, 2), c: wave(length, 3) };
        await expectAsReference(variables, [[program, { x: wave(length), rate: scalar(0.3) }]]);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });

  test.each(['adam', 'adamw'])(
    '%s updates its weight and slots, and an average can read the new weight',
    async (type) => {
      const optimizer = optimizers.create(optimizers.choose({ type, weightDecay: 0.1 }));
      const program = ({ x, ...scalars }, { read, write }) => {
        const slots = { exp_avg: read('m'), exp_avg_sq: read('v') };
        const next = optimizer.update({
          weight: read('w'),
          gradient: tf.mul(x, read('w')),
          slots,
          scalars,
          decays: true,
        });
        write('w', next.weight);
        write('m', next.slots.exp_avg);
        write('v', next.slots.exp_avg_sq);
        write('average', tf.add(read('average'), next.weight));
        return { before: read('w') };
      };
      const scalarsAt = (step) =>
        Object.entries(optimizer.scalars(0.1, step)).map(([name, value]) => [name, scalar(value)]);
      const calls = [1, 2, 3].map((step) => [
        program,
        { x: wave(6, step), ...Object.fromEntries(scalarsAt(step)) },
      ]);
      await expectAsReference({ w: wave(6, 0.5), m: zeros([6]), v: zeros([6]), average: zeros([6]) }, calls);
    },
  );

  test('masks follow their key, and differ within a call', async () => {
    const program = (_, { mask }) => ({ first: mask([40], 0.5, 2), second: mask([40], 0.5, 2) });
    const calls = [1, 2, 1].map((position) => [program, {}, ['seed', position]]);
    await expectAsReference({}, calls);
    const seen = await history(await load(), {}, calls);
    expect(new Set(range(6).map((at) => `${seen.slice(40 * at, 40 * at + 40)}`)).size).toBe(4);
  });

  test('a mask may have any size', async () => {
    const program = (_, { mask }) => ({
      one: mask([], 0.9, 3),
      odd: mask([3, 7], 0.3, 1),
      many: mask([1001], 0.9, 2),
    });
    await expectAsReference({}, [[program, {}, ['seed']]]);
  });

  test('an index out of range is an error', async () => {
    const session = (await load()).open({ table: wave(5) });
    const lookUp = ({ ids }, { read }) => ({ rows: tf.gather(read('table'), ids) });
    expect((await session.run(lookUp, { ids: ints([2], [0, 4]) })).rows.shape).toEqual([2]);
    for (const id of [5, -6])
      await expect(session.run(lookUp, { ids: ints([2], [0, id]) })).rejects.toThrow(/bounds|is not in/);
    session.close();
  });

  test('variables carry over between shapes and programs, however often they alternate', async () => {
    const add = ({ x }, { read, write }) => {
      write('total', tf.add(read('total'), tf.mean(x)));
      return {};
    };
    const look = (_, { read }) => ({ total: read('total') });
    const calls = range(90).map((at) => (at % 3 === 0 ? [look] : [add, { x: wave(5 + (at % 2), at) }]));
    await expectAsReference({ total: wave(5) }, calls);
  });

  test('a program still runs after a later one has needed more memory', async () => {
    const small = (_, { read, write }) => {
      write('few', tf.mul(read('few'), 2));
      return { few: tf.tanh(read('few')) };
    };
    const large = ({ x }, { read, write }) => {
      write('many', tf.add(read('many'), tf.tanh(x)));
      return {};
    };
    await expectAsReference({ few: wave(3), many: wave(20_000) }, [
      [small],
      [large, { x: wave(20_000, 1) }],
      [small],
    ]);
  });

  test('sessions that share a program keep their own variables', async () => {
    const double = (_, { read, write }) => {
      write('x', tf.mul(read('x'), 2));
      return {};
    };
    const start = floats([2], [1, 2]);
    const [one, two] = [(await load()).open({ x: start }), (await load()).open({ x: start })];
    for (const session of [one, two, one]) await session.run(double, {});
    two.set({ x: floats([2], [5, 6]) });
    await two.run(double, {});
    expect([one.get(['x']), two.get(['x']), { start }].map(listed)).toEqual([
      [4, 8],
      [10, 12],
      [1, 2],
    ]);
    one.close();
    two.close();
  });

  test('an update may read a constant, which stays as it is', async () => {
    const step = (_, { read, write }) => {
      write('x', tf.add(tf.mul(read('x'), 2), read('shift')));
      return {};
    };
    const start = { x: floats([2], [1, 2]), shift: floats([2], [10, 20]) };
    const session = (await load()).open(start, { constants: ['shift'] });
    for (const _ of range(2)) await session.run(step, {});
    expect([session.get(['x', 'shift']), start].map(listed)).toEqual([
      [34, 68, 10, 20],
      [1, 2, 10, 20],
    ]);
    session.close();
  });

  test.each([3, 16, 20, 32])(
    'a frozen filter over %i channels gives the bytes of one that may change',
    async (channels) => {
      const shaped = (shape, phase) => ({
        ...wave(
          shape.reduce((a, b) => a * b),
          phase,
        ),
        shape,
      });
      const convolve = ({ x }, { read }) => ({ y: tf.conv2d(x, read('filter'), 1, 'same') });
      const x = shaped([2, 5, 5, channels], 1);
      const results = [];
      // The last two share a compiled program, and must not share its filter.
      for (const [phase, constants] of [
        [0, []],
        [2, []],
        [0, ['filter']],
        [2, ['filter']],
      ]) {
        const session = (await load()).open({ filter: shaped([3, 2, channels, 32], phase) }, { constants });
        results.push(listed(await session.run(convolve, { x })));
        session.close();
      }
      expect(results[0]).not.toEqual(results[1]);
      expect(results.slice(2)).toEqual(results.slice(0, 2));
    },
  );

  test('programs that differ only in a constant are compiled apart', async () => {
    await expectAsReference(
      {},
      [2, 3].map((factor) => [({ x }) => ({ y: tf.mul(x, factor) }), { x: wave(3) }]),
    );
  });

  test('a value that is not finite reaches the variables and the sums', async () => {
    const program = ({ x }, { read, write }) => {
      write('w', tf.add(read('w'), x));
      return { norm: tf.sum(tf.square(x)) };
    };
    const calls = [[program, { x: floats([3], [1, Number.NaN, Number.POSITIVE_INFINITY]) }]];
    expect(await history(await load(), { w: zeros([3]) }, calls)).toEqual([
      Number.NaN,
      1,
      Number.NaN,
      Number.POSITIVE_INFINITY,
    ]);
  });
});
