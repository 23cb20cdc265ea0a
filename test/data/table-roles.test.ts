import { describe, expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { collator } from '../../src/data/batching/collate.ts';
import { calendarOf, momentOf, parseDate } from '../../src/data/formats/tables/dates.ts';
import { conventionsOf } from '../../src/data/loading/conventions.ts';
import { textFromArray } from '../../src/data/modalities/modality.ts';
import { loaded, newFiles, readAs, refusal, rowsOf } from './support.ts';

const tableOf = (header: string, row: (at: number) => string, count = 40) =>
  `${[header, ...range(count).map(row)].join('\n')}\n`;
const column = (name: string, cell: (at: number) => unknown) =>
  tableOf(`kind,x,${name}`, (at) => `${'ab'[at % 2]},${at % 3},${cell(at)}`, 60);
const node = (format, more?: object) => ({ format, splits: { train: 'table' }, target: 'kind', ...more });

test.each([
  ['No.', (at) => at + 1, 'leftOut'],
  ['shuffled', (at) => (7 * at) % 60, 'leftOut'],
  ['PassengerId', (at) => 900 + 3 * at, 'leftOut'],
  ['#1 ID', (at) => 900 + 3 * (at % 50), 'leftOut'],
  ['Name', (at) => `"Surname${at}, Mr. Given Second"`, 'leftOut'],
  ['Ticket', (at) => (at % 4 ? 31_000 + 3 * at : `AB/${at} ${11 * at}`), 'leftOut'],
  ['key', (at) => `${at}f3a-9c${at}x`, 'leftOut'],
  ['shop_id', (at) => at % 5, 'number'],
  ['paid', (at) => 900 + 3 * at, 'number'],
  ['price index', (at) => 100 + 2 * at, 'number'],
  ['school', (at) => ['some college but no degree', 'high school or less'][at % 2], 'category'],
  ['day', (at) => new Date(at * 864e5).toISOString(), 'date'],
  ['review', (at) => `a dull film about ${at} ships`, 'text'],
  ['感想', (at) => `この映画は${at}回見ても面白いと思います`, 'text'],
])('the column %s has its role', async (name, cell, role) => {
  const { roles, notices } = await readAs(column(name, cell), 'csv', 'kind');
  expect(roles).toEqual({ kind: 'target', x: 'number', [name]: role });
  expect(notices.includes(`"${name}"`)).toBe(role === 'leftOut' || role === 'text');
});

test('a long run of numbers is row numbers wherever it starts, and a short one may be years', async () => {
  const roleIn = async (rows) =>
    (
      await readAs(
        tableOf('kind,x,n', (at) => `a,${at % 3},${1900 + at}`, rows),
        'csv',
        'kind',
      )
    ).roles.n;
  expect([await roleIn(120), await roleIn(200)]).toEqual(['number', 'leftOut']);
});

test('a column that tells the target is reported, and left out if it is named like it', async () => {
  const row = (at) => `${at % 2},${['neg', 'pos'][at % 2]},${'abcd'[at % 4]},${at % 3},${at * at}`;
  const content = tableOf('kind,kindName,alive,kind_of_day,x', row, 100);
  const { roles, notices } = await readAs(content, 'csv', 'kind');
  expect(roles).toMatchObject({ kindName: 'leftOut', alive: 'category', kind_of_day: 'number' });
  expect(notices.split('\n')).toEqual([
    expect.stringContaining('"kindName" is the target under another name'),
    expect.stringContaining('"alive" tells the target in each of 100 rows'),
  ]);
  const kept = await readAs(content, { type: 'csv', categorical: ['kindName', 'alive'] }, 'kind');
  expect(kept).toMatchObject({ roles: { kindName: 'category' }, notices: '' });
});

test('a column of lists is left out, unless it is asked for', async () => {
  const table = '{"kind":"a","x":1,"tags":null}\n{"kind":"b","x":3,"tags":["new"]}';
  const { batch, notices } = await loaded({ table }, node('jsonl'));
  expect(rowsOf(batch().vector)).toEqual([[-1], [1]]);
  expect(notices).toEqual([expect.stringContaining('"tags" holds lists, so it is left out')]);
  expect(await refusal({ table }, node({ type: 'jsonl', features: 'tags' }))).toContain('holds a list');
});

test("a file that shows no decimal mark has train's, unless commas part its cells", async () => {
  const files = {
    table: 'kind\tx\na\t1.249,0\nb\t1.251,0\n',
    other: 'kind\tx\na\t1.252\n',
    'new.csv': 'kind,x\na,1252.000\n',
    'commas.csv': 'kind,x\na,1.000\n',
  };
  const splits = { train: 'table', test: 'other' };
  const { project, columns, batch, facts } = await loaded(files, node('csv', { splits }));
  expect(rowsOf(batch('test').vector)).toEqual([[2]]);
  const conventions = conventionsOf({ type: 'csv' }, 'kind', facts);
  const paths = ['other', 'new.csv', 'commas.csv'].map((name) => project.path(name));
  expect((await newFiles(paths, columns, { conventions })).rows).toEqual([[2], [2], [-1249]]);
});

test("a file's name is not in the key, so it does not decide how the file is read", async () => {
  const content = 'x\n"a\nb"\nc\n';
  const options = { format: 'csv', splits: { train: 'a.csv', test: 'a.tsv' } };
  const { metrics } = await loaded({ 'a.csv': content, 'a.tsv': content }, options);
  expect(metrics).toEqual({ 'train.count': 2, 'test.count': 2 });
});

test('options overrule what a column looks like', async () => {
  const content = tableOf('kind,id,name,note', (at) => `a,${at},n${at},a dull film about ${at} ships`);
  const rolesWith = async (options) =>
    Object.values((await readAs(content, { type: 'csv', ...options }, 'kind')).roles).slice(1);
  expect(await rolesWith({ numeric: 'id', categorical: ['name', 'note'] })).toEqual([
    'number',
    'category',
    'category',
  ]);
  expect(await rolesWith({ text: 'name', features: 'id' })).toEqual(['number', 'text', 'leftOut']);
  expect(await rolesWith({ features: ['id', 'note'] })).toEqual(['number', 'leftOut', 'text']);
  await expect(rolesWith({ features: 'name' })).rejects.toThrow('Take it out of `features`');
});

test('a column that is all there is to learn from is kept', async () => {
  expect(
    (
      await readAs(
        tableOf('kind,t', (at) => `a,${at}`),
        'csv',
        'kind',
      )
    ).roles.t,
  ).toBe('number');
  expect(
    (
      await readAs(
        tableOf('kind,t', (at) => `a,Red Shoe${at}`),
        'csv',
        'kind',
      )
    ).roles.t,
  ).toBe('text');
});

test('a model of text alone is told how to leave the other columns out', async () => {
  const { open, columns } = await loaded(
    { table: column('review', (at) => `a dull film about ${at} ships`) },
    node('csv'),
  );
  expect(() => collator(open(), { inputs: { tokens: columns.inputs.tokens } })).toThrow(
    "also a table of x. Name the columns of text under the format's `text`",
  );
});

test('two columns of sentences are a pair, and a third is left out', async () => {
  const sentence = (words, at) => `${'word '.repeat(words)}${at}`;
  const content = tableOf(
    'b,short,a,kind',
    (at) => `${sentence(9, at)},${sentence(5, at)},${sentence(12, at)},x`,
  );
  const { roles, samples } = await readAs(content, 'csv', 'kind');
  expect(roles.short).toBe('leftOut');
  expect((await readAs(content.replace('short', 'sentence1'), 'csv', 'kind')).roles.sentence1).toBe('text');
  expect(samples[0].inputs).toMatchObject([
    { text: sentence(9, 0), second: sentence(12, 0), cell: ['b', 'a'] },
  ]);
});

test.each([
  ['csv', (digits) => tableOf('x', (at) => digits[at], 4)],
  ['jsonl', (digits) => digits.map((each) => `{"x":${each}}\n`).join('')],
])('whole numbers in %s keep all their digits', async (format, write) => {
  const digits = [
    '9007199254740993',
    '9007199254740992',
    '-9007199254740993',
    '123456789012345678901234567890123456789012',
  ];
  expect((await readAs(write(digits), format)).samples.map(({ inputs }) => inputs[0].cells[0])).toEqual(
    digits,
  );
});

test('long fractions, and digits within a text, stay as they are in JSON', async () => {
  const { rows } = await readAs(
    '{"a": 0.12345678901234567891, "b": "x: 12345678901234567890", "c": 1234567890123456}',
    'jsonl',
  );
  expect(rows).toEqual([[Number('0.12345678901234567891'), 'x: 12345678901234567890', 1234567890123456]]);
});

describe('a word that could be a missing value', () => {
  const cellsIn = ({ samples }) => samples.map(({ target, inputs }) => [target, ...inputs[0].cells]);

  test('is a text where the file has types, except among numbers', async () => {
    const objects = [
      { kind: 'null', land: 'NA', x: 1 },
      { kind: 'None', land: null, x: 'NA' },
      { kind: null, land: 'DE', x: 2 },
    ];
    const read = await readAs(objects.map((each) => JSON.stringify(each)).join('\n'), 'jsonl', 'kind');
    expect(cellsIn(read)).toEqual([
      ['null', 'NA', 1],
      ['None', null, null],
      [undefined, 'DE', 2],
    ]);
    expect(read.notices).toBe('');
  });

  test('is reported in CSV, and `missing` settles it', async () => {
    const content = 'kind,land,x\nnull,NA,1\nNone,DE,\nNA,FR,2\n';
    const read = await readAs(content, 'csv', 'kind');
    expect(cellsIn(read)).toEqual([
      ['null', null, 1],
      ['None', 'DE', null],
      [undefined, 'FR', 2],
    ]);
    for (const part of [
      '"null" is taken for a class',
      '"land", "NA" is taken for a missing',
      '"kind", "NA"',
      '`missing: []`',
    ])
      expect(read.notices).toContain(part);
    const settled = await readAs(content, { type: 'csv', missing: [] }, 'kind');
    expect(cellsIn(settled)).toEqual([
      ['null', 'NA', 1],
      ['None', 'DE', null],
      ['NA', 'FR', 2],
    ]);
    expect(settled.notices).toBe('');
  });

  test('is a category in new files if the model has that category', async () => {
    const files = {
      table: '{"kind":"a","land":"NA","x":1}\n{"kind":"b","land":"DE","x":3}',
      'new.csv': 'land,x\nNA,NA\nn/a,3\n',
    };
    const { project, columns } = await loaded(files, node('jsonl'));
    expect((await newFiles([project.path('new.csv')], columns, { warn: expect.unreachable })).rows).toEqual([
      [0, 1, 0],
      [0, 0, 1],
    ]);
  });
});

describe('dates', () => {
  const isoOf = (text, order?: 'dayFirst' | 'monthFirst' | 'yearFirst') => {
    const date = parseDate(text);
    const moment = date && momentOf(date, order);
    return moment && new Date(Math.round(moment * 864e5)).toISOString().slice(0, 16);
  };

  test('are read in their usual spellings', () => {
    const days = [
      '2024-03-25',
      '2024/3/25',
      '25.03.2024',
      '3/25/24',
      '25-Mar-24',
      '25. März 2024',
      '25 de marzo de 2024',
      '25 марта 2024',
      'March 25th, 2024',
      'Mon, 25 Mar 2024',
      '2024年3月25日',
      '2024. 3. 25.',
      '2024-Mar-25',
      '20240325',
    ];
    for (const text of days) expect(isoOf(text), text).toBe('2024-03-25T00:00');
    const times = [
      '2024-03-25T13:05:00.000Z',
      '2024-03-25 13:05+02:00',
      '3/25/2024 1:05:00 PM',
      '3/25/2024 1:05 PM EST',
      '25.03.2024 13:05 CEST',
      '2024-03-25 13:05:00 +0100 CET',
      '2024-03-25T13:05:00+01:00[Europe/Paris]',
      'Mon Mar 25 13:05:00 2024',
      'Mon Mar 25 13:05:00 +0000 2024',
      'Mon Mar 25 13:05:00 PDT 2024',
      'Mon Mar 25 2024 13:05:00 GMT+0100 (Central European Standard Time)',
      'March 25, 2024 at 1:05 PM',
      '25/Mar/2024:13:05:00 +0000',
      '20240325T130500Z',
      '20240325130500',
    ];
    for (const text of times) expect(isoOf(text), text).toBe('2024-03-25T13:05');
    expect(isoOf('Mar-2024')).toBe('2024-03-01T00:00');
    for (const text of [
      'Room 2024',
      '2024',
      '2023-02-29',
      '20230229',
      '31240325',
      '20240325136100',
      '13/13/2024',
      '12 Foo 2024',
      '10.0.0.1',
      '01/02/2024',
    ])
      expect(isoOf(text), text).toBeUndefined();
    expect(
      (['dayFirst', 'monthFirst', 'yearFirst'] as const).map((order) =>
        isoOf('01/02/03', order)?.slice(0, 10),
      ),
    ).toEqual(['2003-02-01', '2003-01-02', '2001-02-03']);
  });

  test('give their place in the year, the month, the week and the day', () => {
    // 2 July is day 183 of 366 from 0, and was a Tuesday.
    const month = (2 * Math.PI) / 31;
    const expected = [0, -1, Math.sin(month), Math.cos(month), 0, 0, 1, 0, 0, 0, 0, 1, 0];
    expect(calendarOf(Date.UTC(2024, 6, 2, 6) / 864e5, true)).toEqual(
      expected.map((value) => expect.closeTo(value)),
    );
  });

  test('take the order that their column shows, also in new files', async () => {
    const files = {
      table: 'kind,day\na,01/02/2024\nb,13/02/2024\na,\n',
      'new.csv': 'day\n01/02/2024\n2024-02-13\n',
      'other.csv': 'day\n02/13/2024\n',
    };
    const { project, columns, batch, notices } = await loaded(files, node('csv'));
    const rows = rowsOf(batch().vector);
    expect(rows.map((row) => row.slice(0, 2))).toEqual([
      [-1, 0],
      [1, 0],
      [0, 1],
    ]);
    expect(notices).toEqual([expect.stringContaining('read day first')]);
    expect((await newFiles([project.path('new.csv')], columns)).rows).toEqual(rows.slice(0, 2));
    await expect(newFiles([project.path('other.csv')], columns)).rejects.toThrow(
      'has its dates day first, but holds "02/13/2024"',
    );
  });

  test('may be digits alone, if all of their column is and it is not listed as numeric', async () => {
    const featureOf = async (cells, format = 'csv') => {
      const table = `kind,day\na,${cells[0]}\nb,${cells[1]}\n`;
      const { columns, batch, notices } = await loaded({ table }, node(format));
      return { ...columns.inputs.vector.table[0], rows: rowsOf(batch().vector), notices };
    };
    expect(await featureOf([20240131, 20240201])).toEqual({
      ...(await featureOf(['2024-01-31', '2024-02-01'])),
      notices: [expect.stringMatching(/"day" is a date, as 20240131 is.*`numeric`/)],
    });
    expect(await featureOf([20240131, 20240133])).toMatchObject({ mean: 20240132 });
    const numeric = { type: 'csv', numeric: ['day'] };
    expect(await featureOf([20240131, 20240201], numeric)).toMatchObject({ mean: 20240166 });
  });

  test('take the order that `dates` gives', async () => {
    const { columns } = await loaded(
      { table: 'kind,day\na,01/02/1970\nb,01/04/1970\n' },
      node({ type: 'csv', dates: 'monthFirst' }),
    );
    expect(columns.inputs.vector.table).toMatchObject([
      { date: { order: 'monthFirst', clock: false }, mean: 2, std: 1 },
    ]);
  });

  test.each([
    ['13/02/2024\nb,02/14/2024', 'has dates in two orders: "13/02/2024" (table, line 2) and "02/14/2024"'],
    ['2024-01-01\nb,2024-01-02\na,soon', 'table, line 4: "day" is a column of dates, but holds "soon"'],
  ])('are refused as in %j', async (cells, message) => {
    expect(await refusal({ table: `kind,day\na,${cells}\n` }, node('csv'))).toContain(message);
  });
});

describe('rows with no target', () => {
  const TRAIN = 'kind,x\n0,1\n1,3\n';
  const splits = { train: 'table', test: 'other' };

  test('are counted, and set apart before anything is held out or learned', async () => {
    const row = (at) => `${at % 5 === 2 ? '' : 'ab'[at % 2]},${at * at}`;
    const options = node('csv', { holdout: { valid: 0.25 } });
    const data = await loaded({ table: tableOf('kind,x', row, 20) }, options);
    expect(data.metrics).toEqual({ 'train.count': 12, 'valid.count': 4, 'trainUnlabelled.count': 4 });
    expect(data.notices).toEqual([
      expect.stringContaining('4 of the 20 rows of train have no target, such as table, line 4'),
    ]);
    expect([...data.open('trainUnlabelled').places]).toEqual([2, 7, 12, 17]);
    expect(data.batch('trainUnlabelled').targets).toBeUndefined();
    const without = await loaded({ table: tableOf('kind,x', row, 20).replaceAll(/^,.*\n/gm, '') }, options);
    expect(data.digests).toMatchObject(without.digests);
  });

  test('may be limited, and keep their places', async () => {
    const table = tableOf('kind,x', (at) => `${at % 2 ? '' : 'ab'[at % 4 ? 1 : 0]},${at}`, 18);
    const { open } = await loaded({ table }, node('csv', { limit: { trainUnlabelled: 3 } }));
    const split = open('trainUnlabelled');
    const cells = split.read(range(3)).map(({ vector }) => JSON.parse(textFromArray(vector[0]))[0]);
    expect([split.count, ...split.places]).toEqual([3, ...cells]);
  });

  test.each([
    ['all hidden as -1', TRAIN, '-1,1\n-1,2', { 'test.count': 2 }, false],
    ['some hidden as -1', TRAIN, '-1,1\n1,2', { 'test.count': 1, 'testUnlabelled.count': 1 }, true],
    ['a class -1 that train has', 'kind,x\n-1,1\n1,3\n', '-1,1\n-1,2', { 'test.count': 2 }, true],
    ['a quantity that is -1 once', 'kind,x\n0.5,1\n1,3\n', '-1,1\n2,2', { 'test.count': 2 }, true],
    ['a quantity that is hidden', 'kind,x\n0.5,1\n1,3\n', '-1.0,1\n-1.0,2', { 'test.count': 2 }, false],
  ])('in a test split with %s', async (_, table, rows, counts, hasTargets) => {
    const data = await loaded({ table, other: `kind,x\n${rows}\n` }, node('csv', { splits }));
    expect(data.metrics).toEqual({ 'train.count': 2, ...counts });
    expect(!!data.open('test').targets).toBe(hasTargets);
  });

  test('include those whose named class is -1, and objects with no such key', async () => {
    const { samples } = await readAs(
      '{"kind":1,"x":1}\n{"kind":-1,"x":2}\n{"x":3}',
      { type: 'jsonl', labels: ['no', 'yes'] },
      'kind',
    );
    expect(samples.map(({ target }) => target)).toEqual(['yes', undefined, undefined]);
  });
});

test("a test file's class with a full stop is train's", async () => {
  const files = { table: 'kind,x\n<=50K,1\n>50K,2\n', other: 'kind,x\n>50K.,3\n<=50K.,4\n' };
  const data = await loaded(files, node('csv', { splits: { train: 'table', test: 'other' } }));
  expect(data.classesOf('test')).toEqual(['>50K', '<=50K']);
  expect(data.notices[0]).toContain('">50K." is taken for train\'s ">50K"');
});
