import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { extract } from 'tar';
import { expect, test } from 'vitest';
import { evaluateRuns, rerun } from '../../dist/index.js';
import { evalCommand } from '../../src/cli/commands/eval.ts';
import { range } from '../../src/common/collections.ts';
import { CHECKPOINTS, DATA, fineTuning, SAMPLE_FILES } from '../support/fine-tuning.ts';
import { filesIn, startHub } from '../support/hub.ts';
import { FIXTURES } from '../support/project.ts';
import { COUNTING, trainerProject } from '../support/trainer.ts';
import { FRESH, pastProject, scaledBy, scoring, training, WITH_PLUGIN } from './support.ts';

const ON_REFERENCE = ['--runtime', 'reference', '--threads', '1'];

test('ten past runs, whose YAML has changed and whose data is gone, are scored on new data by one command', async () => {
  const nodes = { fresh: FRESH, test: scoring('best') };
  const overrides = range(10).map((at) => [
    `lr=${(at + 1) / 10}`,
    `train.epochs=${1 + (at % 3)}`,
    `seed=${at % 2}`,
  ]);
  const project = pastProject();
  for (const set of overrides) await project.run({ set });
  const data = project.read('train.csv');
  const net = { type: 'buildModel', data: 'data', arch: { type: 'mlp', hidden: [3] } };
  project.write({ 'fruit.yaml': training({ net, train: { epochs: 9 }, ...nodes }) });
  rmSync(project.path('train.csv'));

  const report = await project.json('eval', 'fruit', 'test', ...ON_REFERENCE);
  expect(report.status, report.stderr).toBe(0);
  expect(report.steps.filter(({ status }) => status === 'ran').map(({ type }) => type)).toEqual([
    'loadData',
    ...Array(10).fill('validate'),
  ]);
  const losses = report.metrics.filter(({ metric }) => metric === 'loss').map(({ value }) => value);
  expect(new Set(losses).size).toBe(10);

  const again = await project.pipe('eval', 'fruit', 'test', '--since', '1h', '-f', 'latex', '--digits', '2');
  expect([again.status, again.stderr]).toEqual([0, '']);
  expect(again.stdout).toContain(
    'run & lr & train.epochs & seed & model & epoch & test.loss & test.accuracy',
  );
  expect(again.stdout).toContain(`& 0.3 & 3 & 0 & best & 3 & ${losses[2].toFixed(2)} &`);
  expect(again.stdout.match(/& best &/g)).toHaveLength(10);
  const before = evalCommand.options.find(({ long }) => long === '--before');
  for (const when of ['2026', '2026-02-30', '2026-13-01', 'yesterday'])
    expect(() => before.parseArg(when)).toThrow('Give an age');

  const store = project.path('artifacts');
  const fromCode = await evaluateRuns({ nodes }, { folder: project.folder, where: ['lr=0.3'] });
  expect(fromCode.metrics.map(({ value }) => value)).toEqual([losses[2], report.metrics[5].value]);
  const repeated = await rerun(fromCode.models[0].run, { store, set: { 'train.epochs': 5 }, train: false });
  expect(repeated).toMatchObject({ ok: false, runtime: 'reference', missing: [{ step: 'train@4' }] });
  await expect(evaluateRuns({ nodes }, { epochs: 'best' })).rejects.toThrow('epoch');

  // `pipe run` computes the same for each, once the old pipeline and its data are back.
  project.write({ 'train.csv': data, 'fruit.yaml': training(nodes) });
  const wanted = [];
  for (const set of overrides) {
    const { loss, accuracy } = (await project.run({ set, force: ['test'] })).step('test').metrics;
    wanted.push(loss, accuracy);
  }
  expect(report.metrics.map(({ value }) => value)).toEqual(wanted);
});

test("an edited plugin scores with today's code, and is run again with the old", async () => {
  const files = { 'layers.ts': scaledBy(1), 'fruit.yaml': WITH_PLUGIN };
  const project = pastProject({ ...files, 'listed.yaml': { extends: 'new.yaml', plugins: './layers.ts' } });
  const first = await project.run({ name: 'old' });
  expect((await project.evaluate()).errors).toEqual([
    expect.stringMatching(/Unknown layer "scaled".*under `plugins`/),
  ]);
  const before = await project.evaluate({ file: 'listed.yaml' });
  expect(before.notices).toEqual([]);

  project.write({ 'layers.ts': scaledBy(3) });
  const after = await project.evaluate({ file: 'listed.yaml' });
  expect(after.notices).toEqual([expect.stringContaining('The code of scaled has changed')]);
  expect(after.values()).not.toEqual(before.values());
  expect((await project.evaluate({ file: 'listed.yaml' })).started).toEqual([]);
  expect((await project.rerun('old', { currentFiles: true })).started).toContain('train@1');

  for (const name of ['layers.ts', 'fruit.yaml', 'artifacts/store'])
    rmSync(project.path(name), { recursive: true });
  const again = await project.json('rerun', 'old');
  expect([again.runtime, again.ran, again.results]).toEqual(['reference', first.ran, first.results]);
});

test('a plugin that quotes a credential is not recorded, and so must be as it was', async () => {
  const secret = 'export const settings = { apiKey: "key-in-the-code" };';
  const project = pastProject({ 'layers.ts': scaledBy(1, secret), 'fruit.yaml': WITH_PLUGIN });
  const { folder } = await project.run({ name: 'old', targets: ['net'] });
  expect(readFileSync(join(folder, 'source.json'), 'utf8')).not.toContain('key-in-the-code');
  expect((await project.rerun('old')).started).toEqual([]);
  project.write({ 'layers.ts': scaledBy(2, secret) });
  await expect(project.rerun('old')).rejects.toThrow('has changed since the run');
});

test('pretrained models are scored with their tokenizers, fine-tuned or not, when their folders are gone', async () => {
  const folder = join(CHECKPOINTS, 'distilbert-classes');
  const checkpoint = readdirSync(folder).map((name) => [`model/${name}`, readFileSync(join(folder, name))]);
  const nodes = fineTuning('', 'classes', { weights: 'model' });
  const rows = SAMPLE_FILES['rows.jsonl'].split('\n').toReversed().join('\n').replaceAll('The', 'Some');
  const fresh = { ...DATA.classes, splits: { test: 'new.jsonl' } };
  const scores = { fresh, test: scoring('train'), before: scoring('net') };
  const project = pastProject({
    ...SAMPLE_FILES,
    ...Object.fromEntries(checkpoint),
    'new.jsonl': rows,
    'fruit.yaml': { nodes: { ...nodes, ...scores } },
    'new.yaml': { nodes: scores },
  });
  const first = await project.run({ runtime: 'onnx' });
  for (const name of ['model', 'rows.jsonl']) rmSync(project.path(name), { recursive: true });
  const report = await project.evaluate({ runtime: 'onnx', force: ['test', 'before'] });
  expect([report.started.length, report.columns('model')]).toEqual([2, ['train', 'net']]);
  expect(report.values()).toEqual(['test@1', 'before'].map((id) => first.step(id).metrics.loss));
  const zeroShot = await project.evaluate({ file: 'fruit.yaml', targets: ['before'] });
  expect([zeroShot.started, zeroShot.values()]).toEqual([[], [first.step('before').metrics.loss]]);
  await expect(project.rerun(first.run)).rejects.toThrow('There is no file model.');
});

test('a run is repeated with the commit of a model that it had, although the name now means another', async () => {
  const hub = await startHub();
  const files = filesIn(join(CHECKPOINTS, 'distilbert-classes'));
  const commit = hub.publish('acme/tiny', files);
  const project = pastProject({
    'fruit.yaml': { nodes: { net: { type: 'buildModel', weights: 'hf:acme/tiny' } } },
  });
  const first = await project.run({ name: 'old' });
  const newer = hub.publish('acme/tiny', filesIn(join(CHECKPOINTS, 'distilbert-masked')));
  project.write({ 'pipe.lock': project.read('pipe.lock').replace(commit, newer) });
  expect((await project.run()).results).not.toEqual(first.results);
  expect((await project.rerun('old', { force: ['net'] })).results).toEqual(first.results);
});

test('the runs of release 0.1.0 are scored as they were', async () => {
  const project = pastProject();
  extract({ file: join(FIXTURES, 'releases/0.1.0.tar.br'), cwd: project.folder, sync: true });
  const printed = JSON.parse(project.read('printed/main.json')).steps;
  const lossOf = (id) => expect.closeTo(printed.find((step) => step.id === id).metrics.loss, 4);
  project.write({
    'new.yaml': {
      nodes: { fresh: { ...FRESH, splits: { test: 'data/valid.csv' } }, test: scoring('train') },
    },
  });
  for (const name of ['main.yaml', 'data/train.csv']) rmSync(project.path(name));

  const choice = { runs: ['first-main'], runtime: 'onnx' };
  const epochs = await project.evaluate({ ...choice, epoch: 'all' });
  expect(epochs.values()).toEqual([1, 2, 3].map((epoch) => lossOf(`valid@${epoch}`)));
  const tuned = await project.evaluate({ ...choice, models: ['tune'], where: ['lr=0.1', 'seed=2'] });
  expect(tuned.values()).toEqual([lossOf('tuned[optimizer.lr=0.1,seed=2]')]);
  await expect(project.rerun('first-main')).rejects.toThrow('It was `pipe run /project/main.yaml`');
});

test("a command evaluates the past epochs of a user's own trainer, which is never started", async () => {
  const pick = { type: 'select', model: 'train', metric: 'train.loss', mode: 'min' };
  const copy = {
    type: 'command',
    model: 'pick',
    run: 'cp "$PIPE_STATE/state" ${run}.txt',
    outputs: '${run}.txt',
  };
  const project = trainerProject({ epochs: 2, matrix: { seed: [1, 2] } }, { pick });
  await project.run('--name', 'old');
  project.journal();
  const more = await project.pipe('run', 'pipeline.yaml', '--no-train', '--set', 'train.epochs=4');
  expect([more.status, more.stdout]).toEqual([
    1,
    expect.stringMatching(/train\[seed=2\]@3…4 +this epoch is new/),
  ]);
  expect((await project.json('rerun', 'old', '--no-train')).status).toBe(0);

  rmSync(project.path('trainer.mjs'));
  project.write({ 'pipeline.yaml': { nodes: { count: COUNTING, copy } } });
  const { metrics } = await project.json('eval', 'pipeline.yaml', 'count', '--epoch', 'all');
  expect(metrics).toMatchObject([1, 2].map((epoch) => ({ run: 'old', epoch, value: epoch, count: 2 })));
  const copied = await project.json('eval', 'pipeline.yaml', 'copy', '--epoch', '1');
  expect([copied.status, project.read('old.txt').match(/seed/g), project.journal()]).toEqual([
    0,
    ['seed'],
    '',
  ]);
});
