import { describe, expect, test } from 'vitest';
import { clusters } from '../support/data.ts';
import { attempt, command, load, run, trained, training } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const projectOf = (pipeline) => createProject({ ...clusters(), 'pipeline.yaml': pipeline });
const idsOf = (pipeline, options) => load(projectOf(pipeline), options).nodes.map(({ id }) => id);
const RATES = { matrix: { 'optimizer.lr': [0.0001, 0.1] } };

describe('copies', () => {
  test('nodes downstream follow an axis, and the others exist once', () => {
    expect(idsOf(training({ train: RATES }))).toEqual([
      'data',
      'net',
      'train[optimizer.lr=0.0001]',
      'train[optimizer.lr=0.1]',
      'valid[optimizer.lr=0.0001]',
      'valid[optimizer.lr=0.1]',
    ]);
  });

  test('axes of one name join, others cross, and ids list them by name', () => {
    const seeds = { seed: [1, 2] };
    const ids = idsOf(
      training({ net: { matrix: seeds }, train: { matrix: { ...seeds, batchSize: [4, 8] } } }),
    );
    expect(ids.filter((id) => id.startsWith('train'))).toEqual([
      'train[batchSize=4,seed=1]',
      'train[batchSize=8,seed=1]',
      'train[batchSize=4,seed=2]',
      'train[batchSize=8,seed=2]',
    ]);
  });

  test('a seed axis is the seed of each node downstream that sets none', () => {
    const again = { type: 'trainEpoch', model: 'net', data: 'data', epochs: 1, batchSize: 8, seed: 9 };
    const { nodes } = load(projectOf(training({ net: { matrix: { seed: [5] } }, again })));
    const seeds = Object.fromEntries(nodes.map(({ id, seed }) => [id, seed]));
    expect(seeds).toMatchObject({ 'net[seed=5]': 5, 'train[seed=5]': 5, 'again[seed=5]': 9 });
  });

  test('a selector means those copies alone, and its axis drops from the id', () => {
    expect(idsOf(training({ train: RATES, valid: { model: 'train[lr=1e-1]' } }))).toContain('valid');
  });

  test('--sweep of a param starts at the nodes that use it, and replaces a matrix', () => {
    const pipeline = { params: { n: '???' }, ...training({ train: { epochs: '${n}', ...RATES } }) };
    expect(idsOf(pipeline, { sweep: ['n=1,2', 'train.optimizer.lr=0.5'], targets: ['train'] })).toEqual([
      'data',
      'net',
      'train[n=1,optimizer.lr=0.5]',
      'train[n=2,optimizer.lr=0.5]',
    ]);
  });

  test('a target keeps one copy and what it needs', () => {
    expect(idsOf(training({ train: RATES }), { targets: ['valid[lr=0.1]'] })).toEqual([
      'data',
      'net',
      'train[optimizer.lr=0.1]',
      'valid[optimizer.lr=0.1]',
    ]);
  });

  test('a command follows a sweep through the path that it reads', async () => {
    const nodes = {
      make: command('echo ${n} > out/${n}.txt', [], 'out/${n}.txt', { matrix: { n: [1, 2] } }),
      twice: command('cat out/${n}.txt out/${n}.txt > twice/${n}.txt', 'out/${n}.txt', 'twice/${n}.txt'),
      gather: command('cat twice/*.txt > all.txt', 'twice/*.txt', 'all.txt'),
    };
    const project = projectOf({ params: { n: 0 }, nodes });
    await run(project);
    expect(project.read('all.txt')).toBe('1\n1\n2\n2\n');
  });
});

test('a sweep trains its shared prefix once, also in parallel, to the bytes of separate runs', async () => {
  const rules = [{ freeze: 'body.*' }, { unfreeze: 'body.*', fromEpoch: '${at}' }];
  const pipeline = training({
    train: { epochs: 4, freeze: 'thaw' },
    thaw: { type: 'freeze', model: 'net', rules },
  });
  const project = projectOf({ params: { at: 1 }, ...pipeline });
  const swept = await project.run('--sweep', 'at=3,4,5', '-j', '3');
  // Epochs 1 to 4 frozen, then 3 and 4 of the first copy, and 4 of the second.
  expect(trained(swept)).toHaveLength(7);
  expect(swept.step('train[at=4]@2')).toMatchObject({ node: 'train', epoch: 2, matrix: { at: 4 } });
  for (const at of [3, 4, 5]) {
    const alone = await run(project, { set: [`at=${at}`], store: `alone${at}` });
    expect(swept.results[`train[at=${at}]@4`]).toEqual(alone.results['train@4']);
  }
});

describe('select', () => {
  const tested = { type: 'validate', model: 'pick', data: 'data', split: 'train' };

  test('passes on the winner alone', async () => {
    const pick = { type: 'select', model: 'train', metric: 'valid.loss' };
    const report = await run(projectOf(training({ train: RATES, pick, tested })));
    const winner = report.results['valid[optimizer.lr=0.1]@3'].metrics;
    expect(winner.loss).toBeLessThan(report.results['valid[optimizer.lr=0.0001]@3'].metrics.loss);
    expect(report.results.pick.weights).toBe(report.results['train[optimizer.lr=0.1]@3'].weights);
    expect(report.step('pick')).toMatchObject({
      winner: { 'optimizer.lr': 0.1 },
      metrics: { ...winner, score: winner.loss },
    });
    expect(report.ran.filter((id) => id.startsWith('tested'))).toEqual(['tested']);
  });

  test('passes on the weights that were scored, with the metrics of that epoch', async () => {
    const pick = { type: 'select', model: 'train@2', metric: 'valid@2.loss' };
    const report = await run(
      projectOf(training({ train: { ...RATES, ema: 0.5 }, valid: { useEma: true }, pick })),
    );
    expect(report.results.pick.weights).toBe(report.results['train[optimizer.lr=0.1]@2'].ema);
    expect(report.results.pick.metrics).toMatchObject(report.results['valid[optimizer.lr=0.1]@2'].metrics);
  });

  test('chooses along `over` by a mean across the other axes, which stay open', async () => {
    const pick = { type: 'select', model: 'train', metric: 'mean(valid.loss)', over: 'lr' };
    const report = await run(projectOf(training({ train: RATES, pick, tested })), { sweep: ['seed=1,2'] });
    const [a, b] = [1, 2].map(
      (seed) => report.results[`valid[optimizer.lr=0.1,seed=${seed}]@3`].metrics.loss,
    );
    for (const seed of [1, 2]) {
      expect(report.results[`pick[seed=${seed}]`].metrics.score).toBe((a + b) / 2);
      expect(report.results[`pick[seed=${seed}]`].weights).toBe(
        report.results[`train[optimizer.lr=0.1,seed=${seed}]@3`].weights,
      );
    }
  });

  test('gives a tie to the first copy, and needs a mode for an expression', async () => {
    const pick = { type: 'select', model: 'train', metric: 'valid.loss * 0' };
    await expect(run(projectOf(training({ train: RATES, pick })))).rejects.toThrow(
      /pipeline.yaml:\d+:\d+: .*Add `mode: max`/,
    );
    const report = await run(projectOf(training({ train: RATES, pick: { ...pick, mode: 'min' } })));
    expect(report.step('pick').winner).toEqual({ 'optimizer.lr': 0.0001 });
  });
});

describe('claims', () => {
  const scoring = (json, more) => command(`echo '${json}' > "$PIPE_METRICS"`, [], [], more);
  const nodes = {
    a: scoring('{"v": ${n}, "bad": NaN}', { matrix: { n: [1, 2, 6] } }),
    b: scoring('{"v": 2, "top-k": 3}'),
  };
  const judge = (...checks) =>
    attempt(projectOf({ params: { n: 0 }, nodes, claims: checks.map((check) => ({ check })) }));

  test('are arithmetic over metrics, and hold only at every point of an open axis', async () => {
    const expected = {
      'mean(a.v) == 3': true,
      'abs(std(a.v) - 2.6457513) < 1e-6': true,
      'min(a.v) == 1 and max(a.v) == 6': true,
      'max(b.v, 5) == 5': true,
      '1 + b.v * 3 == 7': true,
      '8 - b.v - 1 == 5': true,
      '-b.v / 4 == -0.5': true,
      'b.top-k-b.v == 1': true,
      'b.v > 5 and b.v > 6 or b.v == 2': true,
      'a[n=6].v > b.v': true,
      'a.v > 0': true,
      'a.v >= b.v': false,
      'mean(a.v - b.v) > 1': false,
      'a.bad != 1': false,
      'max(a.bad) < 1': false,
    };
    const report = await judge(...Object.keys(expected));
    expect(Object.fromEntries(report.claims.map(({ says, holds }) => [says, holds]))).toEqual(expected);
    expect(report.claims[9].values).toEqual({ 'a[n=6].v': 6, 'b.v': 2 });
    expect(report.status).toBe(1);
  });

  test('fail the run if a command does not report their metric', async () => {
    const report = await judge('b.w > 0');
    expect(report).toMatchObject({
      status: 1,
      claims: [{ holds: null, problem: expect.stringContaining('no metric "w"') }],
    });
  });

  test('are left open when the targets leave their nodes out', async () => {
    const project = projectOf({ params: { n: 0 }, nodes, claims: [{ check: 'mean(a.v) > 9' }] });
    expect(await run(project, { targets: ['a[n=1]'] })).toMatchObject({ claims: [{ holds: null }] });
  });
});
