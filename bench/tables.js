// How the time and the memory of loading grow with the rows of a table or a text. It reads /proc, so it needs Linux.
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parquetWriteFile } from 'hyparquet-writer';
import { chosen, condaProgram, inScratch, PIPE, printTable, scaled, watched } from './tools.js';

const WORDS = 'the a ship sea film dull fine long odd about rain cats and of'.split(' ');
const ROWS_AT_ONCE = 10_000;

const sentence = (row) =>
  Array.from({ length: 12 }, (_, at) => WORDS[Math.floor(row / (at + 1) ** 3) % WORDS.length]).join(' ');

const COLUMNS = {
  id: (row) => row + 1,
  day: (row) => new Date((18_000 + (row % 1000)) * 864e5).toISOString().slice(0, 10),
  shop: (row) => `shop${row % 37}`,
  price: (row) => ((row * 7919) % 100_003) / 100,
  count: (row) => row % 13,
  label: (row) => 'abc'[row % 3],
};

const cellsOf = (row) => Object.entries(COLUMNS).map(([name, cell]) => [name, cell(row)]);

function writeLines(path, rows, line, header = '') {
  writeFileSync(path, header);
  for (let start = 0; start < rows; start += ROWS_AT_ONCE) {
    const length = Math.min(ROWS_AT_ONCE, rows - start);
    appendFileSync(path, Array.from({ length }, (_, at) => `${line(start + at)}\n`).join(''));
  }
}

/** How each is written, the options of its node, and the call that reads it in pandas. */
const FORMATS = {
  csv: {
    write: (path, rows) =>
      writeLines(path, rows, (row) => cellsOf(row).map(([, cell]) => cell), `${Object.keys(COLUMNS)}\n`),
    options: 'format: csv, target: label',
    peer: 'read_csv("rows")',
  },
  jsonl: {
    write: (path, rows) => writeLines(path, rows, (row) => JSON.stringify(Object.fromEntries(cellsOf(row)))),
    options: 'format: jsonl, target: label',
    peer: 'read_json("rows", lines=True)',
  },
  parquet: {
    write(filename, length) {
      const columnData = Object.entries(COLUMNS).map(([name, cell]) => ({
        name,
        data: Array.from({ length }, (_, row) => cell(row)),
      }));
      parquetWriteFile({ filename, columnData, rowGroupSize: 50_000 });
    },
    options: 'format: parquet, target: label',
    peer: 'read_parquet("rows")',
  },
  text: {
    write: (path, rows) => writeLines(path, rows, (row) => `${sentence(row)} ${row % 1000}`),
    options: 'format: {type: text, tokens: words}',
    peer: 'read_csv("rows", sep="\\t", header=None)',
  },
};

/** The processor time of this process's children that have ended. Linux counts it in hundredths of a second. */
function childSeconds() {
  const fields = readFileSync('/proc/self/stat', 'utf8').split(') ').at(-1).split(' ');
  return (Number(fields[13]) + Number(fields[14])) / 100;
}

async function cost(words, folder) {
  const before = childSeconds();
  const { megabytes, stdout } = await watched(words, folder);
  return { seconds: childSeconds() - before, megabytes: Math.round(megabytes), stdout };
}

async function measure(folder, { write, options, peer }, rows, python) {
  write(join(folder, 'rows'), rows);
  const node = `{type: loadData, ${options}, splits: {train: rows}, holdout: {valid: 0.1}}`;
  writeFileSync(join(folder, 'pipeline.yaml'), `nodes: {data: ${node}}`);
  const pipe = await cost([...PIPE, 'run', 'pipeline.yaml', '--json'], folder);
  const [{ metrics }] = JSON.parse(pipe.stdout).steps;
  if (metrics['train.count'] + metrics['valid.count'] !== rows) throw new Error('pipe lost rows.');
  return {
    pipe,
    pandas: await cost([python, '-c', `import pandas; assert len(pandas.${peer}) == ${rows}`], folder),
  };
}

export async function tables() {
  const python = condaProgram('pandas', ['pandas', 'pyarrow'], 'python');
  const few = scaled(100_000, 1000);
  const [formats] = chosen(Object.keys(FORMATS));
  const table = [];
  for (const format of formats) {
    const sizes = [];
    for (const rows of [few, 10 * few])
      sizes.push(await inScratch((folder) => measure(folder, FORMATS[format], rows, python)));
    for (const program of ['pipe', 'pandas']) {
      const [small, large] = sizes.map((size) => size[program]);
      table.push({
        format,
        program,
        [`${few} rows (s)`]: small.seconds,
        [`${10 * few} rows (s)`]: large.seconds,
        ratio: large.seconds / small.seconds,
        'memory (MB)': `${small.megabytes}, ${large.megabytes}`,
      });
    }
  }
  printTable(
    'Loading rows, in processor time. pipe also holds out, encodes and stores them, and pandas only reads them',
    table,
  );
}
