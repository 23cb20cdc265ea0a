// Parquet files as `datasets`, pandas and pyarrow write them.
import { describe, expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { parquetRows } from '../../src/data/formats/tables/parquet.ts';
import { media, mediaPath, reading } from './media.ts';
import { bytesOf, loaded, newFiles, png, refusal, rowsOf } from './support.ts';

const NAMES = ['zebra', 'None', '007', 'ant'];
const file = (name) => ({ in: media(`tables/${name}.parquet`) });
const table = (format, more) => reading('parquet', format, { target: 'label', ...more });
const fresh = (name, columns) => newFiles([mediaPath(`tables/${name}.parquet`)], columns);
const reds = (rows) => bytesOf(rows).map((row) => row[0]);

describe('a column of pictures', () => {
  test('is stored as a folder of the same pictures is, and is read for new rows', async () => {
    const { batch, columns, classesOf, notices, digests } = await loaded(
      file('pictures'),
      table({ size: 2 }),
    );
    expect(batch().image.shape).toEqual([6, 2, 2, 3]);
    expect(reds(rowsOf(batch().image))).toEqual([0, 10, 20, 30, 40, 50]);
    expect(classesOf()).toEqual(['zebra', 'None', '007', 'zebra', 'None', '007']);
    expect(notices).toEqual([expect.stringMatching(/"image" holds pictures.*left out: id\./)]);
    const { rows, samples } = await fresh('hidden', columns);
    expect(rows).toEqual(rowsOf(batch().image).slice(4));
    expect(samples.map(({ row }) => row.image)).toEqual(['4.png', '5.png']);

    const pictures = await Promise.all(
      range(6).map(async (row) => [`in/${row}.png`, await png([10 * row, 0, 255], 4)]),
    );
    const folder = await loaded(Object.fromEntries(pictures), reading('images', { size: 2 }));
    const bare = await loaded(file('pictures'), reading('parquet', { size: 2 }));
    expect(bare.digests).toEqual(folder.digests);
    expect(digests).not.toEqual(bare.digests);
    expect((await newFiles([folder.project.path('in')], columns)).rows).toEqual(rowsOf(batch().image));
  });

  test('may have a holdout, and a test split whose labels are hidden', async () => {
    const splits = { train: 'in', test: mediaPath('tables/hidden.parquet') };
    const { metrics, open } = await loaded(file('pictures'), table({}, { splits, holdout: { valid: 3 } }));
    expect(metrics).toEqual({ 'train.count': 3, 'valid.count': 3, 'test.count': 2 });
    expect(open('test').targets).toBeUndefined();
  });

  test('is told by its bytes where the file does not say', async () => {
    expect(reds(rowsOf((await loaded(file('bytes'), table())).batch().image))).toEqual([0, 10]);
  });

  test('is chosen by `features` among several, and the model remembers which', async () => {
    expect(await refusal(file('two-pictures'), table())).toMatch(
      /left, right. A model reads one.*`features`/,
    );
    const { batch, columns } = await loaded(file('two-pictures'), table({ features: 'right' }));
    expect(reds(rowsOf(batch().image))).toEqual([20, 30]);
    expect(reds((await fresh('two-pictures', columns)).rows)).toEqual([20, 30]);
  });

  test('is not read if other columns are chosen', async () => {
    const { columns } = await loaded(file('pictures'), table({ ignore: 'image', numeric: 'id' }));
    expect(columns.inputs.vector.table.map(({ name }) => name)).toEqual(['id']);
    expect((await fresh('hidden', columns)).rows).toHaveLength(2);
  });

  test.each([
    ['paths', table(), 'in, row 1 has only the path photos/1.png in "image"'],
    ['pictures', table({ features: ['image', 'id'] }), 'which must be the only input'],
    ['pictures', table({}, { target: 'image' }), 'holds pictures, which cannot be a `target`'],
    ['pictures', table({ rate: 8000 }), '`rate` is for a column of recordings, and none is read'],
    ['features', table({ size: 8 }), '`size` is for a column of pictures or videos, and none is read'],
    ['pictures', table({ resize: 8 }), '`resize` comes before a crop'],
  ])('in %s is refused (%#)', async (name, options, message) => {
    expect(await refusal(file(name), options)).toContain(message);
  });
});

describe('named classes', () => {
  test("keep the file's names and order, also those that train lacks", async () => {
    expect((await loaded(file('pictures'), table())).columns.targets.names).toEqual(NAMES);
    const scored = await loaded(file('pictures'), table({}, { splits: { test: 'in' } }));
    expect(scored.columns.targets.names).toEqual(NAMES.slice(0, 3));
    const tags = await loaded(file('tags'), table({ text: 'tokens' }, { target: 'ner_tags' }));
    expect(tags.columns.targets).toEqual({ kind: 'tags', names: ['O', 'B-PER', 'I-PER', 'B-LOC'] });
    expect([...tags.open().read([0])[0].targets[0].values]).toEqual([1, 0, 3]);
  });

  test('are categories among the features, but numbers for a model that learned from those', async () => {
    const named = await loaded(file('features'), table());
    const numbered = await loaded(file('features'), table({ numeric: ['kind', 'label'] }));
    expect(named.columns.inputs.vector.table[0]).toEqual({
      name: 'kind',
      categories: ['None', 'ant', 'zebra'],
    });
    expect(rowsOf(numbered.batch().targets)).toEqual([[3], [2], [1], [0]]);
    for (const { columns, batch } of [named, numbered])
      expect((await fresh('features', columns)).rows).toEqual(rowsOf(batch().vector));
  });

  test("give way to the format's `labels`", async () => {
    const { classesOf } = await loaded(file('features'), table({ labels: ['a', 'b', 'c', 'd'] }));
    expect(classesOf()).toEqual(['d', 'c', 'b', 'a']);
  });
});

test('numbers that pandas or Arrow calls categories are categories', async () => {
  const { columns } = await loaded(file('categorical'), table());
  const zone = { name: 'zone', categories: ['10', '20', '30'] };
  expect(columns.inputs.vector.table).toEqual([zone]);
  expect(columns.targets.names).toEqual(range(30).map(String));
  expect((await loaded(file('dictionary'), reading('parquet'))).columns.inputs.vector.table[1]).toEqual(zone);
});

test("cells keep the file's own types", async () => {
  const rows = [];
  for await (const { values } of parquetRows({ path: mediaPath('tables/types.parquet'), name: '' }))
    rows.push(values);
  const dates = [new Date('2024-02-29T12:30Z'), new Date('1969-07-20')];
  expect(rows).toEqual([
    [2n ** 53n + 1n, 2n ** 64n - 1n, -(10n ** 20n) - 1n, 1.25, ...dates, 'null', 'été', true],
    Array(9).fill(null),
  ]);
});

describe('a column in the names of folders', () => {
  test('is a column, also for one new file', async () => {
    const { columns, batch } = await loaded({}, table({}, { splits: { train: mediaPath('partitioned') } }));
    expect(columns.inputs.vector.table[0]).toEqual({ name: 'site', categories: ['São Paulo', 'a/b'] });
    const rows = rowsOf(batch().vector);
    expect(rows.map((row) => row.slice(0, 2))).toEqual([
      [0, 0],
      [0, 1],
      [0, 1],
      [1, 0],
    ]);
    const one = await newFiles([mediaPath('partitioned/site=a%2Fb/0.parquet')], columns);
    expect(one.rows).toEqual(rows.slice(1, 3));
  });

  test('may be the target of CSV files, unless they have it themselves', async () => {
    const files = {
      'in/label=cat/year=2023/0.csv': 'size,mass\n1,2\n',
      'in/label=dog/year=2024/0.csv': 'size,mass,Label\n2,3,wolf\n',
      'in/_SUCCESS': '',
    };
    const { columns, classesOf, notices } = await loaded(files, reading('csv', {}, { target: 'label' }));
    expect([classesOf(), notices]).toEqual([['cat', 'wolf'], []]);
    expect(columns.inputs.vector.table[2]).toMatchObject({ name: 'year', mean: 2023.5 });
  });
});
