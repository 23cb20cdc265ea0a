// Random edits to a training pipeline, with interruptions. What must run is worked out here, with no use of pipe's keys.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { clusters } from '../support/data.ts';
import { attempt, run, training } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const UPDATES_AN_EPOCH = 3;

/** The first of each is where a pipeline starts. */
const CHOICES = {
  seed: [1, 2],
  dataSeed: [1, 2],
  activation: ['tanh', 'gelu'],
  dropout: [0.2, 0.4],
  lr: [0.05, 0.2],
  weightDecay: [undefined, 0.01, 0.2],
  schedule: ['constant', 'cosine', 'cosine over 12'],
  epochs: [3, 1, 2, 4, 5],
  thawAt: [2, 1, 3, 4],
  patience: [undefined, 1, 2],
  every: [1, 2],
  rule: ['min', 'max', 'last'],
  name: ['train', 'fit'],
};

function filesOf(c) {
  const { train, ...nodes } = training(
    {
      thaw: {
        type: 'freeze',
        model: 'net',
        rules: [{ freeze: 'body.*' }, { unfreeze: 'body.*', fromEpoch: c.thawAt }],
      },
      train: {
        epochs: c.epochs,
        freeze: 'thaw',
        logEvery: 1,
        optimizer: { type: 'adamw', lr: c.lr, weightDecay: c.weightDecay },
        schedule: c.schedule === 'cosine over 12' ? { type: 'cosine', totalUpdates: 12 } : c.schedule,
        earlyStopping: c.patience && { metric: 'valid.loss', mode: 'max', patience: c.patience },
      },
      valid: { model: c.name, every: c.every },
      best: {
        type: 'checkpoint',
        model: c.name,
        ...(c.rule !== 'last' && { metric: 'valid.loss', mode: c.rule }),
      },
    },
    [{ type: 'batchNorm' }, c.activation, { type: 'dropout', rate: c.dropout }],
  ).nodes;
  return {
    ...clusters({ seed: c.dataSeed }),
    'pipeline.yaml': { seed: c.seed, nodes: { ...nodes, [c.name]: train } },
  };
}

/** What a step's result depends on, by the manual. Two steps with the same answer are the same work. */
function workOf(c, { node, type, epoch, metrics }) {
  const net = ['net', c.seed, c.activation, c.dropout];
  const rates = { constant: 'constant', cosine: c.epochs * UPDATES_AN_EPOCH, 'cosine over 12': 12 }[
    c.schedule
  ];
  const trainedTo = (last) => {
    const frozenEpochs = Math.min(last, c.thawAt - 1);
    return [net, c.dataSeed, c.lr, c.weightDecay ?? 0.01, rates, frozenEpochs, last];
  };
  const work = {
    data: [c.dataSeed],
    net,
    thaw: [c.thawAt],
    [c.name]: trainedTo(epoch),
    valid: trainedTo(epoch),
    best: [c.rule === 'last', trainedTo(metrics.epoch)],
  }[node];
  return JSON.stringify([type, work]);
}

const edit = fc.oneof(
  ...Object.entries(CHOICES).map(([name, values]) => ({
    arbitrary: fc.constantFrom(...values).map((value) => ({ [name]: value })),
    weight: ['epochs', 'thawAt', 'patience', 'schedule'].includes(name) ? 3 : 1,
  })),
);

/** `stops` lists interruptions, each after so many events. A run that is `abandoned` is edited again before it ends. */
const round = fc.record({
  edit,
  stops: fc.array(fc.integer({ min: 1, max: 9 }), { maxLength: 2 }),
  abandoned: fc.constantFrom(false, false, false, true),
});

test('after any edits and interruptions, a run does just the new work, and gives the bytes of a run from scratch', async () => {
  const met = { resumed: 0, partlyReused: 0, idle: 0 };
  const property = fc.asyncProperty(fc.array(round, { minLength: 14, maxLength: 14 }), async (rounds) => {
    const project = createProject();
    let config = Object.fromEntries(Object.entries(CHOICES).map(([name, [first]]) => [name, first]));
    const [done, updatesDone] = [new Set(), new Set()];

    for (const [index, { edit: change, stops, abandoned }] of rounds.entries()) {
      config = { ...config, ...change };
      project.write(filesOf(config));
      const scratch = await run(project, { store: `scratch${index}` });
      const work = (id) => workOf(config, scratch.step(id));
      const expected = scratch.steps.map(({ id }) => id).filter((id) => !done.has(work(id)));

      const reports = [];
      for (const after of stops) {
        let events = 0;
        const on = ({ kind }, stop) => kind !== 'finished' && ++events === after && stop();
        reports.push(await attempt(project, { on }));
      }
      if (!abandoned) reports.push(await run(project));
      const ran = reports.flatMap((report) => report.ran);
      for (const id of ran) done.add(work(id));
      for (const { kind, step, progress } of reports.flatMap(({ events }) => events)) {
        if (kind !== 'progress' || step.node.name !== config.name) continue;
        const update = `${work(step.id)} ${progress.done}`;
        expect(updatesDone.has(update), `${step.id} repeats its update ${progress.done}`).toBe(false);
        updatesDone.add(update);
      }
      expect(expected).toEqual(expect.arrayContaining(ran));
      if (abandoned) continue;
      expect(ran.sort()).toEqual(expected.sort());
      expect(reports.at(-1).results).toEqual(scratch.results);

      met.resumed += reports.some(({ steps }) => steps.some(({ resumedAt }) => resumedAt));
      met.partlyReused += !ran.includes(`${config.name}@1`) && ran.some((id) => id.startsWith(config.name));
      met.idle += ran.length === 0;
    }
  });
  await fc.assert(property, {
    seed: Number(process.env.PIPE_TEST_SEED ?? 3),
    numRuns: Number(process.env.PIPE_TEST_RUNS ?? 6),
    endOnFailure: true,
  });
  for (const [name, count] of Object.entries(met)) expect(count, name).toBeGreaterThan(3);
});
