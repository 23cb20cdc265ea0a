import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { parquetWriteBuffer } from 'hyparquet-writer';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { readers } from '../../src/data/formats/index.ts';
import { run } from '../support/engine.ts';
import { createProject } from '../support/project.ts';
import { loaded, newFiles, refusal, rowsOf, utf16 } from './support.ts';

const LINES = [
  'kind,île,length,mass',
  'Adélie,Far Rock,1.5,3000',
  'Gentoo,Dream,,5000',
  'Adélie,Dream,-0.5,3000',
  'Gentoo,Far Rock,0.5,5000',
];
const CLEAN = `${LINES.join('\n')}\n`;
const OBJECTS = LINES.slice(1).map((line) => {
  const [kind, île, length, mass] = line.split(',');
  return { kind, île, length: length ? Number(length) : null, mass: Number(mass) };
});
const jsonl = (objects) => objects.map((object) => `${JSON.stringify(object)}\n`).join('');
const eachCell = (change, delimiter = ',') =>
  LINES.map((line) => line.split(',').map(change).join(delimiter)).join('\n');
const SEMICOLONS = eachCell((cell) => cell.replace('.', ','), ';');

// length, its gap, mass, Dream, Far Rock. The lengths have the mean 0.5 and the deviation √(2/3).
const FAR = Math.fround(Math.sqrt(1.5));
const EXPECTED = [
  [FAR, 0, -1, 0, 1],
  [0, 1, 1, 1, 0],
  [-FAR, 0, -1, 1, 0],
  [0, 0, 1, 0, 1],
];

const table = (format, more) => ({ format, splits: { train: 'table' }, target: 'kind', ...more });

function parquet(objects, options) {
  const columnData = Object.keys(objects[0]).map((name) => ({
    name,
    data: objects.map((object) => object[name]),
  }));
  return new Uint8Array(parquetWriteBuffer({ columnData, ...options }));
}

const FORMS = {
  csv: {
    'a clean file': CLEAN,
    'a byte-order mark': `\ufeff${CLEAN}`,
    CRLF: CLEAN.replaceAll('\n', '\r\n'),
    'CR alone': CLEAN.replaceAll('\n', '\r'),
    'UTF-16 with tabs, as Excel saves it': utf16(CLEAN.replaceAll(',', '\t').replaceAll('\n', '\r\n')),
    'big-endian UTF-16': utf16(CLEAN).swap16(),
    'UTF-16 without a mark': utf16(CLEAN, ''),
    'Windows-1252': Buffer.from(CLEAN, 'latin1'),
    'accents as two characters': CLEAN.normalize('NFD'),
    gzip: gzipSync(CLEAN),
    'semicolons with decimal commas': SEMICOLONS,
    'points between thousands': SEMICOLONS.replaceAll('000', '.000'),
    'spaces between thousands': SEMICOLONS.replaceAll('000', '\u202f000'),
    'commas between thousands': CLEAN.replaceAll(/(\d)000/g, '"$1,000"'),
    'a line that names the delimiter': `sep=|\n${eachCell((cell) => cell, '|')}`,
    'a title': `Penguins, by kind\n\n${CLEAN}`,
    'a title and notes, padded with commas': `Penguins,,,\nExported,2024-01-02,,\n,,,\n${CLEAN}`,
    'blank rows': `\n${LINES.join('\n\n  \n,,,\n')}\n\n`,
    'stray spaces': eachCell((cell) => `  ${cell.replace(' ', '  ')} `),
    'no-break spaces': CLEAN.replace('Far Rock', 'Far\u00a0Rock'),
    'wide letters and digits': CLEAN.replace('Dream', 'Ｄｒｅａｍ').replace('1.5', '１．５'),
    'quotes and spaces around every cell': eachCell((cell) => ` "${cell}" `),
    'capitals in the header': CLEAN.replace(LINES[0], LINES[0].toUpperCase()),
    'another order of columns': LINES.map((line) => line.split(',').reverse().join(',')).join('\n'),
    'a delimiter at the end of each line': CLEAN.replaceAll('\n', ',\n'),
    "pandas' index": LINES.map((line, row) => `${row === 0 ? '' : row - 1},${line}`).join('\n'),
    'a header that is repeated': [...LINES.slice(0, 3), LINES[0], ...LINES.slice(3)].join('\n'),
    'other spellings of numbers': CLEAN.replace('1.5', '+15e-1')
      .replace('-0.5', '−.50')
      .replace('3000', '3000.0'),
    'a word for what is missing': CLEAN.replace(',,', ',n/a,'),
  },
  tsv: { tabs: CLEAN.replaceAll(',', '\t') },
  jsonl: {
    'a clean file': jsonl(OBJECTS),
    'a mark, CRLF and blank lines': `\ufeff${jsonl(OBJECTS).replaceAll('\n', '\r\n\r\n')}`,
    'UTF-16': utf16(jsonl(OBJECTS)),
    'a key left out for null': jsonl(OBJECTS).replace('"length":null,', ''),
    "Python's NaN": jsonl(OBJECTS).replace('null', 'NaN'),
    'numbers as text': jsonl(OBJECTS).replaceAll(/:([-\d.]+)/g, ':"$1"'),
    'keys in another case and order': jsonl(
      OBJECTS.map(({ kind, ...rest }, row) => (row % 2 ? { ...rest, KIND: kind } : { kind, ...rest })),
    ),
    'one indented list': JSON.stringify(OBJECTS, null, 2),
  },
  parquet: {
    'one row group': parquet(OBJECTS),
    'several row groups': parquet(OBJECTS, { rowGroupSize: 3 }),
    "64-bit numbers and pandas' index": parquet(
      OBJECTS.map((object, row) => ({
        ...object,
        mass: BigInt(object.mass),
        __index_level_0__: BigInt(row),
      })),
    ),
  },
};

const NOTICES = {
  'Windows-1252': 'is read as windows-1252, which gives "île"',
  'a title': 'line 1, is taken for a title',
  'a title and notes, padded with commas': 'line 1, is taken for a title',
  'blank rows': 'line 5, has only empty cells',
  "pandas' index": '"Unnamed: 0" has no name in the file, so it is left out',
  'a header that is repeated': 'line 4, repeats the header',
};

let cleanDigest: string;

describe.each(Object.entries(FORMS))('%s', (format, forms) => {
  test.each(Object.keys(forms))('with %s gives the same stored bytes', async (form) => {
    const data = await loaded({ table: forms[form] }, table(format));
    expect(rowsOf(data.batch().vector)).toEqual(EXPECTED);
    expect(data.classesOf()).toEqual(['Adélie', 'Gentoo', 'Adélie', 'Gentoo']);
    expect(data.notices).toEqual(NOTICES[form] ? [expect.stringContaining(NOTICES[form])] : []);
    cleanDigest ??= (await loaded({ table: CLEAN }, table('csv'))).digests.train;
    expect(data.digests.train).toBe(cleanDigest);
  });
});

const many = (line) =>
  `kind,x\n${range(40)
    .map((row) => `${'ab'[row % 2]},${line(row)}`)
    .join('\n')}`;

test.each([
  ['a short row', CLEAN.replace('Dream,,', 'Dream,'), 'table, line 3, has 3 cells, but there are 4 columns'],
  ['a long row', CLEAN.replace('-0.5', '-0,5'), 'table, line 4, has 5 cells'],
  [
    'a long row where lines end in a delimiter',
    CLEAN.replaceAll('\n', ',\n').replace('-0.5', '-0,5'),
    'table, line 4, has "3000" in column 5',
  ],
  [
    'a row below a cell of two lines',
    `${CLEAN}Gentoo,"Far\nRock",1,2\nGentoo,1\n`,
    'table, line 8, has 2 cells',
  ],
  [
    'text among numbers',
    CLEAN.replace('-0.5', 'about 1'),
    'table, line 4: "length" is a column of numbers, but holds "about 1"',
  ],
  [
    "a spreadsheet's error",
    CLEAN.replace('1.5', '#DIV/0!'),
    'table, line 2: "length" is a column of numbers',
  ],
  ['a number too large', CLEAN.replace('1.5', '1e99'), 'table, line 2: "length" holds 1e99'],
  [
    'an ambiguous comma',
    'kind;x\na;1,234\nb;2',
    'table, line 2: "x" holds 1,234, in which "," may mark decimals or thousands',
  ],
  ['an ambiguous point among semicolons', 'kind;x\na;2\nb;1.234', 'table, line 3: "x" holds 1.234'],
  ['a quote that is never closed', CLEAN.replace('Dream,,', '"Dream,,'), 'table, line 3: a quote'],
  ['a quote that a later row closes', 'kind,x\na,1\n"b,2\n"a",3\nb,4', 'table, line 3: a quote'],
  ['a row of totals', `${CLEAN}Total,,1.5,16000\n`, 'table, line 6, sums up'],
  ['no target in any row', 'kind,x\n,1\n,2', 'No row of table has a value for the target'],
  ['prices as targets', 'kind,x\n$12,1\n$15,2', 'table, line 2: the target is "$12"'],
  ['units in its cells', 'kind,x\na,1.5kg\nb,2 kg', 'The column "x" holds numbers with a unit'],
  [
    'a row of units',
    CLEAN.replace('\n', '\nname,place,mm,g\n'),
    'table, line 2: "length" is a column of numbers',
  ],
  [
    'text among numeric targets',
    'kind,x\n1.5,1\n2.5,2\nlots,3',
    'table, line 4: the target is a number in most rows, but here it is "lots"',
  ],
  [
    'a target that is not there',
    CLEAN.replace('kind', 'kinds'),
    'no column "kind", which `target` names. Did you mean "kinds"?',
  ],
  ['no header', '1.5,2\n3,4\n', 'table, line 1, should name the columns'],
  ['a column twice', CLEAN.replace('mass', 'Length'), 'two columns called "length"'],
  ['only a header', LINES[0], 'The split train has no samples: there are none in table'],
  ['nothing', '', 'The split train has no samples'],
  [
    'two encodings',
    Buffer.concat([Buffer.from(CLEAN), Buffer.from(LINES[1], 'latin1')]),
    'table is read as utf-8, but line 6 is not in that encoding',
  ],
  ['a zero byte', CLEAN.replace('Dream', 'Dr\0eam'), 'table, line 3, has a zero byte'],
  ['a workbook', 'PK\x03\x04 and so on', 'Excel workbook'],
  ['gzip that was cut short', gzipSync(CLEAN).subarray(0, 40), 'table is gzipped, but cannot be unpacked'],
  ['only identifiers', many((row) => `bird${row}`), 'no column to learn from, since it leaves out x'],
  [
    'dates that do not show their order',
    many((row) => `0${1 + (row % 3)}/02/2024`),
    'table, line 2: "x" holds "01/02/2024", in which the day or the month may come first. Give the format `dates: dayFirst`',
  ],
  ['prices', many((row) => `$${row % 3}.50`), 'The column "x" holds numbers with a sign'],
])('a CSV file with %s is refused', async (_, content, message) => {
  expect(await refusal({ table: content }, table('csv'))).toContain(message);
});

test.each([
  ['jsonl', 'a line that was cut short', jsonl(OBJECTS).slice(0, -9), 'table, line 4, is not JSON'],
  ['jsonl', 'a line that is no object', `${jsonl(OBJECTS)}3\n`, 'table, line 5, is not an object'],
  ['jsonl', 'nothing but lists', jsonl([{ kind: 'a', x: [1] }]), 'since it leaves out x'],
  ['jsonl', 'no target', jsonl([{ x: 1 }]), 'table has no column "kind"'],
  ['parquet', 'its end cut off', parquet(OBJECTS).subarray(0, 100), 'table is not a whole Parquet file'],
  ['csv', 'Parquet in it', parquet(OBJECTS), 'Set `format: parquet`'],
])('a %s file with %s is refused', async (format, _, content, message) => {
  expect(await refusal({ table: content }, table(format))).toContain(message);
});

test.each([
  [{ ignore: 'weight' }, 'no column "weight", which `ignore` names'],
  [{ features: 'mass', ignore: 'length' }, 'both say which columns are read'],
  [{ features: ['mass', 'kind'] }, '"kind" is the target'],
  [{ numeric: 'île' }, 'table, line 2: "île" is a column of numbers'],
  [{ tokens: 'words' }, '`tokens` is for a column of free text'],
])('the options %j are refused', async (options, message) => {
  expect(await refusal({ table: CLEAN }, table({ type: 'csv', ...options }))).toContain(message);
});

test('options settle what a file leaves open', async () => {
  const format = {
    type: 'csv',
    columns: ['id', 'Kind', 'x', 'zip'],
    delimiter: ':',
    decimal: ',',
    missing: -999,
    ignore: 'id',
    categorical: 'zip',
  };
  const data = await loaded({ table: 'p:NA:1,250:10\nq:EU:1,750:9\nr:NA:-999:10' }, table(format));
  expect(data.columns.inputs.vector.table).toEqual([
    { name: 'x', mean: 1.5, std: 0.25, gaps: true },
    { name: 'zip', categories: ['9', '10'] },
  ]);
  expect(data.classesOf()).toEqual(['NA', 'EU', 'NA']);
});

test('quotes within a cell are characters, and a quoted cell may hold anything', async () => {
  const data = await loaded(
    { table: 'kind,x\na,5\'10" tall\nb,"one, ""two""\nthree"\na,"""Hi,\nyou"" she said"\n' },
    table('csv'),
  );
  expect(data.columns.inputs.vector.table[0].categories).toEqual([
    '"Hi, you" she said',
    '5\'10" tall',
    'one, "two" three',
  ]);
});

test('`labels` names numbered classes', async () => {
  const format = { type: 'csv', labels: ['no', 'yes', '2 stars'] };
  const data = await loaded({ table: 'kind,x\n1,1\n0,2\n2.0,3\n' }, table(format));
  expect(data.classesOf()).toEqual(['yes', 'no', '2 stars']);
});

describe('texts between tabs', () => {
  async function pairsIn(content, more) {
    const project = createProject({ table: content });
    const reader = readers.create(readers.choose({ type: 'tsv', text: ['A', 'b'], ...more }));
    const reading = { target: 'kind', split: 'train', warn: () => undefined };
    const samples = reader.read({ inputs: { path: project.path('table'), name: 'table' } }, reading);
    return (await Readable.from(samples).toArray()).map(({ inputs }) => [
      inputs()[0].text,
      inputs()[0].second,
    ]);
  }
  const lines = (rows) => rows.map((row) => `1\t${row.join('\t')}\n`).join('');
  const HEADER = 'kind\ta\tb\n';
  const UNQUOTED = {
    'a quote that nothing closes': [
      ['"Open', 'x'],
      ['"Whole."', '"Yes," he said.'],
    ],
    'a quote that a later row closes': [
      ['x', '"Open'],
      ['y', 'and shut"'],
    ],
  };

  test.each(Object.entries(UNQUOTED))('are read as they stand, with %s', async (_, rows) => {
    expect(await pairsIn(HEADER + lines(rows))).toEqual(rows);
    expect(await pairsIn(HEADER + lines(rows).replace('\n', '\t\n'))).toEqual(rows);
    expect(await pairsIn(lines(rows), { columns: ['kind', 'a', 'b'] })).toEqual(rows);
  });

  test('may be quoted, as pandas and Python write them', async () => {
    const rows = [...Object.values(UNQUOTED).flat(), ['a\ttab', 'two\nlines'], ['three\n\nlines', '"']];
    const quoted = (cell) => (/["\t\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
    for (const some of [rows, ...rows.map((row) => [row])])
      expect(await pairsIn(HEADER + lines(some.map((row) => row.map(quoted))))).toEqual(some);
  });

  test('follow `quotes` where the file does not tell', async () => {
    const content = HEADER + lines([['"Whole."', 'x']]);
    expect(await pairsIn(content)).toEqual([['Whole.', 'x']]);
    expect(await pairsIn(content, { quotes: false })).toEqual([['"Whole."', 'x']]);
  });

  test('keep their spaces and accents with `verbatim`', async () => {
    const rows = [[' e\u0301\u00a0b ', 'x']];
    expect(await pairsIn(HEADER + lines(rows))).toEqual([['é b', 'x']]);
    expect(await pairsIn(HEADER + lines(rows), { verbatim: true })).toEqual(rows);
  });

  test('are not joined in the format csv either, and a doubt is reported', async () => {
    const content = HEADER + lines(UNQUOTED['a quote that a later row closes']);
    const { notices, metrics } = await loaded({ table: content }, table({ type: 'csv', text: 'a' }));
    expect(metrics['train.count']).toBe(2);
    expect(notices).toEqual([expect.stringMatching(/line 2: a quote .* `quotes: false` or `quotes: true`/)]);
  });
});

test('a file longer than any buffer is read whole, in each encoding', async () => {
  const text = `kind,x\r\n${range(20_000)
    .map((row) => `é${row % 2},      ${row}\r\n`)
    .join('')}`;
  for (const content of [text, utf16(text), Buffer.from(text, 'latin1')]) {
    const { columns, metrics } = await loaded({ table: content }, table('csv'));
    expect([metrics['train.count'], columns.targets.names]).toEqual([20_000, ['é0', 'é1']]);
    expect(columns.inputs.vector.table[0].mean).toBeCloseTo(9999.5);
  }
});

test('a folder of tables is one table, whatever else lies in it', async () => {
  const files = {
    'table/part10.CSV': [LINES[0], ...LINES.slice(3)].join('\n'),
    'table/part9.csv': LINES.slice(0, 3).join('\n'),
    'table/~$part9.csv': 'x',
  };
  expect(rowsOf((await loaded(files, table('csv'))).batch().vector)).toEqual(EXPECTED);
  expect(await refusal({ ...files, 'table/part11.csv': 'kind,mass\na,1' }, table('csv'))).toContain(
    'table/part9.csv has the column "île", but table/part11.csv does not',
  );
});

test.each([
  ['a few whole numbers', '1,0,1', {}, { kind: 'classes', names: ['0', '1'] }],
  ['fractions', '1,0.5,1', {}, { kind: 'values', shape: [1] }],
  ['whole numbers that do not repeat', '10,25,30,45,50,65', {}, { kind: 'values', shape: [1] }],
  ['many whole numbers', range(30).join(), {}, { kind: 'values', shape: [1] }],
  ['whole numbers listed as numeric', '1,0,1', { numeric: 'kind' }, { kind: 'values', shape: [1] }],
  [
    'fractions listed as categorical',
    '1,0.5,1',
    { categorical: 'kind' },
    { kind: 'classes', names: ['0.5', '1'] },
  ],
  ['truth in any case', 'TRUE,false,True', {}, { kind: 'classes', names: ['false', 'true'] }],
])('a target of %s', async (_, targets, options, column) => {
  const content = `kind,x\n${targets
    .split(',')
    .map((target, row) => `${target},${row}`)
    .join('\n')}`;
  expect((await loaded({ table: content }, table({ type: 'csv', ...options }))).columns.targets).toEqual(
    column,
  );
});

test('what may be a slip is pointed out', async () => {
  const { notices } = await loaded(
    { table: 'kind,x,zip,none,id\nCat,Dream,01234,,1\ncat,Dream.,20500,,2' },
    table('csv'),
  );
  for (const part of [
    'both "Cat" and "cat"',
    'both "Dream" and "Dream."',
    'codes such as 01234',
    '"none" is empty',
    '"id" is an identifier, so it is left out',
  ])
    expect(notices.join('\n')).toContain(part);
});

describe('statistics and categories', () => {
  const OTHER = 'mass,name,île,length,kind\n8000,Pingu,Atlantis,0.5,Gentoo\n,Tux,Dream,,Gentoo\n';
  const AS_TRAINED = [
    [0, 0, 4, 0, 0],
    [0, 1, 0, 1, 0],
  ];

  test('come from train alone', async () => {
    const data = await loaded(
      { table: CLEAN, other: OTHER },
      table('csv', { splits: { train: 'table', test: 'other' } }),
    );
    expect(rowsOf(data.batch('test').vector)).toEqual(AS_TRAINED);
    expect(data.digests.train).toBe((await loaded({ table: CLEAN }, table('csv'))).digests.train);
    expect(data.notices).toEqual([
      'In the split test, "île" has 1 value that train lacks, taken as missing: Atlantis.',
    ]);
  });

  test('leave out what is held out', async () => {
    const data = await loaded({ table: many((row) => row ** 2) }, table('csv', { holdout: { valid: 0.5 } }));
    const values = [...data.batch().vector.values];
    expect(values.reduce((a, b) => a + b)).toBeCloseTo(0, 4);
    expect(values.reduce((total, value) => total + value ** 2, 0)).toBeCloseTo(20, 4);
  });

  test("are the model's on data that has no train split, and classes match by name", async () => {
    const { columns } = await loaded({ table: CLEAN }, table('csv'));
    const batch = (await loaded({ other: OTHER }, table('csv', { splits: { test: 'other' } }))).batch(
      'test',
      columns,
    );
    expect(rowsOf(batch.vector)).toEqual(AS_TRAINED);
    expect([...batch.targets.values]).toEqual([1, 1]);
  });

  test('serve new files, whose rows come back as they stand', async () => {
    const { project, columns } = await loaded(
      {
        table: CLEAN,
        'new.csv': `Sightings\n${OTHER}`,
        'new.jsonl': jsonl(OBJECTS),
        'bad.csv': OTHER.replace('8000', 'heavy'),
        'less.csv': 'mass,length\n1,2',
      },
      table('csv'),
    );
    const warnings = [];
    const found = await newFiles([project.path('new.csv'), project.path('new.jsonl')], columns, {
      batchSize: 4,
      warn: (message) => warnings.push(message),
    });
    expect(found.rows).toEqual([...AS_TRAINED, ...EXPECTED]);
    expect(found.batches.map(({ samples }) => samples.length)).toEqual([4, 2]);
    expect(found.samples[0]).toEqual({
      number: 0,
      name: `${project.path('new.csv')}, line 3`,
      row: { mass: '8000', name: 'Pingu', île: 'Atlantis', length: '0.5', kind: 'Gentoo' },
    });
    expect(warnings).toEqual([
      expect.stringContaining('taken for a title'),
      expect.stringContaining('"île" has values that the training data lacked'),
    ]);
    await expect(newFiles([project.path('bad.csv')], columns)).rejects.toThrow(
      'bad.csv, line 2: The column "mass" holds "heavy"',
    );
    await expect(newFiles([project.path('less.csv')], columns)).rejects.toThrow(
      'less.csv has no column "île", which the model reads',
    );
  });

  test.each([
    [
      'an unseen class',
      OTHER.replace('Gentoo', 'King'),
      'other, line 2 has the class "King", which train lacks',
    ],
    [
      'text where train has numbers',
      OTHER.replace('8000', 'heavy'),
      'other, line 2: "mass" is a column of numbers',
    ],
    ['a column less', 'kind,mass,length\nGentoo,1,2', 'has no column "île", which train has'],
  ])('a test split with %s is refused', async (_, other, message) => {
    expect(
      await refusal({ table: CLEAN, other }, table('csv', { splits: { train: 'table', test: 'other' } })),
    ).toContain(message);
  });

  test("a model's own word for a missing value holds on other data", async () => {
    const files = { table: 'kind,x\na,1\nb,-999\na,3' };
    const { columns, batch } = await loaded(files, table({ type: 'csv', missing: -999 }));
    const other = await loaded(files, table('csv', { splits: { test: 'table' } }));
    expect(rowsOf(batch().vector)).toEqual([
      [-1, 0],
      [0, 1],
      [1, 0],
    ]);
    expect(other.batch('test', columns)).toEqual(batch());
  });

  test('stay those of the model that a new one starts from', async () => {
    const data = (path) => ({ type: 'loadData', ...table('csv', { splits: { train: path } }) });
    const nodes = {
      old: data('old'),
      fresh: data('fresh'),
      net: { type: 'buildModel', data: 'old', arch: 'mlp' },
      next: { type: 'buildModel', from: 'net', data: 'fresh' },
    };
    const report = await run(
      createProject({
        old: CLEAN,
        fresh: CLEAN.replaceAll('000', '').replaceAll('Dream', 'Far Rock'),
        'pipeline.yaml': { nodes },
      }),
    );
    expect(report.results.next.definition).toBe(report.results.net.definition);
  });

  test('a few whole numbers are a quantity to a model that predicts one', async () => {
    const { columns } = await loaded({ table: 'kind,x\n0.5,1\n2,3' }, table('csv'));
    const other = await loaded({ table: 'kind,x\n7,1\n3,3' }, table('csv', { splits: { test: 'table' } }));
    expect(rowsOf(other.batch('test', columns).targets)).toEqual([[7], [3]]);
  });

  test('many whole numbers are classes to a model that has them', async () => {
    const content = `kind,x\n${range(30)
      .map((row) => `${100 - row},${row}`)
      .join('\n')}`;
    const { columns } = await loaded({ table: content }, table({ type: 'csv', categorical: 'kind' }));
    const other = await loaded({ table: content }, table('csv', { splits: { test: 'table' } }));
    expect([...other.batch('test', columns).targets.values]).toEqual(range(30).reverse());
  });
});

test('a column of free text is read as tokens, also from new files', async () => {
  const files = {
    table: jsonl([
      { kind: 'a', Body: 'good film' },
      { kind: 'b', Body: 'bad' },
    ]),
    'new.csv': 'body\nbad new film\n',
  };
  const { project, columns, batch } = await loaded(files, table({ type: 'jsonl', text: 'body' }));
  expect(rowsOf(batch().tokens)).toEqual([
    [6, 5, 2, 0],
    [4, 2, 0, 0],
  ]);
  expect((await newFiles([project.path('new.csv')], columns)).rows).toEqual([[4, 3, 5, 2]]);
});
