import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { collectGarbage } from '../../src/engine/store/gc.ts';
import { allRuns } from '../../src/runs/records/catalogue.ts';
import { DATA, FRESH, pastProject, scoring, training } from './support.ts';

const withTest = (test, more) => ({ nodes: { fresh: FRESH, test, ...more } });

describe('three runs: a plain one, one that overshoots, and a sweep', () => {
  let project;
  let runs;
  beforeAll(async () => {
    project = pastProject({}, { keep: true });
    runs = [
      await project.run({ name: 'base' }),
      await project.run({ set: ['lr=30', 'train.epochs=3'] }),
      await project.run({ name: 'sweep', sweep: ['lr=0.1,0.2', 'seed=1,2'], set: ['train.epochs=1'] }),
      await project.run(),
    ];
  });
  afterAll(() => project.remove());

  test('the table has the settings that differ, the mean over seeds, and no run twice', async () => {
    const report = await project.evaluate();
    expect(report.heading).toEqual([
      'run',
      'lr',
      'train.epochs',
      'model',
      'epoch',
      'test.loss',
      'test.accuracy',
    ]);
    expect(report.columns('run', 'lr', 'epoch')).toEqual([
      'base 0.5 2',
      `${runs[1].run} 30 3`,
      'sweep 0.1 1',
      'sweep 0.2 1',
    ]);
    const seeds = await project.evaluate({ where: ['lr=0.1'], seeds: true });
    expect([seeds.columns('seed'), seeds.started]).toEqual([['1', '2'], []]);
    expect(report.values()[2]).toBe((seeds.values()[0] + seeds.values()[1]) / 2);
  });

  test('its steps are those of `pipe run`, for every epoch and before the first', async () => {
    const test = scoring('train', { untrained: true, metrics: 'f1' });
    project.write({ 'both.yaml': { extends: 'fruit.yaml', ...withTest(test) } });
    const report = await project.evaluate({
      file: 'both.yaml',
      targets: ['test'],
      runs: ['base'],
      epoch: 'all',
    });
    expect(report.columns('epoch')).toEqual(['0', '1', '2']);
    expect((await project.run({ file: 'both.yaml' })).started).toEqual([]);
    const again = await project.run({ file: 'both.yaml', force: ['test'] });
    expect(report.values()).toEqual([0, 1, 2].map((epoch) => again.step(`test@${epoch}`).metrics.loss));
  });

  test.each([
    [{ runs: ['s*'] }, ['0.1', '0.2']],
    [{ where: ['lr>=0.2', 'train.epochs<3'] }, ['0.5', '0.2']],
    [{ where: ['lr=3e1,0.1'] }, ['30', '0.1']],
    [{ where: ['train.optimizer=sgd', 'train.optimizer.lr!=0.5', 'seed=1'] }, ['30', '0.1', '0.2']],
    [{ models: ['train[lr=0.2]'] }, ['0.2']],
  ])('%j chooses the rates %j', async (choice, rates) => {
    expect((await project.evaluate({ runs: ['fruit'], ...choice })).columns('lr')).toEqual(rates);
  });

  test('runs are chosen by age and by id', async () => {
    const [second, third] = [1, 2].map(
      (at) => new Date(allRuns(project.store()).find(({ id }) => id === runs[at].run).startedAt),
    );
    const only = [runs[1].run];
    expect((await project.evaluate({ since: second, before: third })).columns('run')).toEqual(only);
    expect((await project.evaluate({ runs: [only[0].slice(-4)] })).columns('run')).toEqual(only);
  });

  test("the best epoch is the run's own checkpoint, unless a metric is named", async () => {
    const chosen = (choice) => project.evaluate({ runs: [runs[1].run], ...choice });
    const { epoch } = runs[1].step('best').metrics;
    const losses = [1, 2, 3].map((each) => runs[1].step(`valid@${each}`).metrics.loss);
    const worst = losses.indexOf(Math.max(...losses)) + 1;
    expect(epoch).not.toBe(3);
    const [best, checkpoint] = [await chosen({ epoch: 'best' }), await chosen({ models: ['best'] })];
    expect([best.columns('model', 'epoch'), checkpoint.columns('model', 'epoch')]).toEqual([
      [`train ${epoch}`],
      [`best ${epoch}`],
    ]);
    expect(best.values()).toEqual(checkpoint.values());
    expect((await chosen({ by: 'valid.loss', mode: 'max' })).columns('epoch')).toEqual([`${worst}`]);
    expect((await chosen({ models: ['best'], epoch: 'last' })).columns('epoch')).toEqual(['3']);
  });

  test('a run that lacks the epoch is left out, and that is said', async () => {
    const report = await project.evaluate({ epoch: 3, runs: ['base', runs[1].run] });
    expect(report.leftOut).toEqual([{ run: runs[0].run, reason: 'train has only 2 epochs.' }]);
    expect(report.notices).toEqual([`${runs[0].run}: train has only 2 epochs. So it is left out.`]);
  });

  test('nodes between the model and its score are applied too, and commands that are named', async () => {
    const size = {
      type: 'command',
      run: 'wc -c < ${nodes.small.weights} > ${run}-${epoch}.txt',
      outputs: '${run}-${epoch}.txt',
    };
    project.write({
      'small.yaml': withTest(scoring('small'), { small: { type: 'quantize', model: 'train' }, size }),
    });
    const choice = { file: 'small.yaml', runs: ['base'], epoch: 'all' };
    const report = await project.evaluate(choice);
    expect([report.columns('epoch'), report.started.filter((id) => id.startsWith('size'))]).toEqual([
      ['1', '2'],
      [],
    ]);
    await project.evaluate({ ...choice, targets: ['size'] });
    expect(Number(project.read('base-2.txt'))).toBe(report.step('small[epoch=2,run=base]').metrics.bytes);
  });

  test('the claims of a pipeline that only evaluates must hold for every model', async () => {
    const [first, second] = (await project.evaluate({ where: ['lr>=0.5'] })).values();
    const claims = [
      { check: `test.loss < ${(first + second) / 2}` },
      { check: `min(test.loss) < ${(first + second) / 2}` },
    ];
    project.write({ 'claims.yaml': { ...withTest(scoring('train')), claims } });
    const report = await project.evaluate({ file: 'claims.yaml', where: ['lr>=0.5'] });
    expect([report.ok, ...report.claims.map(({ holds }) => holds)]).toEqual([false, false, true]);
  });

  test.each([
    [{ runs: ['bsae'] }, 'Did you mean "base"?'],
    [{ where: ['rl=1'] }, 'called "rl". Did you mean "lr"?'],
    [{ where: ['lr=7'] }, 'has a model to evaluate where lr=7.'],
    [{ where: ['lr'] }, '--where takes NAME=VALUE'],
    [{ since: new Date('2999-01-01') }, 'None of the runs started in that time'],
    [{ models: ['nope'] }, 'It has no model nope. With --model, choose from: net, train, best.'],
    [{ models: ['net'], epoch: 'best' }, 'net is a single model'],
    [{ force: ['train'] }, 'cannot be forced'],
    [{ by: 'valid.f1' }, 'It has no valid.f1 for the epochs of train'],
    [{ by: 'valid.loss', epoch: 'last' }, 'does not go with --epoch last'],
    [{ file: 'fruit.yaml', targets: ['train'] }, 'train is taken from the past runs'],
    [{ file: 'fruit.yaml', targets: ['data'] }, 'data evaluates no model'],
    [{ file: 'fruit.yaml', set: ['train.epochs=1'] }, 'train is not run, so this would be ignored'],
    [{ file: 'fruit.yaml', set: ['lr=1'] }, 'Nothing uses the param lr'],
  ])('%j is refused', async (choice, message) => {
    await expect(project.evaluate(choice)).rejects.toThrow(message);
  });
});

test('of several trained models it takes the one that is named, and of a search its winner', async () => {
  const tune = {
    type: 'trainEpoch',
    model: 'best',
    data: 'data',
    epochs: 1,
    batchSize: 18,
    matrix: { 'optimizer.lr': [0.1, 0.001] },
  };
  const pick = { type: 'select', model: 'tune', metric: 'tune.lr', mode: 'max' };
  const project = pastProject({
    'fruit.yaml': training({ tune, pick }),
    'other.yaml': withTest(scoring('fit')),
  });
  await project.run();
  await expect(project.evaluate({ file: 'other.yaml' })).rejects.toThrow('It has no model fit');
  // The param `lr` is not the axis `optimizer.lr`.
  const report = await project.evaluate({ models: ['train', 'tune', 'pick'], where: ['lr=0.5'] });
  expect(report.columns('model', 'optimizer.lr')).toEqual(['train', 'tune 0.1', 'tune 0.001', 'pick 0.1']);
  expect(report.values()[3]).toBe(report.values()[1]);
});

test('the best epoch has the weights that were scored, which may be the moving average', async () => {
  const plain = { type: 'validate', model: 'train', data: 'data' };
  const [valid, smooth] = [
    { ...plain, matrix: { useEma: [false, true] } },
    { ...plain, useEma: true },
  ];
  const project = pastProject({
    'fruit.yaml': training({
      train: { ema: 0.9, epochs: 1 },
      valid,
      smooth,
      fresh: FRESH,
      test: scoring('best'),
    }),
  });
  const first = await project.run();
  const losses = [false, true].map((useEma) => first.step(`test[useEma=${useEma}]`).metrics.loss);
  expect(losses[0]).not.toBe(losses[1]);
  expect((await project.evaluate({ models: ['best'], epoch: 'best' })).values()).toEqual(losses);
  expect((await project.evaluate({ by: 'smooth.loss' })).values()).toEqual([losses[1]]);
  await expect(project.evaluate({ epoch: 'best' })).rejects.toThrow('chose different models');
});

test('trials that diverged or were stopped are shown as such', async () => {
  const train = { halving: 'valid.loss', matrix: { lr: [0.5, 0.001, 1e39] } };
  const project = pastProject({ 'fruit.yaml': training({ train }) });
  await project.run();
  const [last, best] = [await project.evaluate(), await project.evaluate({ models: ['best'] })];
  expect(last.columns('epoch', 'status')).toEqual(['2', '1 stopped after epoch 1', 'diverged']);
  expect([last.ok, last.notices, best.columns('status')]).toEqual([true, [], ['', 'stopped', 'diverged']]);
  expect((await project.evaluate({ epoch: 'all' })).columns('lr', 'epoch', 'status')).toEqual([
    '0.5 1',
    '0.5 2',
    '0.001 1',
    '0.001 2 stopped after epoch 1',
    '1e+39 1 diverged',
  ]);
});

test('an interrupted run is scored with a warning, until another continues it', async () => {
  const project = pastProject();
  const stopping = new AbortController();
  const listener = ({ kind, step }) => kind === 'finished' && step.id === 'train@1' && stopping.abort();
  await project.run({ signal: stopping.signal, listener });
  const early = await project.evaluate({ epoch: 'last' });
  expect([early.columns('epoch'), early.notices]).toEqual([
    ['1'],
    [expect.stringContaining('did not finish train')],
  ]);
  await project.run();
  expect((await project.evaluate()).columns('epoch')).toEqual(['2']);
});

test('a model that learned from the samples is refused, and the others are scored', async () => {
  const project = pastProject({
    'new.yaml': { nodes: { data: DATA, test: { type: 'validate', model: 'train', data: 'data' } } },
  });
  await project.run({ name: 'same', targets: ['train'] });
  const other = await project.run({ name: 'other', targets: ['train'], set: ['data.splitSeed=2'] });
  const report = await project.evaluate();
  expect([report.ok, report.columns('run')]).toEqual([false, ['same']]);
  expect(report.errors).toEqual([
    expect.stringMatching(/\d of the 6 samples of data's valid are in the past data's train/),
  ]);

  const { key } = other.result.steps[0];
  rmSync(project.path(`artifacts/store/records/${key.slice(0, 2)}/${key.slice(2)}.json`));
  expect((await project.evaluate()).notices).toEqual([expect.stringContaining('pipe cannot check')]);
});

test('collected weights come from a checkpoint or the remote, and are never trained again', async () => {
  const project = pastProject();
  const remote = project.path('remote');
  const first = await project.run({ set: ['lr=30', 'train.epochs=3'], remote });
  const { epoch } = first.step('best').metrics;
  await collectGarbage(project.store(), { needed: new Set() });
  const lost = await project.evaluate({ epoch: 'all' });
  expect([lost.ok, lost.columns('epoch')]).toEqual([false, [`${epoch}`]]);
  expect(lost.errors[1]).toContain(
    `The output weights of train@3 in the run ${first.run} is no longer in the store.`,
  );
  const fetched = await project.evaluate({ epoch: 'all', remote });
  expect([fetched.ok, fetched.columns('epoch')]).toEqual([true, ['1', '2', '3']]);
  expect([...lost.started, ...fetched.started].filter((id) => id.startsWith('train'))).toEqual([]);
});

test('a damaged record costs only its own run, a name is only text, and an evaluation is no run of its pipeline', async () => {
  const say = { type: 'command', model: 'train', run: 'echo ${run} > said.txt', outputs: 'said.txt' };
  const project = pastProject({ 'say.yaml': { nodes: { say } } });
  const name = '${lr} $(exit 1)';
  const [first, second] = [await project.run(), await project.run({ name, set: ['train.epochs=1'] })];
  const results = join(first.folder, 'results.json');
  const text = readFileSync(results, 'utf8');
  rmSync(results);
  writeFileSync(results, text.slice(0, 100));
  const report = await project.evaluate({ file: 'fruit.yaml' });
  expect([report.columns('run'), report.started]).toEqual([[name], []]);
  expect(report.leftOut).toEqual([{ run: first.run, reason: expect.stringContaining('damaged') }]);
  expect(allRuns(project.store())[0]).toMatchObject({ pipeline: 'fruit-eval', evaluated: [second.run] });
  await expect(project.rerun(report.run)).rejects.toThrow('is an evaluation of other runs');
  await project.evaluate({ file: 'say.yaml' });
  expect(project.read('said.txt')).toBe(`${name}\n`);
});

test('--no-train runs all else, and lists the epochs that are missing or would be rebuilt', async () => {
  const project = pastProject({ 'both.yaml': { extends: 'fruit.yaml', ...withTest(scoring('train')) } });
  await project.run();
  await collectGarbage(project.store(), { dropOld: ['weights'] });
  const report = await project.run({ file: 'both.yaml', sweep: ['train.epochs=2,4'], train: false });
  expect([report.ok, report.started]).toEqual([false, ['fresh', 'test[epochs=2]@2']]);
  expect(report.missing).toEqual([
    { step: 'train[epochs=4]@3', reason: expect.any(String) },
    { step: 'train[epochs=2]@1', reason: 'its output weights is needed, and was no longer in the store' },
  ]);
  expect(await project.run({ train: false })).toMatchObject({ ok: true, started: [] });
  expect((await project.run({ train: false, force: ['train'] })).missing).toEqual([
    { step: 'train@1', reason: 'it was forced' },
  ]);
});
