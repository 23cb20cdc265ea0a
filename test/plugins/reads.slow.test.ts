// What a plugin reads by itself is in its version, or is refused with the way to declare it.
import { createHash } from 'node:crypto';
import { cpSync, readdirSync, readFileSync, statSync, symlinkSync, utimesSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { loadPipeline, png } from '../../dist/index.js';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import { createProject, reportOf } from '../support/project.ts';

const HEAD = `import * as fs from 'node:fs'; import * as fsp from 'node:fs/promises'; import * as children from 'node:child_process';
import * as crypto from 'node:crypto'; import * as http from 'node:http'; import { tmpdir } from 'node:os'; import { promisify } from 'node:util'; import { text } from 'node:stream/consumers';
import { declareInputs, defineAugmentation, defineLayer, defineListener, defineLoss, defineMetric, defineNode, defineReader, floats, link, tf } from 'pipe-ml';
`;
const node = (name, value, options = '{}') =>
  `export const ${name} = defineNode({ type: '${name}', options: ${options}, reports: { n: null }, run: async ({ options }) => ({ metrics: { n: Number(await (${value})) } }) });\n`;
const manifest = (name) => JSON.stringify({ name, version: '1.0.0' });
const HELPER = {
  'node_modules/helper/package.json': manifest('helper'),
  'node_modules/other/package.json': manifest('other'),
  'node_modules/other/index.js': 'exports.n = 1;',
  'node_modules/helper/own.txt': '7',
  'node_modules/helper/index.js': `const fs = require('fs');
exports.id = Math.random() + Date.now() + Object.keys(process.env).length + process.env.DEBUG + process.env.HELPER_MODE;
exports.read = (path) => fs.readFileSync(path, 'utf8');
exports.later = (path) => new Promise((done, fail) => setTimeout(() => { try { done(exports.read(path)); } catch (error) { fail(error); } }));
exports.own = () => exports.read(__dirname + '/own.txt');`,
};

/** A project with one node for each expression, which reports its value. */
function projectOf(values, { top = '', files = {} } = {}) {
  const names = Object.keys(values);
  return createProject({
    ...{ 'n.txt': '1', 'n.cjs': 'module.exports = 1;', 'n.mjs': 'export default 1;', 'some/a.txt': '1' },
    ...HELPER,
    ...files,
    'n.ts': `${HEAD}${names.map((name) => node(name, values[name])).join('')}import helper from 'helper';\n${top}`,
    'pipeline.yaml': { plugins: 'n.ts', nodes: Object.fromEntries(names.map((type) => [type, { type }])) },
  });
}

const runWith = async (project, env = {}) =>
  reportOf(await project.start(['run', 'pipeline.yaml', '--json', '--keep-going', '-j', '1'], { env }).done);
const valuesOf = ({ steps }) =>
  Object.fromEntries(steps.map(({ id, metrics, error }) => [id, error ?? metrics.n]));
const each = (values, value) => Object.fromEntries(Object.keys(values).map((name) => [name, value]));
const firsts = (cases) => Object.fromEntries(Object.entries(cases).map(([name, [value]]) => [name, value]));

function holds(project, text) {
  return readdirSync(project.path('artifacts'), { recursive: true }).some((name) => {
    const path = project.path(`artifacts/${name}`);
    return statSync(path).isFile() && readFileSync(path, 'utf8').includes(text);
  });
}

const recordsOf = (project) =>
  readdirSync(project.path('artifacts/store/records'), { recursive: true }).filter((name) =>
    name.endsWith('.json'),
  );

async function serve(body) {
  const server = createServer((_, response) => response.end(body));
  await new Promise((ready) => server.listen(0, '127.0.0.1', ready));
  onTestFinished(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

const FILE = "files: ['n.txt']";
const READS = {
  sync: ["fs.readFileSync('n.txt', 'utf8')", FILE],
  callback: ["promisify(fs.readFile)('n.txt', 'utf8')", FILE],
  promise: ["fsp.readFile('n.txt', 'utf8')", FILE],
  stream: ["text(fs.createReadStream('n.txt'))", FILE],
  handle: ["fsp.open('n.txt').then((file) => file.readFile('utf8'))", FILE],
  copied: [
    "fsp.mkdtemp(tmpdir() + '/n').then((to) => (fs.copyFileSync('n.txt', to + '/a'), fs.readFileSync(to + '/a', 'utf8')).slice(0, fs.rmSync(to, { recursive: true })))",
    FILE,
  ],
  listing: ["fs.readdirSync('some').length", "files: ['some']"],
  existence: ["1 + +fs.existsSync('flag')", "files: ['flag']"],
  byPackage: ["helper.read('n.txt')", FILE],
  byPackageLater: ["helper.later('n.txt')", FILE],
  required: ["require(__dirname.concat('/n.cjs'))", "files: ['n.cjs']"],
  imported: ["import(__dirname.concat('/n.mjs')).then((module) => module.default)", "files: ['n.mjs']"],
  variable: ['process.env.LEVEL', "env: ['LEVEL']"],
  program: ["children.execSync('cat n.txt')", "ignore: ['cat']"],
  programLater: [
    "promisify(children.execFile)('cat', ['n.txt']).then(({ stdout }) => stdout)",
    "ignore: ['cat']",
  ],
};
const EDITS = {
  'n.txt': '2',
  'n.cjs': 'module.exports = 2;',
  'n.mjs': 'export default 2;',
  'some/b.txt': '',
  flag: '',
};

describe('in a step', () => {
  test('what is in no key is refused, with its line and the way to declare it', async () => {
    const url = await serve('1');
    const cases = {
      ...READS,
      fetched: [`fetch('${url}')`, "ignore: ['127.0.0.1']"],
      requested: [`http.get('${url}')`, "ignore: ['127.0.0.1']"],
      computedPackage: ["import('oth'.concat('er'))", "files: ['node_modules/other/index.js']"],
      everyVariable: ['Object.keys(process.env).length', "ignore: ['process.env']"],
      random: ['Math.random()', "ignore: ['random']"],
      randomBytes: ['crypto.randomBytes(1)[0]', "ignore: ['random']"],
      randomTensor: ['tf.randomNormal([1]).dataSync()[0]', "ignore: ['random']"],
      now: ['Date.now()', "ignore: ['clock']"],
      today: ['new Date().getDay()', "ignore: ['clock']"],
      caught: ["(() => { try { return fs.readFileSync('n.txt'); } catch { return 0; } })()", FILE],
    };
    const report = await runWith(projectOf(firsts(cases)), { LEVEL: '1' });
    for (const [at, [name, [, declaration]]] of Object.entries(cases).entries()) {
      expect.soft(report.step(name).error, name).toContain(`declareInputs({ ${declaration} })`);
      // These are called with none of the plugin's frames on the stack.
      if (!['imported', 'byPackageLater', 'computedPackage'].includes(name))
        expect.soft(report.step(name).error, name).toContain(`n.ts:${at + 4}:`);
    }
  });

  test('what is declared is read, and a change of it reruns', async () => {
    const top = `declareInputs({ files: ['n.txt', 'n.cjs', 'n.mjs', 'some', 'flag'], env: ['LEVEL'], ignore: ['cat'] });`;
    const project = projectOf(firsts(READS), { top });
    expect(valuesOf(await runWith(project, { LEVEL: '1' }))).toEqual(each(READS, 1));
    expect((await runWith(project, { LEVEL: '1' })).ran).toEqual([]);
    project.write(EDITS);
    expect(valuesOf(await runWith(project, { LEVEL: '1' }))).toEqual({ ...each(READS, 2), variable: 1 });
    expect((await runWith(project, { LEVEL: '3' })).step('variable').metrics.n).toBe(3);
  });

  test('a program that is allowed still needs the files that it is given declared', async () => {
    const project = projectOf({ n: READS.program[0] }, { top: "declareInputs({ ignore: ['cat'] });" });
    expect((await runWith(project)).step('n').error).toContain(FILE);
  });

  test('so does native code', async () => {
    const width = (file) =>
      `sharp('${file}').toBuffer({ resolveWithObject: true }).then(({ info }) => info.width)`;
    const picture = png({ shape: [1, 7, 1], dtype: 'uint8', values: new Uint8Array(7) });
    const project = projectOf(
      { declared: width('a.png'), undeclared: width('b.png') },
      {
        top: "import sharp from 'sharp'; declareInputs({ files: ['a.png'] });",
        files: { 'a.png': picture, 'b.png': picture },
      },
    );
    symlinkSync(join(import.meta.dirname, '../../node_modules/sharp'), project.path('node_modules/sharp'));
    expect(valuesOf(await runWith(project))).toEqual({
      declared: 7,
      undeclared: expect.stringContaining("files: ['b.png']"),
    });
  });

  test('temporary files, packages and credentials need no declaration', async () => {
    const written = (path) =>
      `((path) => { fs.writeFileSync(path, '7'); const n = fs.readFileSync(path, 'utf8'); fs.rmSync(path); return n; })(${path})`;
    const values = {
      folder: `fsp.mkdtemp(tmpdir() + '/n').then((at) => ${written("at + '/a'")}.slice(0, fs.rmSync(at, { recursive: true })))`,
      byTime: written("tmpdir() + '/n' + Date.now()"),
      byChance: written("tmpdir() + '/n' + Math.random().toString(36).slice(2)"),
      byId: written("tmpdir() + '/' + crypto.randomUUID()"),
      lazily: "import('helper').then((module) => module.default.own())",
      ownFile: 'helper.own()',
      token: 'process.env.HF_TOKEN.length',
      logged: '(console.log({ took: performance.now() }), new Date(7).getTime())',
    };
    expect(valuesOf(await runWith(projectOf(values), { HF_TOKEN: 'abcdefg' }))).toEqual(each(values, 7));
  });

  test('every kind of component is held to it, in create too', async () => {
    const read = (name) => `fs.readFileSync('${name}.txt')`;
    const on = { model: 'net', data: 'data' };
    const train = { type: 'trainEpoch', ...on, epochs: 1, batchSize: 8 };
    const project = createProject({
      ...clusters(),
      ...Object.fromEntries(['format', 'layer', 'loss', 'metric'].map((name) => [`${name}.txt`, ''])),
      'n.ts': `${HEAD}export default [
defineReader({ type: 'own', create: () => ({ roles: [], *read() { yield { name: 'a', inputs: () => [floats([1], [${read('format')}.length])] }; } }) }),
defineLayer({ type: 'own', create: () => ({ build: ({ shape }) => (${read('layer')}, { shape, apply: (x) => x }) }) }),
defineLoss({ type: 'own', create: () => (${read('loss')}, { takes: ['classes'], sum: (x) => tf.sum(x) }) }),
defineMetric({ type: 'own', create: () => ({ takes: ['classes'], reports: {}, start: () => ({ add() { ${read('metric')}; }, result: () => ({ metrics: {} }) }) }) }),
];`,
      'pipeline.yaml': {
        plugins: 'n.ts',
        nodes: {
          data: CLUSTER_DATA,
          net: { type: 'buildModel', data: 'data', arch: 'mlp' },
          format: { type: 'loadData', format: 'own', splits: { train: {} } },
          layer: { type: 'buildModel', data: 'data', arch: { type: 'sequential', layers: ['own', 'dense'] } },
          loss: { ...train, loss: 'own' },
          metric: { type: 'validate', ...on, metrics: ['own'] },
        },
      },
    });
    const report = await runWith(project);
    for (const id of ['format', 'layer', 'loss@1', 'metric'])
      expect.soft(report.step(id).error).toContain(`files: ['${id.replace('@1', '')}.txt']`);
  });

  test('it reads what it is handed, changes none of it, and cannot damage a download', async () => {
    const url = await serve('7');
    const download = { url: `${url}/n.txt`, sha256: createHash('sha256').update('7').digest('hex') };
    const values = {
      inside: ["fs.readFileSync(options.from + '/' + fs.readdirSync(options.from)[0])", 'some'],
      matched: ["fs.readFileSync(options.from + '/a.txt')", 'some/*.txt'],
      unmatched: ["fs.readFileSync(options.from + '/b.csv')", 'some/*.txt'],
      written: ["fs.writeFileSync(options.from, '0')", 'some/a.txt'],
      spoiled: ["(children.execSync('tee ' + options.from, { input: '0' }), 7)", download],
      intact: ['fs.readFileSync(options.from)', download],
    };
    const parts = Object.entries(values).map(([name, [value]]) => node(name, value, '{ from: link.file }'));
    const nodes = Object.entries(values).map(([type, [, from]]) => [type, { type, from }]);
    const project = createProject({
      ...{ 'some/a.txt': '7', 'some/b.csv': '7' },
      'n.ts': `${HEAD}declareInputs({ ignore: ['tee'] });\n${parts.join('')}`,
      'pipeline.yaml': { plugins: 'n.ts', nodes: Object.fromEntries(nodes) },
    });
    expect(valuesOf(await runWith(project))).toEqual({
      ...each(values, 7),
      unmatched: expect.stringContaining("files: ['some/b.csv']"),
      written: expect.stringContaining('changes some/a.txt'),
    });
    expect(project.read('some/a.txt')).toBe('7');
    expect((await project.run('intact', '--force', 'intact')).step('intact').metrics.n).toBe(7);
  });

  test('files that a model predicts for are reads too', async () => {
    const options = '{ model: link.model }';
    const project = createProject({
      ...clusters(),
      'n.ts': HEAD + node('n', "options.model.predict('x.npy').next().then(() => 1)", options),
      'pipeline.yaml': {
        plugins: 'n.ts',
        nodes: {
          data: CLUSTER_DATA,
          net: { type: 'buildModel', data: 'data', arch: 'mlp' },
          n: { type: 'n', model: 'net' },
        },
      },
    });
    expect((await runWith(project)).step('n').error).toContain("files: ['x.npy']");
  });

  test('an input that changes after it was hashed gives no result', async () => {
    const value = "(fs.writeFileSync('n.txt', '2'), 1)";
    const project = projectOf({ n: value }, { top: `declareInputs({ ${FILE} });` });
    expect((await runWith(project)).step('n').error).toMatch(/n\.txt, which n\.ts reads, is not as it was/);
  });
});

test('an option that is a credential reaches its plugin, and not the store', async () => {
  const options = '{ apiToken: z.string() }';
  const reader = `export const own = defineReader({ type: 'own', options: ${options}, create: ({ apiToken }) => ({ roles: [],
    *read() { for (const name of apiToken) yield { name, inputs: [floats([1], [1])] }; } }) });`;
  const apiToken = 'tok-51c2e9';
  const project = createProject({
    'n.ts': `${HEAD}import { z } from 'pipe-ml';\n${node('n', 'options.apiToken.length', options)}${reader}`,
    'pipeline.yaml': {
      plugins: 'n.ts',
      nodes: {
        n: { type: 'n', apiToken },
        data: { type: 'loadData', format: { type: 'own', apiToken }, splits: { train: {} } },
      },
    },
  });
  const report = await project.run();
  expect([report.step('n').metrics.n, report.step('data').metrics['train.count']]).toEqual([10, 10]);
  expect(holds(project, apiToken)).toBe(false);
});

describe('as it loads', () => {
  test('each read is recorded, and no value of a variable is kept', async () => {
    const reads = ['sync', 'listing', 'existence', 'required'].map((name) => `Number(${READS[name][0]})`);
    const top = `const n = ${reads.join(' + ')} + (process.env.LEVEL ?? '').length; process.env.HF_TOKEN;`;
    const project = projectOf({ sum: 'n' }, { top });
    const sum = async (env) => (await runWith(project, env)).step('sum');
    expect((await sum()).metrics.n).toBe(4);
    for (const [at, name] of ['n.txt', 'some/b.txt', 'flag', 'n.cjs'].entries()) {
      project.write({ [name]: EDITS[name] });
      expect((await sum()).metrics.n, name).toBe(5 + at);
    }
    expect((await sum({ HF_TOKEN: 'tok-1' })).status).toBe('cached');
    expect((await sum({ LEVEL: 'very-private' })).metrics.n).toBe(20);
    expect(holds(project, 'very-private')).toBe(false);

    const moved = createProject();
    cpSync(project.folder, moved.folder, { recursive: true });
    expect((await moved.run()).ran).toEqual([]);
  });

  test('a plugin that reads nothing has the key that 0.1.0 gave it', async () => {
    const project = createProject({
      ...HELPER,
      'n.ts': `import { defineNode } from 'pipe-ml';\nimport helper from 'helper';\n${node('n', 'helper.own()')}`,
      'pipeline.yaml': { plugins: 'n.ts', nodes: { n: { type: 'n' } } },
    });
    await project.run();
    expect(recordsOf(project)).toEqual([
      '78/96681707c750308f081cbda351eec541c8d3a15d3a0c355d9492f6684533eb.json',
    ]);
  });

  test('what cannot be recorded is refused, but not to a listener', async () => {
    const top = "const start = Date.now(); children.execSync('true');";
    const project = projectOf({ n: '1' }, { top });
    expect((await project.pipe('run', 'pipeline.yaml')).stderr).toMatch(/reads the clock[\s\S]*n\.ts:6/);
    const onEnd =
      "() => fs.writeFileSync('heard.txt', fs.readFileSync('n.txt') + process.env.PATH + Math.random())";
    project.write({
      'n.ts': HEAD + node('n', '1'),
      'hear.ts': `${HEAD}${top} export default defineListener({ type: 'hear', create: () => ({ onEnd: ${onEnd} }) });`,
      'pipeline.yaml': { plugins: ['n.ts', 'hear.ts'], nodes: { n: { type: 'n' } } },
    });
    await project.run();
    expect(project.read('heard.txt')).toMatch(/^1/);
  });
});

describe('a package whose inner file changes under one version', () => {
  const shared = (folder) => ({
    [`${folder}/package.json`]: manifest('shared'),
    [`${folder}/index.js`]: "exports.n = require('./inner.js');",
    [`${folder}/inner.js`]: 'module.exports = 1;',
  });
  const top = "import shared from 'shared';";

  test('is seen if it is linked, also by a program that stays up', async () => {
    const project = projectOf({ n: 'shared.n' }, { top, files: shared('packages/shared') });
    symlinkSync(project.path('packages/shared'), project.path('node_modules/shared'));
    const pipeline = await loadPipeline(project.path('pipeline.yaml'));
    const { env } = process;
    expect(valuesOf(await pipeline.run())).toEqual({ n: 1 });
    project.write({ 'packages/shared/inner.js': 'module.exports = 2;' });
    expect(valuesOf(await pipeline.run())).toEqual({ n: 2 });
    expect(process.env === env).toBe(true);
    expect((await project.run()).ran).toEqual([]);
  });

  test.each([
    ['copied from a folder', { 'package.json': '{"dependencies": {"shared": "file:../shared"}}' }, 0],
    ['edited where it was installed', {}, 3600],
  ])('is seen if it is %s', async (_, files, secondsLater) => {
    const project = projectOf(
      { n: 'shared.n' },
      { top, files: { ...shared('node_modules/shared'), ...files } },
    );
    await project.run();
    project.write({ 'node_modules/shared/inner.js': 'module.exports = 2;' });
    const time = Date.now() / 1000 + secondsLater;
    utimesSync(project.path('node_modules/shared/inner.js'), time, time);
    expect(valuesOf(await project.run())).toEqual({ n: 2 });
  });
});
