// Random edits to the training of a model that is stored by tensor, with interruptions, budgets and damage between them.
// Whatever has happened to the store, a run must end in the bytes of one from scratch.
import { existsSync, readFileSync, rmSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { remember } from '../../src/common/collections.ts';
import { collectGarbage } from '../../src/engine/store/gc.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { releaseResident } from '../../src/nodes/shared/resident.ts';
import { clusters } from '../support/data.ts';
import { attempt, flipByte, run } from '../support/engine.ts';
import { blobAt, digestOf, filesBelow, largeTraining, loseToPowerCut } from '../support/large.ts';
import { createProject } from '../support/project.ts';

const ROUNDS = 10;

/** The first of each is where a pipeline starts. When `wide` thaws, its slots are stored by tensor too. */
const CHOICES = {
  lr: [0.01, 0.003],
  epochs: [2, 3, 4],
  thawAt: [9, 3],
  dataSeed: [1, 2],
  useBest: [false, true],
};

function filesOf({ lr, epochs, thawAt, dataSeed, useBest }) {
  const rules = [{ freeze: ['stem.*', 'wide.*'] }, { unfreeze: 'wide.*', fromEpoch: thawAt }];
  return {
    ...clusters({ seed: dataSeed }),
    'pipeline.yaml': largeTraining({
      frozen: { rules },
      train: { epochs, logEvery: 1, optimizer: { type: 'adamw', lr } },
      kept: {
        type: 'checkpoint',
        model: 'train',
        to: 'out',
        ...(useBest && { metric: 'valid.loss', mode: 'max' }),
      },
    }),
  };
}

function edited(config, { name, choice }) {
  const others = CHOICES[name].filter((value) => value !== config[name]);
  return { ...config, [name]: others[choice % others.length] };
}

/** The paths of the blobs of the last epoch's weights and slots. */
function stateOf(project, report) {
  const { weights, optimizer } = report.steps.findLast(({ node }) => node === 'train').outputs;
  const partsIn = (listing) => (listing ? JSON.parse(readFileSync(listing, 'utf8')).parts : []);
  return [weights, optimizer]
    .flatMap(({ digest, listing }) => [digest, ...partsIn(listing).map(([, part]) => part)])
    .map((digest) => blobAt(project, digest));
}

function featuresOf(project) {
  return filesBelow(project.path('artifacts/store/features')).map((path) =>
    blobAt(project, JSON.parse(readFileSync(path, 'utf8')).content.values.digest),
  );
}

const oneOf = (paths, pick) => (paths.length > 0 ? [paths[pick % paths.length]] : []);

/** `fresh` are the blobs that the last run added. */
const MISHAPS = {
  'a tensor is damaged': ({ state, pick }) => oneOf(state, pick).map(flipByte),
  'a tensor is removed': ({ state, pick }) => oneOf(state, pick).map((path) => rmSync(path)),
  'the features are damaged': ({ features }) => features.map(flipByte),
  'the features are removed': ({ features }) => features.map((path) => rmSync(path)),
  'the power is cut': ({ state, fresh, pick }) =>
    state
      .filter((path) => fresh.includes(path))
      .map((path) => loseToPowerCut(path, pick % 2 ? 'zeroed' : 'empty')),
  'old epochs are dropped': async ({ store }) => [
    await collectGarbage(store, { dropOld: ['optimizer', 'weights'] }),
  ],
};

/** `stops` lists interruptions, each after so many events. */
const round = fc.record({
  edit: fc.record({ name: fc.constantFrom('epochs', ...Object.keys(CHOICES)), choice: fc.nat(5) }),
  stops: fc.array(fc.integer({ min: 1, max: 4 }), { minLength: 1, maxLength: 2 }),
  budget: fc.constantFrom(undefined, undefined, 1),
  mishaps: fc.subarray(Object.keys(MISHAPS), { minLength: 1, maxLength: 3 }),
  pick: fc.nat(),
});

const outputsIn = (project) => filesBelow(project.path('out')).map((path) => digestOf(readFileSync(path)));

/** In a store of its own, and with nothing kept in memory from one step to the next. */
async function fromScratch(config) {
  const project = createProject(filesOf(config), { keep: true });
  const on = ({ kind }) => kind === 'started' && releaseResident();
  try {
    return { results: (await run(project, { on })).results, outputs: outputsIn(project) };
  } finally {
    project.remove();
  }
}

async function play(project, rounds, met) {
  const store = openStore(project.path('artifacts'));
  const blobs = () => filesBelow(project.path('artifacts/store/blobs'));
  const clean = new Map();
  let config = Object.fromEntries(Object.entries(CHOICES).map(([name, [first]]) => [name, first]));

  for (const { edit, stops, budget, mishaps, pick } of rounds) {
    config = edited(config, edit);
    project.write(filesOf(config));
    const expected = await remember(clean, JSON.stringify(config), () => fromScratch(config));
    const before = blobs();
    // Each run stands for a new process, which has no weights in its memory.
    for (const after of stops) {
      let events = 0;
      const on = ({ kind }, stop) => kind !== 'finished' && ++events === after && stop();
      releaseResident();
      expect((await attempt(project, { on, budget })).errors).toBe('');
    }
    releaseResident();
    const report = await run(project, { budget });
    expect(report.results).toEqual(expected.results);
    expect(outputsIn(project)).toEqual(expected.outputs);

    const optimizers = report.steps.flatMap(({ outputs }) => outputs.optimizer ?? []);
    met.evicted += !!budget && optimizers.some(({ digest }) => !existsSync(blobAt(project, digest)));
    met.resumed += report.steps.some(({ resumedAt }) => resumedAt);
    met.rebuilt += report.events.some(({ step }) => step?.reason?.kind === 'lostOutput');

    const fresh = blobs().filter((path) => !before.includes(path));
    const [state, features] = [stateOf(project, report), featuresOf(project)];
    for (const name of mishaps) {
      const left = { state: state.filter(existsSync), features: features.filter(existsSync) };
      met[name] += (await MISHAPS[name]({ ...left, store, fresh, pick })).length > 0;
    }
    // The next run then needs the weights, even if it trains nothing.
    rmSync(project.path('out'), { recursive: true });
  }
}

test('whatever is evicted, damaged or interrupted, a run ends in the bytes of one from scratch', async () => {
  const met = Object.fromEntries(
    ['evicted', 'resumed', 'rebuilt', ...Object.keys(MISHAPS)].map((name) => [name, 0]),
  );
  const property = fc.asyncProperty(fc.array(round, { minLength: ROUNDS, maxLength: ROUNDS }), (rounds) =>
    play(createProject(), rounds, met),
  );
  await fc.assert(property, {
    seed: Number(process.env.PIPE_TEST_SEED ?? 2),
    numRuns: Number(process.env.PIPE_TEST_RUNS ?? 1),
    endOnFailure: true,
  });
  for (const [name, count] of Object.entries(met)) expect(count, name).toBeGreaterThan(0);
});
