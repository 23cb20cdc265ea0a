import { describe, expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { readAs } from './support.ts';

const lines = (...rows: string[]) => `${rows.join('\n')}\n`;

test.each([
  [
    'runs of spaces',
    lines('  width   mass kind', '   0.25    1 a', '  10.00 144    b'),
    ['width', 'mass', 'kind'],
    [
      ['0.25', '1', 'a'],
      ['10.00', '144', 'b'],
    ],
  ],
  [
    'columns that are lined up, with empty cells and spaces in cells',
    lines(
      'home town   body mass  kind',
      'New York         1.5  a',
      'Ulm                   b',
      'Rio Claro        7.0  a',
    ),
    ['home town', 'body mass', 'kind'],
    [
      ['New York', '1.5', 'a'],
      ['Ulm', '', 'b'],
      ['Rio Claro', '7.0', 'a'],
    ],
  ],
  [
    "R's row names",
    lines('"x" "kind"', '"1" 0.5 "big cat"', '"2" 0.7 "dog"'),
    ['x', 'kind'],
    [
      ['0.5', 'big cat'],
      ['0.7', 'dog'],
    ],
  ],
  [
    'single quotes',
    lines("x,'kind'", "'1, or 2','it\\'s'", '3,b'),
    ['x', 'kind'],
    [
      ['1, or 2', "it's"],
      ['3', 'b'],
    ],
  ],
  ['doubled single quotes', lines('x;kind', "'a;b';'it''s'"), ['x', 'kind'], [['a;b', "it's"]]],
  [
    'apostrophes',
    lines('x,kind', "'tis,a", "'so',b", "dogs',a"),
    ['x', 'kind'],
    [
      ["'tis", 'a'],
      ["'so'", 'b'],
      ["dogs'", 'a'],
    ],
  ],
  [
    'a carriage return within a line, and two at its end',
    'x,kind\r\r\na\rb,c\r\r\nd,e\r\r\n',
    ['x', 'kind'],
    [
      ['a\rb', 'c'],
      ['d', 'e'],
    ],
  ],
])('a table with %s is read', async (_, content, names, rows) => {
  expect(await readAs(content, 'csv', 'kind')).toMatchObject({ names, rows });
  expect(await readAs(content, 'csv')).toMatchObject({ names, rows });
});

describe.each(['csv', 'tsv'])('in the format %s', (type) => {
  const TEXTS = ['"Open, and', 'plain, one', '"Yes," he said', 'none', 'a 12"', 'two, or, three'];

  test('tabs with no quoting keep every row, whatever the options', async () => {
    const content = lines('kind\ttext', ...TEXTS.map((text) => `a\t${text}`));
    expect((await readAs(content, type, 'kind')).rows).toEqual(TEXTS.map((text) => ['a', text]));
  });

  test('a single column keeps its commas and quotes', async () => {
    const rows = TEXTS.map((text) => [text]);
    expect((await readAs(lines('text', ...TEXTS), { type, text: 'text' })).rows).toEqual(rows);
    expect((await readAs(lines('text', ...TEXTS), type)).rows).toEqual(rows);
    expect((await readAs(lines(...TEXTS), { type, columns: ['text'] })).rows).toEqual(rows);
  });

  test('a single column may be quoted', async () => {
    const content = lines('text', '"a, b"', '"say ""hi""', 'twice"', 'c');
    expect((await readAs(content, { type, text: 'text' })).rows).toEqual([
      ['a, b'],
      ['say "hi"\ntwice'],
      ['c'],
    ]);
  });

  test('two quotes that may or may not join rows are reported', async () => {
    const content = lines('text', '"Open', 'between', 'shut"');
    const { rows, notices } = await readAs(content, { type, text: 'text' });
    expect(rows).toHaveLength(type === 'csv' ? 1 : 3);
    expect(notices).toMatch(/line 2.*`quotes: false`/);
    for (const quotes of [true, false])
      expect(await readAs(content, { type, text: 'text', quotes })).toMatchObject({
        rows: { length: quotes ? 1 : 3 },
        notices: '',
      });
  });

  test('a short row among unquoted ones is reported as that', async () => {
    await expect(readAs(lines('kind\ttext', 'a\t"Yes," he said', 'b', 'a\t"No'), type)).rejects.toThrow(
      'line 3, has 1 cell',
    );
  });
});

test('rows that two quotes join between commas are reported', async () => {
  expect((await readAs(lines('kind,x', 'a,"one', 'b,two"'), 'csv')).notices).toContain(
    'each of which could be a row',
  );
});

describe('a file with no header', () => {
  const FILES = {
    'numbers and a class': ['5.1,3.5,setosa', '4.9,3.0,setosa', '7.0,3.2,versicolor', ''],
    'mostly words, after spaces': [
      '39, State-gov, Male, <=50K',
      '50, ?, Female, >50K',
      '38, Private, Male, <=50K',
    ],
    'spaces, and a quoted name after a tab': [
      '18.0   8   307.0   1\t"big car"',
      '15.0   8   ?       1\t"a long car"',
      '9.0   4   97.00   3\t"van"',
    ],
    messages: ['ham\tGo now, ok', 'spam\t"Free entry', 'ham\tSorry, later'],
    sentences: ['A man is playing a large flute.,yes', 'A woman is slicing some red onions.,no'],
    dates: ['2024-01-05,sun', '2024-01-06,rain'],
  };
  const WIDTHS = [3, 4, 5, 2, 2, 2];

  test.each(Object.entries(FILES).map((entry, at) => [...entry, WIDTHS[at]]))(
    'of %s is told how to name its columns',
    async (_, rows, width) => {
      const content = lines(...rows);
      await expect(readAs(content, 'csv', 'kind')).rejects.toThrow(
        `seems to have no header. List the names of its ${width} columns under the format's \`columns\``,
      );
      const numbered = await readAs(content, { type: 'csv', header: false }, `${width}`);
      expect(numbered.rows).toHaveLength(rows.filter(Boolean).length);
      const columns = range(width).map((at) => `c${at}`);
      expect(await readAs(content, { type: 'csv', columns })).toMatchObject({
        names: columns,
        rows: numbered.rows,
      });
    },
  );

  test('does not lose its first row where no target is named', async () => {
    for (const rows of Object.values(FILES).filter((each) => each !== FILES.sentences))
      await expect(readAs(lines(...rows), 'csv')).rejects.toThrow('seems to have no header');
  });

  test('is not given one by a target that is a value in it', async () => {
    await expect(readAs(lines('ham\thi', 'spam\twin', 'spam\tfree'), 'tsv', 'spam')).rejects.toThrow(
      'no header',
    );
    await expect(readAs(lines('1,14.2', '2,13.1'), 'csv', '1')).rejects.toThrow('no header');
  });

  test('keeps a row that is like the numbers of its columns', async () => {
    expect((await readAs(lines('1,2', '1,2'), { type: 'csv', header: false })).rows).toHaveLength(2);
  });

  test('may have a title', async () => {
    const { rows, notices } = await readAs(lines('|1x3 Notes', '1, a, b', '2, c, d'), {
      type: 'csv',
      columns: ['x', 'y', 'z'],
    });
    expect(rows).toHaveLength(2);
    expect(notices).toContain('line 1, is taken for a title');
  });

  test('may turn out to have one', async () => {
    const content = lines('name,2020', 'a,1');
    expect((await readAs(content, { type: 'csv', header: true })).names).toContain('2020');
    expect(await readAs(content, { type: 'csv', header: true, columns: ['x', 'y'] })).toMatchObject({
      names: ['x', 'y'],
      rows: [['a', '1']],
    });
  });
});

test('cells under a header that has no names for them are reported, and stop nothing', async () => {
  const { rows, notices } = await readAs(lines('v1,v2,,', 'ham,hi,,', 'spam,win, now,'), 'csv', 'v1');
  expect(rows).toHaveLength(2);
  expect(notices).toContain('columns with no name');
});
