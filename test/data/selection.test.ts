import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { loaded, png, refusal } from './support.ts';

// Row n has the class a, a, a or b in turn, is in the group n mod 10, and has n as its x.
const TABLE = `kind,who,x\n${range(80)
  .map((row) => `${'aaab'[row % 4]},g${row % 10},${row}`)
  .join('\n')}`;
const options = (more) => ({
  format: { type: 'csv', features: 'x' },
  splits: { train: 't.csv' },
  target: 'kind',
  ...more,
});
const pick = (more) => loaded({ 't.csv': TABLE }, options(more));

function rowsIn({ columns, batch }, split) {
  const [{ mean, std }] = columns.inputs.vector.table;
  return Array.from(batch(split).vector.values, (value) => Math.round(value * std + mean) || 0);
}

test('holdouts keep the shares of the classes, and every sample is in one split', async () => {
  const data = await pick({ holdout: { valid: 0.25, test: 8 } });
  const countsIn = (split) =>
    ['a', 'b'].map((name) => data.classesOf(split).filter((each) => each === name).length);
  expect(['train', 'valid', 'test'].map(countsIn)).toEqual([
    [39, 13],
    [15, 5],
    [6, 2],
  ]);
  expect(['train', 'valid', 'test'].flatMap((split) => rowsIn(data, split)).sort((a, b) => a - b)).toEqual(
    range(80),
  );
});

test('a holdout follows `splitSeed`', async () => {
  const held = async (more) => (await pick({ holdout: { valid: 0.25 }, ...more })).digests.valid;
  expect(await held({ splitSeed: 1 })).toBe(await held());
  expect(await held({ splitSeed: 2 })).not.toBe(await held());
});

test('a holdout by group shares no group with train, and the group is no feature', async () => {
  const data = await pick({ format: 'csv', holdout: { valid: 0.3 }, groupBy: 'Who' });
  const groupsIn = (split) => new Set(rowsIn(data, split).map((row) => row % 10));
  expect([groupsIn('train').size, groupsIn('valid').size, data.metrics['valid.count']]).toEqual([7, 3, 24]);
  expect(data.columns.inputs.vector.table.map(({ name }) => name)).toEqual(['x']);
});

test('files are grouped by a part of their paths', async () => {
  const pictures = range(12).map(async (at) => [
    `pets/${'ab'[at % 2]}/owner${at % 3}_${at}.png`,
    await png([at], 1),
  ]);
  const data = await loaded(Object.fromEntries(await Promise.all(pictures)), {
    format: 'images',
    splits: { train: 'pets' },
    holdout: { valid: 0.3 },
    groupBy: 'owner(\\d)',
  });
  expect(new Set(data.batch('valid').image.values.map((value) => Math.round(value * 255) % 3)).size).toBe(1);
  expect(data.metrics['valid.count']).toBe(4);
});

test('`classes` are numbered as listed, and `perClass` and `limit` come after the holdout', async () => {
  const listed = await pick({
    classes: ['b', 'a'],
    holdout: { valid: 0.5 },
    perClass: 3,
    limit: { valid: 7 },
  });
  expect(listed.columns.targets.names).toEqual(['b', 'a']);
  expect(listed.classesOf().sort().join('')).toBe('aaabbb');
  expect(listed.metrics).toEqual({ 'train.count': 6, 'valid.count': 7 });
  expect(rowsIn(await pick({ classes: ['b'] }))).toEqual(range(20).map((at) => 4 * at + 3));
});

test('a sample that is in two splits is pointed out', async () => {
  const files = { 't.csv': TABLE, 'u.csv': 'kind,x\na,500\nb,7.0\n' };
  const { notices } = await loaded(files, options({ splits: { train: 't.csv', test: 'u.csv' } }));
  expect(notices).toEqual([
    '1 of the 2 samples of test is in train too, which flatters scores: u.csv, line 3 is the same as t.csv, line 9.',
  ]);
});

test.each([
  [{ classes: ['c'] }, 'No sample has the class c. The classes are: a, b.'],
  [{ holdout: { valid: 80 } }, 'leaves a split empty'],
  [{ holdout: { valid: 0.001 } }, 'leaves a split empty'],
  [{ groupBy: 'who' }, '`groupBy` only says how a `holdout` is drawn'],
  [{ groupBy: 'kind', classes: ['a'], holdout: { valid: 0.5 } }, 'All samples are of one group'],
  [{ target: undefined, perClass: 2 }, '`perClass` needs targets that are classes'],
  [{ limit: { test: 2 } }, 'There is no split "test"'],
])('%j is refused', async (more, message) => {
  expect(await refusal({ 't.csv': TABLE }, options(more))).toContain(message);
});
