// A large model is stored by tensor. Whatever leaves the store is a whole file, and what is lost is made again at the least cost.
import { execFileSync } from 'node:child_process';
import { appendFileSync, cpSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { loadModel } from '../../dist/index.js';
import { clusters, readWeights } from '../support/data.ts';
import { command, flipByte, run } from '../support/engine.ts';
import {
  blobAt,
  bytesBelow,
  digestOf,
  filesBelow,
  largeTraining,
  loseToPowerCut,
  partsOf,
  WIDE_BYTES,
} from '../support/large.ts';
import { createProject, PIPE, reportOf } from '../support/project.ts';

const NODES = {
  last: { type: 'checkpoint', model: 'train', keepLast: 2, to: 'kept' },
  shipped: { type: 'export', model: 'last', to: 'out/model.safetensors' },
  sum: command('cksum < ${nodes.train.weights} > out/sum.txt', [], 'out/sum.txt'),
};

/** A project in which the pipeline has run, and what that run printed. */
let [scene, first] = [];
beforeAll(async () => {
  scene = createProject({ ...clusters(), 'pipeline.yaml': largeTraining(NODES) }, { keep: true });
  first = await scene.run('-j', '1', '--remote', 'remote');
});
afterAll(() => scene.remove());

function trainedProject() {
  const project = createProject();
  cpSync(scene.folder, project.folder, { recursive: true, preserveTimestamps: true });
  return project;
}

const weightsOf = (id) => first.step(id).outputs.weights;
const digestAt = (project, name) => digestOf(readFileSync(project.path(name)));
const rescued = (project) =>
  filesBelow(project.path('artifacts/rescued')).filter((path) => !path.endsWith('.gitignore'));

test('the store and the remote hold a frozen tensor once, and only the store has features', () => {
  for (const folder of ['artifacts', 'remote']) {
    expect(bytesBelow(scene.path(folder))).toBeGreaterThan(WIDE_BYTES);
    expect(bytesBelow(scene.path(folder))).toBeLessThan(WIDE_BYTES + 1e6);
  }
  const [before, after] = ['train@2', 'train@3'].map((id) => partsOf(scene, weightsOf(id)));
  const changed = Object.keys(after).filter((name) => after[name] !== before[name]);
  expect(changed).toEqual(['head.bias', 'head.weight', 'neck.bias', 'neck.weight']);
  // One for each split, whatever the number of epochs.
  expect(filesBelow(scene.path('artifacts/store/features'))).toHaveLength(2);
  expect(filesBelow(scene.path('remote')).filter((path) => path.includes('features'))).toEqual([]);
});

test('--json gives a listing for what is stored by tensor, and a path for the rest', () => {
  const { weights, optimizer } = first.step('train@3').outputs;
  expect(weights).toEqual({ digest: weights.digest, path: null, listing: blobAt(scene, weights.digest) });
  expect(optimizer).toEqual({ digest: optimizer.digest, path: blobAt(scene, optimizer.digest) });
});

describe('outside the store', () => {
  test("a command's input, an export and a checkpoint are one whole safetensors file", () => {
    const parts = partsOf(scene, weightsOf('train@3'));
    const weights = readWeights(scene.path('kept/last.safetensors'));
    expect(Object.keys(weights)).toHaveLength(8);
    for (const [name, values] of Object.entries(weights))
      expect(digestOf(new Uint8Array(Float32Array.from(values).buffer)), name).toBe(
        digestOf(readFileSync(parts[name])),
      );
    for (const name of ['out/model.safetensors', 'kept/epoch-3.safetensors'])
      expect(digestAt(scene, name), name).toBe(digestAt(scene, 'kept/last.safetensors'));
    const sum = execFileSync('cksum', { input: readFileSync(scene.path('kept/last.safetensors')) });
    expect(scene.read('out/sum.txt')).toBe(sum.toString());
  });

  test('a checkpoint folder lists the digests of its files, prunes its own, and rescues an edited one', async () => {
    const project = trainedProject();
    const expectListed = (...names) => {
      const { files } = JSON.parse(project.read('kept/manifest.json'));
      expect(Object.keys(files).filter((name) => name.endsWith('.safetensors'))).toEqual(names);
      expect(readdirSync(project.path('kept')).sort()).toEqual(
        [...Object.keys(files), 'manifest.json'].sort(),
      );
      for (const [name, digest] of Object.entries(files))
        expect(digestAt(project, `kept/${name}`)).toBe(digest);
    };
    expectListed('last.safetensors', 'epoch-2.safetensors', 'epoch-3.safetensors');

    await project.run('--set', 'train.epochs=4');
    expectListed('last.safetensors', 'epoch-3.safetensors', 'epoch-4.safetensors');
    expect(rescued(project)).toEqual([]);

    appendFileSync(project.path('kept/last.safetensors'), 'mine');
    const edited = digestAt(project, 'kept/last.safetensors');
    expect((await project.run()).ran).toEqual([]);
    expectListed('last.safetensors', 'epoch-2.safetensors', 'epoch-3.safetensors');
    expect(rescued(project).map((path) => digestOf(readFileSync(path)))).toEqual([edited]);
  });

  test('a file is rescued if the store has lost one of its tensors', async () => {
    const project = trainedProject();
    const before = digestAt(project, 'out/model.safetensors');
    flipByte(partsOf(project, weightsOf('train@3'))['head.weight']);
    project.write({ 'pipeline.yaml': largeTraining({ shipped: { ...NODES.shipped, model: 'net' } }) });
    await project.run('shipped');
    expect(rescued(project).map((path) => digestOf(readFileSync(path)))).toEqual([before]);
  });
});

describe('pipe get', () => {
  test('writes the file that a digest of --json, of latest/ or of a manifest names', async () => {
    const project = trainedProject();
    const { files } = JSON.parse(project.read('kept/manifest.json'));
    const words = project
      .read('artifacts/latest/pipeline/train/weights.how-to-get.txt')
      .match(/^pipe (.*)/m)[1];
    expect(words).toBe(`get ${weightsOf('train@3').digest} --to weights.safetensors`);
    expect((await project.pipe(...words.split(' '))).stdout).toMatch(/^Wrote weights.safetensors \(9.1 MB\)/);
    expect(digestAt(project, 'weights.safetensors')).toBe(files['last.safetensors']);

    const path = project.path('weights.safetensors');
    const { stdout } = await project.pipe('get', files['epoch-2.safetensors'], '--to', path, '--json');
    expect(JSON.parse(stdout)).toEqual({ ok: true, path, bytes: statSync(path).size });
    expect(digestAt(project, 'weights.safetensors')).toBe(files['epoch-2.safetensors']);
    expect(rescued(project)).toEqual([]);

    const line = `"$0" "$1" get ${weightsOf('train@3').digest} --to /dev/stdout | cksum`;
    const sum = execFileSync('sh', ['-c', line, process.execPath, PIPE], { cwd: project.folder });
    expect(sum.toString()).toBe(project.read('out/sum.txt'));

    project.write({ 'mine.json': 'mine' });
    await project.pipe('get', files['last.json'], '--to', 'mine.json');
    expect(project.read('mine.json')).toBe(project.read('kept/last.json'));
    expect(rescued(project).map((each) => readFileSync(each, 'utf8'))).toEqual(['mine']);
  });

  test('says what is wrong, leaves the file alone, and gives advice that works', async () => {
    const project = trainedProject();
    const { digest } = weightsOf('last');
    project.write({ 'mine.safetensors': 'mine' });
    async function expectRefusal(given, to, message) {
      const { status, stderr } = await project.pipe('get', given, '--to', to);
      expect(status).not.toBe(0);
      expect(stderr).toMatch(message);
      expect(project.read('mine.safetensors')).toBe('mine');
    }
    await expectRefusal('train', 'mine.safetensors', 'train is not a digest');
    await expectRefusal(digestOf('other'), 'mine.safetensors', 'That file is missing');
    await expectRefusal(digest, 'kept', 'kept is a folder');
    await expectRefusal(digest, 'artifacts/store/weights', 'is part of the store');
    flipByte(partsOf(project, { digest })['wide.weight']);
    await expectRefusal(digest, 'mine.safetensors', /A part of that file is damaged.*pipe verify.*--force/s);

    await project.pipe('verify');
    expect((await project.run('last', '--force', 'last')).ran).toEqual(['last', 'net']);
    await project.pipe('get', digest, '--to', 'again.safetensors');
    expect(digestAt(project, 'again.safetensors')).toBe(digestAt(project, 'kept/last.safetensors'));
  });
});

test('predict and loadModel read a step as they read its export', async () => {
  const project = trainedProject();
  const predict = (...model) =>
    project.pipe('predict', ...model, 'x.npy', '--probabilities', '--threads', '1');
  const { stdout } = await predict('out/model.safetensors');
  expect(stdout.trim().split('\n')).toHaveLength(1 + 48);
  expect((await predict('pipeline.yaml', 'train')).stdout).toBe(stdout);

  const step = (await project.run()).step('train@3');
  const model = await loadModel(step, { threads: 1 });
  const { 'neck.weight': neck } = readWeights(project.path('out/model.safetensors'));
  expect([...model.weights['neck.weight'].values]).toEqual(neck);
  model.close();
  rmSync(partsOf(project, step.outputs.weights)['wide.weight']);
  await expect(loadModel(step)).rejects.toThrow('The weights of train@3 are not in the store');
});

test('mergeModels, quantize, a new head and a plugin work on such weights, and share what they leave alone', async () => {
  const project = trainedProject();
  const saved = (model) => ({ type: 'export', model, to: `out/${model}.safetensors` });
  const { nodes } = largeTraining({
    mean: { type: 'mergeModels', model: 'train', last: 2 },
    small: { type: 'quantize', model: 'train', method: 'int8' },
    again: { type: 'buildModel', from: 'train', data: 'data', reset: 'head.*' },
    negated: { type: 'negate', model: 'train' },
    a: saved('mean'),
    b: saved('negated'),
    rough: { type: 'validate', model: 'small', data: 'data' },
  });
  project.write({
    'pipeline.yaml': { plugins: ['./negate.ts'], nodes },
    'negate.ts': `
      import { defineNode, floats, link } from 'pipe-ml';
      export const negate = defineNode({
        type: 'negate',
        options: { model: link.model },
        givesModel: true,
        run({ options: { model } }) {
          const { shape, values } = model.weights['head.bias'];
          return { weights: { 'head.bias': floats(shape, values.map((value) => -value)) } };
        },
      });`,
  });
  const report = await project.run('-j', '1');
  const trained = partsOf(project, weightsOf('train@3'));
  const changedBy = (id) =>
    Object.entries(partsOf(project, report.step(id).outputs.weights)).flatMap(([name, path]) =>
      path === trained[name] ? [] : name,
    );
  expect(changedBy('mean')).toEqual(['head.bias', 'head.weight', 'neck.bias', 'neck.weight']);
  expect(changedBy('again')).toEqual(['head.bias', 'head.weight']);
  expect(changedBy('negated')).toEqual(['head.bias']);

  const biasIn = (name) => readWeights(project.path(`${name}.safetensors`))['head.bias'];
  const [second, third] = [biasIn('kept/epoch-2'), biasIn('kept/epoch-3')];
  expect(biasIn('out/mean')).toEqual(third.map((value, at) => Math.fround((value + second[at]) / 2)));
  expect(biasIn('out/negated')).toEqual(third.map((value) => -value));
  // A quarter of the size is stored whole again.
  expect(statSync(report.step('small').outputs.weights.path).size).toBeLessThan(WIDE_BYTES / 3);
  expect(report.step('rough').metrics.loss).toBeCloseTo(first.step('valid@3').metrics.loss, 2);
});

test('a remote gets only what changed, and a fresh store goes on from it', async () => {
  const [here, there] = [trainedProject(), trainedProject()];
  const longer = (epochs) => ['valid', '--set', `train.epochs=${epochs}`, '--remote', here.path('remote')];
  const fourth = await here.run(...longer(4));
  expect(fourth.remote.uploaded.records).toBe(2);
  expect(fourth.remote.uploaded.bytes).toBeLessThan(1e5);

  // This store has the frozen tensors.
  const pulled = await there.pipe('pull', 'pipeline.yaml', ...longer(4).slice(1), '--json');
  expect(JSON.parse(pulled.stdout).downloaded.bytes).toBe(fourth.remote.uploaded.bytes);

  rmSync(there.path('artifacts'), { recursive: true });
  const fifth = await there.run(...longer(5));
  expect(fifth.ran).toEqual(['train@5', 'valid@5']);
  expect(fifth.remote.downloaded.bytes).toBeLessThan(WIDE_BYTES + 2e5);
  expect(fifth.results).toEqual((await run(here, { targets: ['valid'], set: ['train.epochs=5'] })).results);
});

describe('a lost tensor is made again by the step that first had it', () => {
  const DAMAGE = { removed: rmSync, flipped: flipByte, zeroed: loseToPowerCut };

  test.each([
    ['wide.weight', 'removed', 'net'],
    ['wide.weight', 'flipped', 'net'],
    ['head.weight', 'removed', 'train@3'],
    ['head.weight', 'zeroed', 'train@3'],
  ])('%s, %s, for files that are to be restored', async (tensor, damage, maker) => {
    const project = trainedProject();
    DAMAGE[damage](partsOf(project, weightsOf('train@3'))[tensor]);
    for (const name of ['kept/last.safetensors', 'out/model.safetensors']) rmSync(project.path(name));
    const report = await run(project);
    expect(report.ran).toEqual([maker]);
    expect(report.results).toEqual(first.results);
    for (const name of ['kept/last.safetensors', 'out/model.safetensors'])
      expect(digestAt(project, name)).toBe(digestAt(scene, name));
  });

  test('although the epochs in between have lost their state', async () => {
    const project = trainedProject();
    for (const id of ['train@1', 'train@2'])
      for (const name of ['weights', 'optimizer'])
        rmSync(blobAt(project, first.step(id).outputs[name].digest));
    rmSync(partsOf(project, weightsOf('train@3'))['wide.weight']);
    const report = await project.run('valid', '--set', 'train.epochs=4');
    expect(report.ran).toEqual(['net', 'train@4', 'valid@4']);
  });

  test('before training goes on from a record whose newest tensors a power cut has taken', async () => {
    const project = trainedProject();
    const parts = partsOf(project, weightsOf('train@3'));
    for (const name of ['neck.weight', 'neck.bias']) loseToPowerCut(parts[name], 'zeroed');
    for (const name of ['head.weight', 'head.bias']) loseToPowerCut(parts[name], 'empty');
    const report = await project.run('train', '--set', 'train.epochs=4');
    expect(report.ran).toEqual(['train@3', 'train@4']);
    const clean = await run(trainedProject(), { targets: ['train'], set: ['train.epochs=4'] });
    expect(report.results).toEqual(clean.results);
  });

  test('before a checkpoint keeps what a power cut has left', async () => {
    const project = trainedProject();
    const { 'neck.weight': neck } = partsOf(project, weightsOf('train@3'));
    const before = readFileSync(neck);
    loseToPowerCut(neck);
    project.write({ 'pipeline.yaml': largeTraining({ last: { type: 'checkpoint', model: 'train' } }) });
    expect((await run(project)).ran).toEqual(['last', 'train@3']);
    expect(readFileSync(neck).equals(before)).toBe(true);
  });
});

test('a worker that keeps its session gives the bytes of a new process for every update', async () => {
  const optimizer = { type: 'adamw', lr: 0.01 };
  const pipeline = largeTraining({
    frozen: { rules: [{ freeze: ['stem.*', 'wide.*'] }, { unfreeze: 'wide.*', fromEpoch: 3 }] },
    train: { batchSize: 9, accumulate: 2, ema: 0.5, logEvery: 1 },
    averaged: { type: 'validate', model: 'train', data: 'data', useEma: true },
    held: { type: 'freeze', model: 'net', rules: [{ freeze: 'stem.*' }] },
    // Each copy has the variables of the session that is kept when it starts, and only the first has their values too.
    tune: {
      ...{ type: 'trainEpoch', model: 'train', data: 'data', freeze: 'held', carryOver: true, optimizer },
      ...{ epochs: 1, batchSize: 18, accumulate: 2, ema: 0.5, logEvery: 1 },
      matrix: { 'optimizer.lr': [0.01, 0.001] },
    },
  });
  const project = createProject({ ...clusters(), 'pipeline.yaml': pipeline });
  const unbroken = await project.run('-j', '1', '--store', 'unbroken');
  expect(unbroken.step('train@3').outputs.optimizer.listing).toBeTruthy();

  const env = { NODE_OPTIONS: `--require ${import.meta.dirname}/../support/stop-after-update.cjs` };
  const reports = [];
  while (reports.at(-1)?.status !== 0) {
    reports.push(reportOf(await project.start(['run', 'pipeline.yaml', '-j', '1', '--json'], { env }).done));
    expect(reports.length).toBeLessThanOrEqual(9);
  }
  const resumed = reports.flatMap(({ steps }) => steps.filter(({ resumedAt }) => resumedAt));
  expect(resumed.map(({ id }) => id)).toEqual(['train@1', 'train@2', 'train@3']);
  expect(reports.at(-1).results).toEqual(unbroken.results);
});
