import { describe, expect, test } from 'vitest';
import { measurementsOf } from '../../src/runs/metrics.ts';
import { gridsOf } from '../../src/runs/tables.ts';
import { command, load, training } from '../support/engine.ts';
import { createProject } from '../support/project.ts';
import { PICK, study } from '../support/studies.ts';

const nodesOf = (pipeline, options) =>
  load(createProject({ 'pipeline.yaml': pipeline }), { allowMissingFiles: true, ...options }).nodes;
const named = (nodes, name) => nodes.filter((node) => node.name === name);
const LR = { 'optimizer.lr': { logUniform: [1e-5, 0.1] } };
const searching = (parts, search = { trials: 3 }) => ({ search, ...training(parts) });

describe('random axes', () => {
  const drawsOf = (matrix, search, options) =>
    named(nodesOf(searching({ train: { matrix } }, search), options), 'train').map(({ drawn }) => drawn);

  test('follow their distributions', () => {
    const matrix = {
      ...LR,
      ema: { uniform: [0.99, 0.999] },
      epochs: { integer: [1, 4] },
      batchSize: { choice: [8, 16] },
    };
    const draws = drawsOf(matrix, { trials: 200 });
    const valuesOf = (axis) => draws.map((drawn) => drawn[axis]).sort((a, b) => a - b);
    // Kolmogorov and Smirnov's distance from the uniform distribution. For 200 draws, 0.115 is the 1% level.
    const distance = (shares) => Math.max(...shares.map((share, at) => Math.abs(share - (at + 0.5) / 200)));
    expect(distance(valuesOf('optimizer.lr').map((lr) => (Math.log10(lr) + 5) / 4))).toBeLessThan(0.115);
    expect(distance(valuesOf('ema').map((ema) => (ema - 0.99) / 0.009))).toBeLessThan(0.115);
    expect(new Set(valuesOf('ema')).size).toBeGreaterThan(150);
    expect([...new Set(valuesOf('epochs'))]).toEqual([1, 2, 3, 4]);
    expect([...new Set(valuesOf('batchSize'))]).toEqual([8, 16]);
  });

  test('stay as they are when trials or axes are added, or `seed` changes, and not when `search.seed` does', () => {
    const three = drawsOf(LR, { trials: 3 });
    const more = drawsOf(
      { epochs: { integer: [1, 9] }, ...LR },
      { trials: 3 },
      { set: ['search.trials=5', 'seed=7'] },
    );
    expect(more).toHaveLength(5);
    expect(more.slice(0, 3)).toMatchObject(three);
    expect(drawsOf(LR, { trials: 3, seed: 2 })).not.toEqual(three);
    const flags = { set: ['search.trials=3'], sweep: ['train.optimizer.lr={logUniform: [1e-5, 0.1]}'] };
    expect(drawsOf(undefined, null, flags)).toEqual(three);
  });

  test('on several nodes share their trials, cross with lists, and set the options', () => {
    const net = { matrix: { 'arch.layers.0.units': { integer: [2, 99] } } };
    const nodes = nodesOf(searching({ net, train: { matrix: { ...LR, seed: [1, 2] } } }, { trials: 2 }));
    expect(
      named(nodes, 'valid')
        .map(({ id }) => id)
        .sort(),
    ).toEqual([
      'valid[seed=1,trial=1]',
      'valid[seed=1,trial=2]',
      'valid[seed=2,trial=1]',
      'valid[seed=2,trial=2]',
    ]);
    for (const { drawn, options } of named(nodes, 'train')) {
      const { layers } = nodes.find(({ id }) => id === options.model.id).options.arch;
      expect(drawn).toEqual({ 'optimizer.lr': options.optimizer.lr, 'arch.layers.0.units': layers[0].units });
    }
  });

  test('are shown beside their trial, and reach a command as numbers', async () => {
    const echo = command('echo $X ${trial} > ${trial}.txt', [], '${trial}.txt', {
      matrix: { 'env.X': { uniform: [1, 2] } },
    });
    const project = study(
      { epochs: 1, matrix: { losses: { uniform: [1, 2] } } },
      { search: { trials: 6 }, nodes: { echo, pick: PICK } },
    );
    const report = await project.attempt();
    expect(project.read('2.txt')).toBe(`${report.step('echo[trial=2]').drawn['env.X']} 2\n`);
    const { trial, losses } = report.step('pick').winner;
    expect(report.step(`train[trial=${trial}]@1`)).toMatchObject({
      drawn: { losses },
      metrics: { loss: losses },
    });
    expect(gridsOf(measurementsOf([report.view()]))[0].heading).toEqual(['trial', 'losses', 'train.loss']);
    expect((await project.attempt({ set: ['search.trials=7'], targets: ['train'] })).started).toEqual([
      'train[trial=7]@1',
    ]);
  });

  test.each([
    [searching({ train: { matrix: LR } }, null), /Say how often/],
    [searching({}), /No axis is drawn/],
    [searching({ train: { matrix: { epochs: { unifrom: [1, 2] } } } }), /Did you mean "uniform"/],
    [searching({ train: { matrix: { ema: { logUniform: [0, 1] } } } }), /must be more than 0/],
    [searching({ train: { matrix: { ema: { uniform: [1, 0] } } } }), /lower bound first/],
    [searching({ train: { matrix: { ema: { uniform: [0] } } } }), /two numbers/],
    [searching({ train: { matrix: { ema: { uniform: [0, 1], choice: [1] } } } }), /one distribution/],
    [
      searching({
        train: { matrix: { batchSize: { choice: [8, 9] } } },
        valid: { matrix: { batchSize: [8] } },
      }),
      /other values/,
    ],
    [searching({ train: { matrix: LR }, pick: { ...PICK, over: 'lr' } }), /is the one axis `trial`/],
  ])('refuses mistake %#', (pipeline, message) => {
    expect(() => nodesOf(pipeline)).toThrow(message);
  });

  test('refuse an override that they would hide', () => {
    expect(() => drawsOf(LR, { trials: 2 }, { set: ['train.optimizer.lr=0.1'] })).toThrow(/would be ignored/);
  });
});

describe('an axis in a path', () => {
  const matrix = { way: { slow: { epochs: 9 } }, 'optimizer.lr': [0.5], 'optimizer.betas': [[0.5, 0.75]] };
  const saving = (to, model = 'train') =>
    training({ train: { matrix }, best: { type: 'checkpoint', model, to } });

  test('may be a case, an option or a list, from upstream too', () => {
    const [best] = named(nodesOf(saving('out/${way}/${optimizer.lr}-${lr}-${betas}')), 'best');
    expect(best.options.to.relative).toBe('out/slow/0.5-0.5-0.5_0.75');
  });

  test('must reach the node', () => {
    expect(() => nodesOf(saving('out/${way}', 'train[way=slow]'))).toThrow(/There is no param "way"/);
  });

  test('takes along the node that reads that path', () => {
    const make = command('touch out/${way}', [], 'out/${way}', { matrix: { way: { a: {}, b: {} } } });
    const ids = nodesOf({ nodes: { make, read: command('cat', 'out/${way}') } }).map(({ id }) => id);
    expect(ids).toEqual(['make[way=a]', 'make[way=b]', 'read[way=a]', 'read[way=b]']);
  });
});

test('`top` keeps the best few, and a place that no trial is left for ends as they did', async () => {
  const nodes = { pick: { ...PICK, top: 4 }, use: command('cat ${nodes.pick.weights}') };
  const report = await study({ epochs: 1, matrix: { losses: [3, -1, 1, 2] } }, { nodes }).attempt();
  expect([1, 2, 3].map((place) => report.step(`pick[place=${place}]`).winner.losses)).toEqual([1, 2, 3]);
  expect(report.having('diverged')).toEqual(['train[losses=-1]@1', 'pick[place=4]', 'use[place=4]']);
  expect(report.status).toBe(0);
  await expect(study({ matrix: { losses: [1, 2] } }, { nodes }).attempt()).rejects.toThrow(
    /no place 3 among 2/,
  );
});

test('`select` warns of a mean over the seeds that it chooses along', async () => {
  const pick = { ...PICK, metric: 'mean(train.loss)' };
  const nodes = { pick, averaged: { ...pick, over: 'losses' }, plain: PICK };
  const project = study({ epochs: 1, matrix: { losses: [1, 2], seed: [1, 2] } }, { nodes });
  expect((await project.attempt({ mode: 'status' })).notices).toEqual([
    expect.stringMatching(/^pick also chooses along seed.*`over: \[losses\]`/),
  ]);
});

describe('optionsFrom', () => {
  const final = { type: 'listed', optionsFrom: 'pick', epochs: 2 };
  const finals = ({ steps }) =>
    steps
      .filter(({ node, epoch }) => node === 'final' && epoch === 2)
      .map(({ id, metrics }) => [id, metrics.loss]);

  test("gives a node the winner's options, cases and params, once it is known", async () => {
    const matrix = { losses: [5, 3], way: { dear: { offset: 9 }, cheap: { offset: '${n}' } }, n: [2, 1] };
    const note = command('echo ${way} ${losses} ${n} > note.txt', [], 'note.txt', { optionsFrom: 'pick' });
    const project = study({ epochs: 1, matrix }, { params: { n: 0 }, nodes: { pick: PICK, final, note } });
    expect((await project.attempt({ mode: 'status' })).step('final@1').status).toBe('unknown');
    expect(finals(await project.attempt())).toEqual([['final@2', 4]]);
    expect(project.read('note.txt')).toBe('cheap 3 1\n');
    expect((await project.attempt()).started).toEqual([]);
    expect(finals(await project.attempt({ sweep: ['train.losses=5,3,2'], targets: ['final'] }))).toEqual([
      ['final@2', 3],
    ]);
    await expect(project.attempt({ set: ['final.losses=1'] })).rejects.toThrow(/takes this from a winner/);
  });

  test('finds a cached winner whose entries have since been written in another order', async () => {
    const nodes = { pick: PICK, final: { ...final, losses: '${x.n}' } };
    const project = study({ epochs: 1, losses: '${x.n}' }, { params: { x: {} }, nodes });
    for (const best of ['{n: 1, m: 0}', '{m: 0, n: 1}']) {
      const report = await project.attempt({ set: [`train.matrix={x: [{n: 5}, ${best}]}`] });
      expect(finals(report)).toEqual([['final@2', 1]]);
    }
  });

  test.each([['n=3,2'], ['n={integer: [2, 3]}', 'search.trials=6']])(
    'takes a param from the winner under --sweep %s',
    async (sweep, ...set) => {
      const nodes = { pick: PICK, final: { ...final, losses: '${n}' } };
      const project = study({ epochs: 1, losses: '${n}' }, { params: { n: 9 }, nodes });
      expect(finals(await project.attempt({ sweep: [sweep], set }))).toEqual([['final@2', 2]]);
    },
  );

  test('follows the places of `top`, and not the seeds that the metric averages over', async () => {
    const pick = { ...PICK, metric: 'mean(train.loss)', over: 'losses', top: 2 };
    const report = await study(
      { epochs: 1, matrix: { losses: [5, 3, 4], seed: [1, 2] } },
      { nodes: { pick, final } },
    ).attempt();
    expect(finals(report)).toEqual([
      ['final[place=1]@2', 3],
      ['final[place=2]@2', 4],
    ]);
  });

  const again = {
    type: 'trainEpoch',
    model: 'net',
    data: 'data',
    epochs: 1,
    batchSize: 8,
    optionsFrom: 'pick',
  };
  const widths = { matrix: { 'arch.layers.0.units': [2, 3] } };
  const rates = { matrix: { 'optimizer.lr': [0.1, 0.2] } };
  test.each([
    [{ train: rates, again: { ...again, optionsFrom: 'valid' } }, /must name a `select` node/],
    [{ train: rates, again: { ...again, optionsFrom: 'pikc' } }, /Did you mean "pick"/],
    [{ train: rates, net: widths, again }, /a node that this one uses is swept along it/],
    [
      { train: rates, again: { type: 'validate', model: 'pick', data: 'data', optionsFrom: 'pick' } },
      /the same whichever/,
    ],
    [
      { train: rates, again: command('true', [], '${lr}.txt', { optionsFrom: 'pick' }) },
      /cannot depend on the winner/,
    ],
    [
      {
        train: { ...rates, model: 'first' },
        first: { ...again, optionsFrom: null, matrix: { epochs: [1, 2] } },
        again,
      },
      /pick.train, pick.first/,
    ],
    [{ train: { ...rates, optionsFrom: 'pick' } }, /form a cycle/],
    [{ train: rates, again: { ...again, ...rates } }, /own `matrix` sets what pick chooses/],
    [
      {
        train: rates,
        outer: { ...PICK, model: 'pick', metric: 'pick.loss' },
        again: { ...again, optionsFrom: 'outer' },
      },
      /options that pick chose/,
    ],
    [
      {
        train: rates,
        again: { ...again, matrix: { epochs: [1, 2] } },
        later: { ...PICK, model: 'again', metric: 'again.loss' },
        last: { ...again, optionsFrom: 'later' },
      },
      /options that pick chose/,
    ],
  ])('refuses mistake %#', (parts, message) => {
    expect(() => nodesOf(training({ pick: { ...PICK, metric: 'valid.loss' }, ...parts }))).toThrow(message);
  });
});
