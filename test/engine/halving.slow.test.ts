import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { sweepsOf } from '../../src/report/content/sweeps.ts';
import { measurementsOf } from '../../src/runs/metrics.ts';
import { compare } from '../../src/runs/snapshot.ts';
import { asCsv, asLatex, gridsOf } from '../../src/runs/tables.ts';
import { clusters } from '../support/data.ts';
import { command, run, trained, training, until } from '../support/engine.ts';
import { createProject } from '../support/project.ts';
import { DEFAULT_RUNTIME } from '../support/runtimes.ts';
import { lengthsOf, PICK, study } from '../support/studies.ts';
import { trainerProject } from '../support/trainer.ts';

const cases = (curves) => ({
  way: Object.fromEntries(Object.entries(curves).map(([way, losses]) => [way, { losses }])),
});
/** `d` is the best after one epoch and `e` after three. `a` would be the best in the end. */
const NINE = cases({
  a: [9, 9, 0],
  b: [8],
  c: [7],
  d: [1, 1, 3],
  e: [2, 2, 2],
  f: [3, 3, 4],
  g: [6],
  h: [5],
  i: [4],
});
const lengths = (report) => Object.values(lengthsOf(report)).join(' ');
const halving = 'train.loss';

describe('halving', () => {
  test('lets the best third go on at each rung, and `select` passes over the others', async () => {
    const report = await study({ matrix: NINE, halving }, { nodes: { pick: PICK } }).attempt();
    expect(lengths(report)).toBe('1 1 1 3 9 3 1 1 1');
    expect(report).toMatchObject({ status: 0, ok: true });
    expect(report.step('pick').winner).toEqual({ way: 'e' });
    expect(report.step('train[way=d]@4')).toMatchObject({
      status: 'stopped',
      reason: 'after epoch 3, it was number 2 of 3 by train.loss, and 1 went on',
    });
    expect(report.table()).toMatch(/train\[way=d\]@3 +3 ran, stopped +loss 3/);
  });

  test('continues the stopped trials when the budget grows', async () => {
    const project = study({ matrix: NINE, halving: { metric: halving } });
    await project.attempt();
    const kept = await project.attempt({ set: ['train.halving.keep=2'] });
    expect(kept.started).toEqual([4, 5, 6, 7, 8, 9].map((epoch) => `train[way=d]@${epoch}`));
    const longer = await project.attempt({ set: ['train.halving.minEpochs=3', 'train.epochs=10'] });
    expect(lengths(longer)).toBe('10 3 3 9 9 3 3 3 3');
    expect(longer.started).toHaveLength(9 + 5 * 2);
  });

  test('gives a tie to the first trial, and decides alike for a single target', async () => {
    const project = study({ matrix: { offset: [10, 9, 0] }, seed: 0, losses: 1, epochs: 2, halving });
    const report = await project.attempt({ targets: ['train[offset=10]'] });
    expect(lengthsOf(report)).toEqual({ 'offset=10': 1, 'offset=9': 1, 'offset=0': 2 });
  });

  test('ranks by the mean over seeds, and within each value of an axis that `over` leaves out', async () => {
    // With seed 0 alone, `a` would be the better.
    const way = { a: { losses: 1, offset: 1 }, b: { losses: 1.5 } };
    const matrix = { way, seed: [0, 2], epochs: [2, 3] };
    const report = await study({ matrix, halving: { metric: halving, over: 'way' } }).attempt();
    expect(lengths(report)).toBe('1 1 1 1 2 3 2 3');
  });

  test('ranks a trial that has ended by its last score, and one that diverged not at all', async () => {
    const way = {
      short: { losses: 1, epochs: 1 },
      broken: { losses: [0, -1] },
      b: { losses: 2 },
      c: { losses: 3 },
    };
    const report = await study({
      matrix: { way },
      halving: { metric: halving, minEpochs: 2, factor: 2 },
    }).attempt();
    expect(lengths(report)).toBe('1 1 4 2');
  });

  test('is unknown to `pipe status` until the scores are there', async () => {
    const project = study({ matrix: NINE, halving });
    await project.attempt({ set: ['train.matrix.way.a=null'] });
    const status = await project.attempt({ mode: 'status' });
    expect(status.step('train[way=b]@2')).toMatchObject({
      status: 'unknown',
      reason: 'it waits on train[way=a]@1',
    });
    expect(status.having('stopped')).toEqual([]);
  });

  test.each([
    [{ losses: 1, matrix: { seed: [1, 2] }, halving }, /has none.*over: seed/],
    [{ matrix: NINE, halving: { metric: halving, minEpochs: 9 } }, /none would be stopped/],
    [{ matrix: NINE, halving: { metric: halving, over: 'wy' } }, /no axis "wy"/],
    [{ matrix: NINE, halving: 'train.los' }, /no metric "los"/],
    [{ matrix: { ...NINE, 'halving.factor': [2, 3] }, halving: { metric: halving } }, /the same `halving`/],
  ])('refuses %j', async (train, message) => {
    await expect(study(train).attempt()).rejects.toThrow(message);
  });
});

describe('a trial that diverges', () => {
  const matrix = cases({ good: [2], broken: [0, -1] });

  test('is cached, ends its series, and blocks neither `select` nor the run', async () => {
    const project = study({ matrix, epochs: 3 }, { nodes: { pick: PICK } });
    const first = await project.attempt();
    expect(first).toMatchObject({ status: 0 });
    expect(first.having('diverged')).toEqual(['train[way=broken]@2']);
    expect(first.step('pick').winner).toEqual({ way: 'good' });
    expect(first.table()).toMatch(/1 ran, diverged/);
    const again = await project.attempt();
    expect(again).toMatchObject({ status: 0, started: [] });
    expect(again.step('train[way=broken]@2').error).toMatch(/The loss is NaN.*is cached/);
    expect((await project.attempt({ forced: ['train[way=broken]'] })).started).toContain(
      'train[way=broken]@2',
    );
    expect(await project.attempt({ mode: 'rerun' })).toMatchObject({ status: 0 });
  });

  test('fails the run outside a sweep, cached or not', async () => {
    const project = study({ losses: [0, -1] });
    for (const started of [['train@1', 'train@2'], []]) {
      const report = await project.attempt();
      expect(report).toMatchObject({ status: 1, started });
      expect(report.having('failed')).toEqual(['train@2']);
    }
  });

  test('fails the run if a node is left with no result at all', async () => {
    const use = command('cat ${nodes.train[way=broken].weights}');
    const report = await study({ matrix }, { nodes: { use } }).attempt();
    expect(report.status).toBe(1);
    expect(report.step('use').reason).toBe('it needs train[way=broken]@2, which diverged');
    expect(report.table()).toContain('use got no result');
  });

  // Seed 4 of `risky` diverges. Its other seeds are better than those of `safe`.
  const SEEDED = {
    epochs: 1,
    matrix: { seed: [1, 2, 4], way: { risky: { losses: 3, offset: -1 }, safe: { losses: 5 } } },
  };

  test('with one seed keeps its setting from winning', async () => {
    const pick = { ...PICK, metric: 'mean(train.loss)', over: 'way' };
    expect((await study(SEEDED, { nodes: { pick } }).attempt()).step('pick[seed=1]').winner.way).toBe('safe');
  });

  test('is left out of a mean and named beside it, and falsifies a claim about each copy', async () => {
    const checks = ['mean(train[way=risky].loss) == 1.5', 'count(train.loss) == 5', 'train.loss < 9'];
    const report = await study(SEEDED, { claims: checks.map((check) => ({ check })) }).attempt();
    const diverged = ['train[seed=4,way=risky]'];
    expect(report.claims).toMatchObject([true, true, false].map((holds) => ({ holds, diverged })));
    expect(report.table()).toContain(`diverged: ${diverged}`);
    const measurements = measurementsOf([report.view()]);
    expect(measurements[0]).toMatchObject({ value: 1.5, count: 2, diverged: 1 });
    expect(gridsOf(measurements)[0].rows).toEqual([
      ['train.loss', '1.5 ± 0.71', '5'],
      ['status', '1 diverged', ''],
    ]);
    expect(asLatex(gridsOf(measurements, 3)[0])).toContain('train.loss & 1.500 $\\pm$ 0.707 & 5.000');
  });
});

test('tables and the report say which trials were stopped, and which diverged', async () => {
  const matrix = { way: { ...NINE.way, a: { losses: -1 } } };
  const report = await study({ matrix, halving }, { claims: [{ check: 'train.loss == 2' }] }).attempt();
  expect(report.claims[0]).toMatchObject({ holds: false, diverged: ['train[way=a]'] });
  const measurements = measurementsOf([report.view()]);
  const [{ heading, rows }] = gridsOf(measurements);
  expect([heading, ...rows.slice(0, 5)]).toEqual([
    ['way', 'status', 'train.loss'],
    ['a', 'diverged', ''],
    ['b', 'stopped after epoch 1', '8'],
    ['c', 'stopped after epoch 1', '7'],
    ['d', 'stopped after epoch 3', '3'],
    ['e', '', '2'],
  ]);
  expect(asCsv(measurements)).toContain('count,diverged,stopped\ntrain,loss,a,NaN,,0,1,0\n');
  const shown = sweepsOf(report.view()).tables[0].rows.slice(0, 5);
  expect(shown.map(({ state }) => state)).toEqual(['diverged', 'stopped', 'stopped', 'stopped', 'done']);
  expect(shown.map(({ note }) => note)).toEqual(rows.slice(0, 5).map(([, status]) => status));
});

test('a diff says which trials now end otherwise, and a run whose last trial diverged says what to do', async () => {
  const project = study({ epochs: 2, matrix: cases({ a: [1], b: [2] }), halving });
  const before = await project.attempt();
  const after = await project.attempt({ set: ['train.matrix.way.b.losses=[0,-1]'] });
  expect(after.table()).toMatch(/train got no result.*raise `halving.keep`/);
  expect(compare(before.view(), after.view())).toMatchObject({
    status: [
      { name: 'train[way=a]', before: null, after: 'stopped after epoch 1' },
      { name: 'train[way=b]', before: 'stopped after epoch 1', after: 'diverged in epoch 2' },
    ],
    metrics: [{ name: 'train[way=b].loss', before: 2, after: null }],
  });
});

test('a search of 27 trials trains under a third of the epochs, alike at any --jobs and after a kill, and then only what is new', async () => {
  const matrix = { 'optimizer.lr': { logUniform: [1e-4, 1] }, batchSize: { choice: [6, 12] } };
  const pipeline = training({
    train: { epochs: 9, matrix, halving: { metric: 'valid.loss' } },
    pick: { ...PICK, metric: 'valid.loss' },
  });
  const project = createProject({ ...clusters(), 'pipeline.yaml': { search: { trials: 27 }, ...pipeline } });
  const outcome = (report) => [report.results, report.having('stopped'), report.step('pick').winner];
  const epochsIn = ({ steps }) =>
    steps.filter(({ node, outputs }) => node === 'train' && outputs.weights).map(({ id }) => id);

  const alone = await run(project, { store: 'alone' });
  expect(trained(alone)).toHaveLength(27 + 9 * 2 + 3 * 6);
  expect(trained(alone).length).toBeLessThan((27 * 9) / 3);

  const killed = project.start(['run', 'pipeline.yaml', '-j', '2', '--runtime', DEFAULT_RUNTIME]);
  await until(() => /✓ train\S+@2/.test(killed.printed.stderr));
  killed.child.kill('SIGKILL');
  expect((await killed.done).signal).toBe('SIGKILL');
  const resumed = await run(project, { jobs: 3 });
  expect(outcome(resumed)).toEqual(outcome(alone));
  expect(trained(resumed).length).toBeGreaterThan(0);
  expect(trained(resumed).length).toBeLessThan(trained(alone).length - 27);

  const known = new Set(epochsIn(alone));
  async function onlyNew(...set) {
    const report = await run(project, { set });
    expect(trained(report)).toEqual(epochsIn(report).filter((id) => !known.has(id)));
    for (const id of trained(report)) known.add(id);
    return trained(report);
  }
  expect((await project.run()).ran).toEqual([]);
  expect((await project.pipe('status', 'pipeline.yaml')).stdout).toMatch(
    /489 steps: 129 cached, 48 stopped, 312 not reached. There is nothing to do.\n$/,
  );
  expect((await project.pipe('metrics', 'pipeline.yaml')).stderr).toBe('');
  // Only the killed run is listed, since the other had nothing to do.
  expect(JSON.parse((await project.pipe('runs', '--json')).stdout).runs).toHaveLength(1);
  const added = await onlyNew('search.trials=30');
  expect(added.filter((id) => id.endsWith('@1'))).toEqual(
    [28, 29, 30].map((trial) => `train[trial=${trial}]@1`),
  );
  expect(await onlyNew('train.epochs=10')).toEqual([expect.stringMatching(/@10$/)]);
  const continued = await onlyNew('train.halving.factor=2', 'train.epochs=2');
  expect(continued.length).toBeGreaterThan(0);
  expect(continued.every((id) => id.endsWith('@2'))).toBe(true);
});

test('a real training that diverges in a worker is a result in a sweep, and a failure outside it', async () => {
  const train = { epochs: 2, optimizer: { type: 'sgd', lr: '${lr}' } };
  const project = createProject({
    ...clusters(),
    'pipeline.yaml': { params: { lr: 1e30 }, ...training({ train }) },
  });
  const swept = await project.run('--sweep', 'lr=0.1,1e30');
  expect(swept.having('diverged')).toEqual(['train[lr=1e+30]@1', 'valid[lr=1e+30]@1']);
  expect(swept.stderr).toMatch(/✗ train\[lr=1e\+30\]@1 diverged: The loss is NaN at update/);
  expect((await project.pipe('metrics', '--only', 'valid')).stdout).toMatch(/status +diverged/);
  const single = await project.json('run', 'pipeline.yaml');
  expect(single).toMatchObject({ status: 1, ok: false });
  expect(single.step('train@1')).toMatchObject({
    status: 'failed',
    error: expect.stringContaining('is cached'),
  });
});

test("a search over a user's own trainer is halved, and the winner's settings train again", async () => {
  const matrix = { 'settings.lr': { logUniform: [0.01, 1] } };
  const project = trainerProject({ matrix, halving });
  const { train } = parse(project.read('pipeline.yaml')).nodes;
  const final = { ...train, epochs: 4, matrix: null, halving: null, optionsFrom: 'pick' };
  project.write({ 'pipeline.yaml': { search: { trials: 3 }, nodes: { train, pick: PICK, final } } });
  const report = await run(project);
  const rates = [1, 2, 3].map((trial) => report.step(`train[trial=${trial}]@1`).drawn['settings.lr']);
  const best = Math.min(...rates);
  expect(Object.values(lengthsOf(report))).toEqual(rates.map((rate) => (rate === best ? 3 : 1)));
  expect(report.step('final@4').metrics.loss).toBe(best / 4);
  expect(report.ran.filter((id) => id.startsWith('final'))).toEqual(['final@4']);
});
