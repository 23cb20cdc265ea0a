import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import Ajv from 'ajv';
import { expect, test } from 'vitest';
import '../../src/api/bundled-plugins.ts';
import { parse } from 'yaml';
import { NODE_TYPES } from '../../src/nodes/index.ts';
import { pipelineSchema } from '../../src/pipeline/json-schema.ts';
import { readPipelineFile } from '../../src/pipeline/yaml/files.ts';
import { parseYaml } from '../../src/pipeline/yaml/parse.ts';
import { loadPlugins } from '../../src/plugins/index.ts';
import { command, training } from '../support/engine.ts';
import { ROOT } from '../support/project.ts';

const schemaOf = (types) => JSON.parse(JSON.stringify(pipelineSchema(types)));
const validatorOf = (schema) =>
  new Ajv({ strictTypes: false, inlineRefs: false, code: { optimize: false } }).compile(schema);
const schema = schemaOf(NODE_TYPES);
const isValid = validatorOf(schema);

function validatorFor(file) {
  const { plugins } = readPipelineFile(join(ROOT, file), (source) => parseYaml(source));
  return plugins.length === 0 ? isValid : validatorOf(schemaOf(loadPlugins(plugins, NODE_TYPES).use()));
}

function filesIn(folder, ending) {
  const names = readdirSync(join(ROOT, folder), { recursive: folder !== 'bench' }).filter((name) =>
    name.endsWith(ending),
  );
  return names.map((name) => [`${folder}/${name}`, readFileSync(join(ROOT, folder, name), 'utf8')]);
}

const inDocs = filesIn('docs', '.md').flatMap(([page, text]) =>
  [...text.matchAll(/^```yaml file=(\S+)\n([\s\S]*?)^```$/gm)].map(([, name, block]) => [
    `${name} in ${page}`,
    block,
  ]),
);

test.each([
  ...['pipelines', 'bench', 'test/fixtures'].flatMap((folder) => filesIn(folder, '.yaml')),
  ...inDocs.filter(([, text]) => !/^plugins:/m.test(text)),
])('%s fits the schema', (name, text) => {
  const fits = name.endsWith('.yaml') ? validatorFor(name) : isValid;
  fits(parse(text, { merge: true }));
  expect(fits.errors).toBeNull();
});

test('params, shorthands, downloads and null fit it', () => {
  const train = {
    epochs: '${n}',
    batchSize: '???',
    optimizer: 'sgd',
    ema: 0.9,
    accumulate: [1, 2],
    clipNorm: null,
  };
  const fetch = command(
    ['ls', 1],
    [{ url: 'https://example.org/a.zip', sha256: 'a'.repeat(64), path: '.' }],
    'out',
  );
  isValid({ 'x-shared': {}, ...training({ train, fetch }) });
  expect(isValid.errors).toBeNull();
});

test.each([
  { train: { epoch: 3 } },
  { train: { epochs: 'three' } },
  { train: { epochs: 0 } },
  { train: { type: 'train' } },
  { train: { optimizer: 'adma' } },
  { train: { optimizer: { type: 'sgd', betas: [0.9, 0.9] } } },
  { train: { ema: { decai: 0.9 } } },
  { net: { arch: { type: 'sequential', layers: [{ type: 'dense', units: 'many' }] } } },
  { a: command('ls', [{ uri: 'x' }]) },
])('%j does not', (change) => {
  expect(isValid(training(change))).toBe(false);
});

test('it carries descriptions and defaults, for an editor to show', () => {
  const { allOf } = schema.properties.nodes.additionalProperties.anyOf[0];
  const { properties } = allOf.find((each) => each.if.properties.type.const === 'trainEpoch').then;
  expect(properties.shuffle.default).toBe(true);
  expect(properties.logEvery.description).toMatch(/\w/);
});
