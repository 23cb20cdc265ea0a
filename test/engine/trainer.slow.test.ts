import { describe, expect, test } from 'vitest';
import { clusters } from '../support/data.ts';
import { attempt, epochs, run, training, until } from '../support/engine.ts';
import { createProject } from '../support/project.ts';
import { contentIn } from '../support/report.ts';
import { COUNTING, trainerProject } from '../support/trainer.ts';

describe('a trainer that hangs in epoch 3 keeps the first two, and leaves no process', () => {
  // Its log is not listed, and does not look like one.
  const RUN = [process.execPath, 'trainer.mjs', '--curves', 'curves.csv'];
  let unbroken;

  async function expectResumes(project) {
    await project.expectAllEnded();
    project.mend();
    const resumed = await run(project);
    expect(resumed.ran).toEqual(['train@3']);
    unbroken ??= run(trainerProject());
    expect(resumed.results).toEqual((await unbroken).results);
  }

  test('past its time limit', async () => {
    const project = trainerProject({ run: RUN });
    await run(project, { set: ['train.epochs=2'] });
    project.breakAt(3, 'hang');
    const { status, stderr } = await project.pipe('run', 'pipeline.yaml', '--set', 'train.timeLimit=1s');
    expect(stderr).toContain(
      'The trainer did not finish epoch 3 within its `timeLimit` of 1 s, and was stopped.',
    );
    expect(status).toBe(1);
    await expectResumes(project);
  });

  test.each(['SIGINT', 'SIGKILL'])('when pipe gets %s', async (signal) => {
    const project = trainerProject({ run: RUN });
    project.breakAt(3, 'hang');
    const { child, done } = project.start(['run', 'pipeline.yaml']);
    await until(() => project.lines().some(([, what]) => what === 'hanging'));
    child.kill(signal);
    await done;
    await expectResumes(project);
  });
});

test('Ctrl-C ends a trainer that does not stop when it is told to', async () => {
  const project = trainerProject({ epochs: 1 });
  project.breakAt('stop', 'hang');
  const { child, done } = project.start(['run', 'pipeline.yaml']);
  await until(() => project.lines().some(([, what]) => what === 'hanging'));
  child.kill('SIGINT');
  await done;
  await project.expectAllEnded();
  expect((await run(project)).ran).toEqual([]);
});

test('halving stops trials by their own metric, and an idle trainer makes way for the next', async () => {
  const halving = { metric: 'train.loss', minEpochs: 2, factor: 2 };
  const project = trainerProject({ epochs: 6, settings: { lr: 1 }, halving });
  const sweep = ['train.settings.lr=4,1,3,2'];
  const report = await run(project, { sweep });
  const trials = project.journal().split('start ').slice(1);
  // A trainer goes on past a rung only if it happens to be the last to reach it.
  expect(trials.every((each) => /^(\d \d )+stop ?$/.test(each))).toBe(true);
  expect(trials.join('').match(/\d/g).sort().join('')).toBe('11112222334456');
  expect(report.ran.filter((id) => id.endsWith('@6'))).toEqual(['train[settings.lr=1]@6']);
  expect((await run(project, { sweep, jobs: 2, store: 'other' })).results).toEqual(report.results);
});

test('a loss that is not finite is a cached result, which fails the run only outside a sweep', async () => {
  const project = trainerProject({ settings: { losses: [1, 'NaN'] } });
  const first = await attempt(project);
  expect([first.status, first.step('train@2').error]).toEqual([
    1,
    'The loss is NaN, so training has diverged.',
  ]);
  expect(project.journal()).toBe('start 1 2 stop');
  const swept = await run(project, { sweep: ['train.epochs=1,3'] });
  expect(swept.having('diverged')).toEqual(['train[epochs=3]@2']);
  expect(project.journal()).toBe('');
});

test('--no-train and pipe eval score stored epochs, and start no trainer', async () => {
  const best = { type: 'checkpoint', model: 'train', metric: 'train.loss' };
  const nodes = { best, valid: COUNTING, test: { ...COUNTING, model: 'best' } };
  const project = trainerProject({ settings: { losses: [3, 1, 2] } }, nodes);
  await project.run('best');
  project.journal();
  const longer = await project.json('run', 'pipeline.yaml', '--no-train', '--set', 'train.epochs=4');
  expect(longer.ran).toEqual(epochs('valid', 1, 3));
  expect(longer.step('train@4').reason).toContain('would have to be trained');
  const { stdout, stderr } = await project.pipe('eval', 'pipeline.yaml', 'test');
  expect(stdout, stderr).toMatch(/seen\n.* 2\n/);
  expect(project.journal()).toBe('');
});

test.each([
  ['train', '"train" gives the state of your own trainer'],
  ['valid', 'valid gives no model'],
])('pipe predict refuses %s before it trains', async (node, message) => {
  const project = trainerProject({}, { valid: COUNTING }, { 'new.csv': 'x\n1\n' });
  expect((await project.pipe('predict', 'pipeline.yaml', node, 'new.csv')).stderr).toContain(message);
  expect(project.journal()).toBe('');
});

test('a state that gc dropped is trained again when a branch needs it', async () => {
  const project = trainerProject({ freeze: [{ freeze: '*', fromEpoch: 9 }] });
  await run(project);
  await project.pipe('gc', '--drop-old', 'weights');
  const set = ['train.freeze.0.fromEpoch=3'];
  const branched = await run(project, { set });
  expect(branched.ran).toEqual(epochs('train', 1, 3));
  expect(branched.results).toEqual((await run(project, { set, store: 'other' })).results);
});

test("the report charts a trainer's own metrics, its unfreeze and its shared epochs", async () => {
  const freeze = [{ freeze: 'trunk.*' }, { unfreeze: 'trunk.*', fromEpoch: 2 }];
  const project = trainerProject({ freeze });
  await project.run('--sweep', 'train.freeze.1.fromEpoch=2,3');
  await project.pipe('report');
  const { training, sweeps } = contentIn(project.read('report.html'));
  expect(training[0].charts).toEqual(expect.arrayContaining(['train.loss', 'train.more.epoch']));
  expect(training[0].tracks[0].unfreezes).toEqual([{ epoch: 2, layers: ['trunk'] }]);
  expect(training[0].layers.map(({ rows }) => rows)).toEqual([
    [{ name: 'trunk.*', trains: [false, true, true] }],
    [{ name: 'trunk.*', trains: [false, false, true] }],
  ]);
  expect(sweeps.trees).toMatchObject([{ asked: 6, trained: 5 }]);
});

test('a command scores each epoch of a trainEpoch node too', async () => {
  const line =
    'test -s "$PIPE_DEFINITION" && echo "{\\"sum\\": $(cksum < "$PIPE_WEIGHTS" | cut -d" " -f1)}" > "$PIPE_METRICS"';
  const pipeline = training({ sums: { type: 'command', model: 'train', run: line } });
  const report = await run(createProject({ ...clusters(), 'pipeline.yaml': pipeline }));
  expect(new Set(epochs('sums', 1, 3).map((id) => report.step(id).metrics.sum)).size).toBe(3);
});
