// Writes the Palmer penguins (Gorman, Williams and Fraser; CC0) as CSV. It reads them from the package vega-datasets.
//
//   node penguins.js FILE
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';

const [file] = process.argv.slice(2);
const source = [resolve('index.js'), import.meta.url]
  .flatMap((from) => createRequire(from).resolve.paths('vega-datasets'))
  .map((modules) => join(modules, 'vega-datasets/data/penguins.json'))
  .find(existsSync);
if (!file || !source) {
  console.error(file ? 'The data is not installed. Run: npm install vega-datasets' : 'Name a file to write.');
  process.exit(2);
}

const birds = JSON.parse(readFileSync(source, 'utf8'));
const rows = [Object.keys(birds[0]), ...birds.map(Object.values)];
writeFileSync(file, rows.map((row) => `${row.join(',')}\n`).join(''));
