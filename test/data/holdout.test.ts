import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { holdOut } from '../../src/data/splits/holdout.ts';
import { loaded, png, rowsOf } from './support.ts';

/** Samples are numbers, and a number's class is its remainder by 3. Gives the samples of each split. */
function carve(samples, sizes, { seed = 1, classes = [0, 1, 2], groupOf } = {}) {
  const names = groupOf && [...new Set(samples.map(groupOf))];
  const pool = {
    fingerprints: samples,
    strata: samples.map((sample) => sample % 3),
    groups: groupOf && { names, codes: samples.map((sample) => names.indexOf(groupOf(sample))) },
    isKept: (row) => classes.includes(samples[row] % 3),
  };
  const splits = Object.entries(holdOut(pool, sizes, seed));
  return Object.fromEntries(
    splits.map(([name, rows]) => [name, rows.map((row) => samples[row]).sort((a, b) => a - b)]),
  );
}

const without = (some, others) => some.filter((sample) => !others.includes(sample));
const BOTH = { valid: 0.1, test: 0.2 };
const samples = fc.uniqueArray(fc.nat(1e6), { minLength: 100, maxLength: 300 });
const holds = (check) => fc.assert(fc.property(samples, fc.nat(99), check), { seed: 1, numRuns: 15 });

describe('for any samples and seed', () => {
  test('the counts are exact, and the order of the rows changes nothing', () =>
    holds((all, seed) => {
      const splits = carve(all, { ...BOTH, extra: 7 }, { seed });
      expect([splits.valid.length, splits.test.length, splits.extra.length]).toEqual([
        Math.round(0.1 * all.length),
        Math.round(0.2 * all.length),
        7,
      ]);
      expect(Object.values(splits).flat().sort()).toEqual(all.toSorted());
      expect(carve(all.toReversed(), { extra: 7, ...BOTH }, { seed })).toEqual(splits);
    }));

  test('a further row moves at most two others into a holdout', () =>
    holds((all, seed) => {
      const [before, after] = [all, [2e6, ...all]].map((rows) => carve(rows, BOTH, { seed }));
      expect(without(after.test, [...before.test, 2e6]).length).toBeLessThanOrEqual(2);
      expect(without(after.valid, [...before.valid, 2e6]).length).toBeLessThanOrEqual(2);
    }));

  test('with shares, `classes` moves none, with groups or without', () =>
    holds((all, seed) => {
      for (const groupOf of [undefined, (sample) => `g${sample % 20}`]) {
        const [whole, part] = [undefined, [0, 2]].map((classes) =>
          carve(all, BOTH, { seed, classes, groupOf }),
        );
        for (const split of ['train', 'valid', 'test'])
          expect(part[split]).toEqual(whole[split].filter((sample) => sample % 3 !== 1));
      }
    }));

  test('`valid` leaves `test` as it is, and `test` moves `valid` only by rounding', () =>
    holds((all, seed) => {
      const both = carve(all, BOTH, { seed });
      expect(carve(all, { test: 0.2 }, { seed }).test).toEqual(both.test);
      expect(without(carve(all, { valid: 0.1 }, { seed }).valid, both.valid).length).toBeLessThanOrEqual(1);
    }));

  test('groups are ranked by their names, and not by where they stand', () =>
    holds((all, seed) => {
      const options = { seed, groupOf: (sample) => `g${sample % 20}` };
      expect(carve(all.toReversed(), BOTH, options)).toEqual(carve(all, BOTH, options));
    }));
});

test('copies of a sample stay on one side', () => {
  for (const seed of range(20)) {
    const { train, valid, test: held } = carve([...range(300), ...range(100), ...range(50)], BOTH, { seed });
    expect([valid.length, held.length]).toEqual([45, 90]);
    expect(without(train, [...valid, ...held])).toEqual(train);
  }
});

test('the values of a table of categories are spread over the splits', () => {
  const { train, test: held } = carve(
    range(3000).map((row) => row % 100),
    { test: 0.25 },
  );
  expect([new Set(train).size, new Set(held).size]).toEqual([100, 100]);
});

test("neither a table's order, its spelling, nor the features chosen move a row", async () => {
  async function held(lines, format, more) {
    const options = { format, splits: { train: 't.csv' }, target: 'kind', holdout: { test: 0.25 }, ...more };
    const data = await loaded({ 't.csv': lines.join('\n') }, options);
    const [{ mean, std }] = data.columns.inputs.vector.table;
    return rowsOf(data.batch('test').vector)
      .map(([x]) => Math.round(x * std + mean) || 0)
      .sort();
  }
  const plain = ['x,y,kind', ...range(80).map((n) => `${n},${n % 7}.5,${'ab'[n % 2]}`)];
  const other = [
    'Kind;Y;X',
    ...range(80)
      .map((n) => `${'ab'[n % 2]};${n % 7},50;${n}`)
      .reverse(),
  ];
  expect(await held(other, { type: 'csv', features: 'x' })).toEqual(await held(plain, 'csv'));
  const few = { limit: { test: 5 } };
  expect(await held(other, 'csv', few)).toEqual(await held(plain, 'csv', few));
});

test("neither a picture's name nor the size at which it is read moves it", async () => {
  async function held(nameOf, size) {
    const files = await Promise.all(range(20).map(async (n) => [`p/a/${nameOf(n)}.png`, await png([n], 4)]));
    const options = { format: { type: 'images', size }, splits: { train: 'p' }, holdout: { test: 0.3 } };
    const data = await loaded(Object.fromEntries(files), options);
    return rowsOf(data.batch('test').image)
      .map(([pixel]) => Math.round(pixel * 255))
      .sort();
  }
  expect(await held((n) => 99 - n, 2)).toEqual(await held((n) => n, 4));
});
