// The rules of docs/architecture.md for imports. Types count too.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { alg, Graph } from '@dagrejs/graphlib';
import { expect, test } from 'vitest';
import { ROOT } from './support/project.ts';

/** From the top. A folder imports only from those after it. */
const LAYERS = [
  ...[
    'bin',
    'cli',
    'index.ts',
    'api',
    'xirl',
    'objectives',
    'report',
    'runs',
    'import',
    'plugins',
    'nodes',
    'pipeline',
    'engine',
  ],
  ...['expressions', 'downloads', 'evaluation', 'training', 'models', 'data', 'compute', 'tensors', 'common'],
];

const SOURCE = join(ROOT, 'src');
const files = readdirSync(SOURCE, { recursive: true }).filter((name) => name.endsWith('.ts'));
const imports = files.flatMap((from) =>
  [...readFileSync(join(SOURCE, from), 'utf8').matchAll(/\b(?:from |import |import\()'(\.[^']+)'/g)].map(
    ([, path]) => ({
      from,
      to: join(dirname(from), path),
    }),
  ),
);
const layerOf = (file) => file.split('/')[0];
const rankOf = (file) => LAYERS.indexOf(layerOf(file));

test('every folder is a layer, and every import is found', () => {
  expect(new Set(files.map(layerOf))).toEqual(new Set(LAYERS));
  expect(imports.length).toBeGreaterThan(files.length);
  expect(imports.filter(({ to }) => !files.includes(to))).toEqual([]);
});

test('no import points upwards', () => {
  expect(imports.filter(({ from, to }) => rankOf(to) < rankOf(from))).toEqual([]);
});

test('no imports form a cycle', () => {
  const graph = new Graph();
  for (const { from, to } of imports) graph.setEdge(from, to);
  expect(alg.findCycles(graph)).toEqual([]);
});

test('the engine and the pipeline know no tensors', () => {
  const knowsTensors = (file) => rankOf(file) >= rankOf('evaluation') && layerOf(file) !== 'common';
  expect(
    imports.filter(({ from, to }) => ['engine', 'pipeline'].includes(layerOf(from)) && knowsTensors(to)),
  ).toEqual([]);
});
