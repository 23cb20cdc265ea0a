import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { takeFold } from '../../src/data/splits/folds.ts';
import { holdOut } from '../../src/data/splits/holdout.ts';
import { attempt, load, run } from '../support/engine.ts';
import { createProject } from '../support/project.ts';
import { loaded, png, refusal, rowsOf } from './support.ts';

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
  // Otherwise x would be taken for the rows' numbers.
  const csv = { type: 'csv', numeric: 'x' };
  const plain = ['x,y,kind', ...range(80).map((n) => `${n},${n % 7}.5,${'ab'[n % 2]}`)];
  const other = [
    'Kind;Y;X',
    ...range(80)
      .map((n) => `${'ab'[n % 2]};${n % 7},50;${n}`)
      .reverse(),
  ];
  expect(await held(other, { ...csv, features: 'x' })).toEqual(await held(plain, csv));
  const few = { limit: { test: 5 } };
  expect(await held(other, csv, few)).toEqual(await held(plain, csv, few));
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

describe('folds', () => {
  /** The samples of each fold's `valid`, after checking that its `train` has all the others. */
  function foldsOf(all, splitSeed, groupOf) {
    const names = groupOf && [...new Set(all.map(groupOf))];
    const groups = groupOf && { names, codes: all.map((sample) => names.indexOf(groupOf(sample))) };
    const pool = { fingerprints: all, strata: all.map((sample) => sample % 3), groups };
    return range(5).map((index) => {
      const { train, valid } = takeFold(pool, range(all.length), { folds: 5, fold: index + 1, splitSeed });
      expect([...train, ...valid].sort((a, b) => a - b)).toEqual(range(all.length));
      return valid.map((row) => all[row]).sort();
    });
  }
  const spread = (counts) => Math.max(...counts) - Math.min(...counts);

  test('hold each sample once, with even sizes and classes, in whatever order the rows come', () =>
    holds((all, seed) => {
      const folds = foldsOf(all, seed);
      expect(folds.flat().sort()).toEqual(all.toSorted());
      expect(spread(folds.map(({ length }) => length))).toBeLessThanOrEqual(1);
      for (const label of range(3))
        expect(
          spread(folds.map((fold) => fold.filter((sample) => sample % 3 === label).length)),
        ).toBeLessThanOrEqual(1);
      expect(foldsOf(all.toReversed(), seed)).toEqual(folds);
      expect(foldsOf(all, seed + 1)).not.toEqual(folds);
    }));

  test('never divide a group, or the copies of a sample', () =>
    holds((all, seed) => {
      const groupOf = (sample) => `g${Math.floor(Math.sqrt(sample % 150))}`;
      const grouped = foldsOf(all, seed, groupOf).map((fold) => [...new Set(fold.map(groupOf))]);
      expect(grouped.flat().sort()).toEqual([...new Set(all.map(groupOf))].sort());
      const copied = foldsOf([...all, ...all.slice(0, 30)], seed).map((fold) => [...new Set(fold)]);
      expect(copied.flat().sort()).toEqual(all.toSorted());
    }));

  const TABLE = {
    'a.csv': `x,patient,y\n${range(24)
      .map((row) => `${row},p${row % 6},${'ab'[row % 2]}`)
      .join('\n')}`,
  };
  const GROUPED = {
    format: 'csv',
    splits: { train: 'a.csv' },
    target: 'y',
    groupBy: 'patient',
    holdout: { test: 4 },
  };

  test("are an axis, keep the holdout's groups out, and cannot be scored with another fold's model", async () => {
    const nodes = {
      data: { type: 'loadData', ...GROUPED, folds: 5 },
      net: { type: 'buildModel', data: 'data', arch: 'mlp' },
      train: { type: 'trainEpoch', model: 'net', data: 'data', epochs: 1, batchSize: 8 },
      valid: { type: 'validate', model: 'train', data: 'data' },
      pick: { type: 'select', model: 'train', metric: 'valid.loss' },
    };
    const project = createProject({ ...TABLE, 'pipeline.yaml': { nodes } });
    expect(
      load(project)
        .copies('pick')
        .map(({ matrix }) => matrix.fold),
    ).toEqual([1, 2, 3, 4, 5]);
    const { steps } = await run(project, { targets: ['data'] });
    for (const { metrics } of steps)
      expect(metrics).toEqual({ 'train.count': 16, 'valid.count': 4, 'test.count': 4 });
    await expect(
      attempt(project, {
        mode: 'status',
        set: ['valid.model=train[fold=1]', 'valid.data=data[fold=2]', 'pick.metric=train.loss'],
      }),
    ).rejects.toThrow(/4 of the 4 samples of data\[fold=2\]'s valid are in data\[fold=1\]'s train/);
  });

  test.each([
    [{ folds: 6 }, /5 groups cannot fill 6 folds/],
    [{ folds: 2, fold: 3 }, /at most `folds`/],
    [{ fold: 1 }, /Say how many/],
    [{ folds: 2, holdout: { valid: 4 } }, /exists already/],
    [{ folds: 2, matrix: { folds: [2, 3] } }, /cannot be swept itself/],
  ])('refuse %j', async (options, message) => {
    expect(await refusal(TABLE, { ...GROUPED, ...options })).toMatch(message);
  });
});
