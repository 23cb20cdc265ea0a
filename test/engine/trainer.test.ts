import { readdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { attempt, epochs, run } from '../support/engine.ts';
import { COUNTING, trainerProject } from '../support/trainer.ts';

const FREEZE = [{ freeze: 'trunk.*' }, { unfreeze: ['trunk.1.*'], fromEpoch: 3 }];
const BEST = { type: 'checkpoint', model: 'train', metric: 'train.loss', to: 'kept' };

describe('reuse', () => {
  test('one process serves a run, and a longer run trains only what is new and ends in the same bytes', async () => {
    const project = trainerProject({ epochs: 5 });
    const first = await run(project);
    expect(project.journal()).toBe('start 1 2 3 4 5 stop');
    const printed = first.events.filter(({ kind }) => kind === 'output').map(({ line }) => line);
    expect(printed).toContain('training 5');

    const longer = await run(project, { set: ['train.epochs=8'] });
    expect(longer.ran).toEqual(epochs('train', 6, 8));
    expect(project.journal()).toBe('start 6 7 8 stop');
    expect(longer.step('train@8').metrics).toEqual({ loss: 1 / 8, 'more.epoch': 8 });
    expect((await run(project, { set: ['train.epochs=8'], store: 'other' })).results).toEqual(longer.results);
  });

  test('a trainer is told only what holds in its epoch, so moving a change keeps the epochs before it', async () => {
    const changes = [{ fromEpoch: 2, settings: { lr: 0.5 } }];
    const train = { seed: 7, settings: { lr: 1, a: { z: 1, b: [2] } }, changes, freeze: FREEZE };
    const project = trainerProject(train, { last: { type: 'checkpoint', model: 'train', to: 'kept' } });
    await run(project);
    const frozen = { pattern: 'trunk.*', frozen: true };
    const told = (epoch, lr, freeze) => ({ epoch, freeze, seed: 7, settings: { a: { b: [2], z: 1 }, lr } });
    expect(JSON.parse(project.read('kept/last/state'))).toEqual([
      told(1, 1, [frozen]),
      told(2, 0.5, [frozen]),
      told(3, 0.5, [frozen, { pattern: 'trunk.1.*', frozen: false }]),
    ]);
    expect(project.read('kept/last/state')).toContain('{"a":{"b":[2],"z":1},"lr":1}');

    const stale = async (...set) => {
      const report = await attempt(project, { mode: 'status', set });
      return report.having('stale').map((id) => `${id}: ${report.step(id).reason}`);
    };
    expect(await stale('train.freeze.1.fromEpoch=4')).toEqual([
      'train@3: other freezing rules hold in this epoch',
    ]);
    expect(await stale('train.changes.0.fromEpoch=3')).toEqual([
      'train@2: settings.lr changed from 0.5 to 1',
    ]);
    expect(await stale('train.seed=8')).toEqual(['train@1: seed changed from 7 to 8']);
    expect(await stale('train.timeLimit=1h', 'train.logs=out')).toEqual([]);
  });

  test.each([1, 2])(
    'a sweep trains a shared epoch once, and each branch as if alone, at --jobs %i',
    async (jobs) => {
      const project = trainerProject({ epochs: 4, freeze: FREEZE });
      const swept = await run(project, { sweep: ['train.freeze.1.fromEpoch=3,4'], jobs });
      expect(
        project
          .journal()
          .match(/start|\d/g)
          .sort(),
      ).toEqual([...'123344', 'start', 'start']);
      const alone = await run(project, { set: ['train.freeze.1.fromEpoch=4'], store: 'other' });
      expect(swept.results[swept.steps.at(-1).id]).toEqual(alone.results['train@4']);
    },
  );

  test('an edit between two epochs starts a new process, and a file is an input from the epoch that names it', async () => {
    const files = { 'data.txt': 'a', 'later.txt': 'a' };
    const project = trainerProject({ settings: { data: 'data.txt' } }, {}, files);
    const on = ({ kind, step }) =>
      kind === 'finished' && step.epoch === 1 && project.write({ 'data.txt': 'b' });
    await run(project, { on });
    expect(project.journal()).toBe('start 1 stop start 2 3 stop');

    project.write({ 'data.txt': 'a' });
    const set = ['train.changes=[{fromEpoch: 2, settings: {data: later.txt}}]'];
    const status = await attempt(project, { mode: 'status', set });
    expect(status.having('cached')).toEqual(['train@1']);
    expect(status.step('train@2').reason).toContain('later.txt is a new input');
  });

  test('what a trainer writes after its loop makes nothing stale, and a failure there is reported', async () => {
    const script = `mkdir -p logs runs/a; '${process.execPath}' trainer.mjs --log-dir logs runs/a; echo $$ | tee logs/end runs/a/end; dd if=logs/end of=final.pt; exit 4`;
    const project = trainerProject({ run: script, epochs: 1, logs: 'runs' });
    expect((await run(project)).notices).toEqual([expect.stringContaining('status 4 after epoch 1')]);
    expect(readdirSync(project.path('logs'))).toEqual(['end']);
    expect((await run(project)).ran).toEqual([]);

    // A file that the user has written may be one that the trainer reads.
    project.write({ 'final.pt': 'mine' });
    expect((await attempt(project, { mode: 'status' })).having('stale')).toEqual(['train@1']);
  });

  test('verify --rerun gives each epoch a new process, and so finds what a trainer keeps only in memory', async () => {
    const project = trainerProject({ epochs: 2 });
    await run(project);
    expect((await attempt(project, { mode: 'rerun' })).ran).toEqual(epochs('train', 1, 2));
    const set = ['train.env.REMEMBERS=yes'];
    await run(project, { set });
    const report = await attempt(project, { mode: 'rerun', set });
    expect(report.having('failed')).toEqual(['train@2']);
    expect(report.step('train@2').error).toContain('the output state has other bytes');
  });
});

describe('the nodes after a trainer', () => {
  test('a command scores each epoch and stops the training, one trainer after another', async () => {
    const earlyStopping = { metric: 'valid.seen', mode: 'min', patience: 1 };
    const project = trainerProject({ epochs: 9, earlyStopping }, { valid: { ...COUNTING, every: 2 } });
    const report = await run(project, { sweep: ['seed=1,2'] });
    expect(project.journal()).toBe('start 1 2 3 4 stop start 1 2 3 4 stop');
    const scored = report.steps.filter(({ node }) => node === 'valid');
    expect(scored.map(({ metrics }) => metrics.seen)).toEqual([2, 4, 2, 4]);
  });

  test('checkpoint keeps states as folders, and takes away only those that are as it wrote them', async () => {
    const nodes = { best: { ...BEST, keepEvery: 1 }, test: { ...COUNTING, model: 'best' } };
    const project = trainerProject({ settings: { losses: [3, 1, 2] } }, nodes);
    expect((await run(project)).step('test').metrics).toEqual({ seen: 2 });
    expect(JSON.parse(project.read('kept/best/state'))).toHaveLength(2);
    project.write({ 'kept/epoch-1/mine.txt': 'notes' });
    await run(project, { set: ['best.keepEvery=2'] });
    expect(readdirSync(project.path('kept')).sort()).toEqual(['best', 'epoch-1', 'epoch-2', 'manifest.json']);
  });

  test('select passes on the state of the best copy', async () => {
    const top = { type: 'select', model: 'train', metric: 'train.loss' };
    const copy = { type: 'command', run: 'cp ${nodes.top.state}/state won.json', outputs: 'won.json' };
    const project = trainerProject({ epochs: 1, settings: { lr: 1 } }, { top, copy });
    await run(project, { sweep: ['train.settings.lr=2,0.5'] });
    expect(JSON.parse(project.read('won.json'))[0].settings).toEqual({ lr: 0.5 });
  });
});

test.each([
  [
    'crash',
    /^The trainer exited with status 3 before it finished epoch 2\. Finished epochs are kept.*\n {4}training 2$/s,
  ],
  ['leave', /exited with status 0 before it finished epoch 2\. It must train every epoch that is requested/],
  ['skip', /was asked for epoch 2, and replied for epoch 3/],
  ['forget', /replied for epoch 2, but left no state/],
  ['babble', /reply is not JSON/],
])(
  'a trainer that does "%s" in epoch 2 fails it, keeps epoch 1 and leaves no process',
  async (fault, message) => {
    const project = trainerProject();
    project.breakAt(2, fault);
    expect((await attempt(project)).step('train@2').error).toMatch(message);
    // Only Linux lists the worker, which has left the trainer's process group.
    if (process.platform === 'linux') await project.expectAllEnded();
    const after = await attempt(project, { mode: 'status' });
    expect([after.having('cached'), after.having('stale')]).toEqual([['train@1'], ['train@2']]);
  },
);

test.each([
  [
    { settings: { lr: 1 }, changes: [{ fromEpoch: 2, settings: { rl: 1 } }] },
    {},
    'There is no "rl" under `settings`',
  ],
  [{ settings: { lr: Number.NaN } }, {}, '`lr` must be finite'],
  [{ settings: { version: 'v2', apiKey: 'abcdefgh' } }, {}, '`apiKey` is a credential'],
  [{ freeze: [{ unfreeze: '*', lrScale: 2 }] }, {}, '`lrScale` needs an optimizer of pipe'],
  [{ timeLimit: 'soon' }, {}, '`timeLimit` must be a time'],
  [
    {},
    { best: BEST, small: { type: 'quantize', model: 'best' } },
    '"best" gives the state of your own trainer',
  ],
  [{}, { valid: { ...COUNTING, outputs: 'plot.svg' } }, 'all would write the same `outputs`'],
  [{}, { valid: { ...COUNTING, model: undefined, every: 2 } }, '`every` picks among the epochs of a `model`'],
  [{}, { valid: { ...COUNTING, model: 'train@1', every: 2 } }, 'train@1 is a single model'],
  [{}, { next: { type: 'command', run: 'ls ${nodes.train.weights}' } }, 'train has no output "weights"'],
])('mistake %# is refused before anything runs', async (train, nodes, message) => {
  const project = trainerProject(train, nodes);
  await expect(attempt(project)).rejects.toThrow(message);
  expect(project.journal()).toBe('');
});
