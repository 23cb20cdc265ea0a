// Thousands of random edits to a pipeline of stand-in nodes, with interruptions, collections and damage between them.
// What each run must give, and what it may compute, is worked out here with no use of the engine.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { open } from 'node:fs/promises';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { collectGarbage } from '../../src/engine/store/gc.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { attempt, flipByte, run } from '../support/engine.ts';
import { createProject } from '../support/project.ts';
import { FUNCTIONS, setbacksIn, standIns, workOf } from './stand-ins.ts';

const ROUNDS = 30;

/** The first of each is where a pipeline starts. `a` and `b` are what two input files hold. */
const CHOICES = {
  a: [0, 1, 2, 3],
  b: [0, 1, undefined],
  seeds: [[1], [2], [1, 2]],
  rates: [[1], [2], [1, 2], [3, 1]],
  epochs: [3, 1, 2, 4, 5],
  watches: [true, false],
  patience: [2, 1, 9],
  every: [1, 2],
  scale: [1, 2, 3],
  name: ['train', 'fit'],
  folder: ['out', 'elsewhere'],
};

function pipelineOf({ seeds, rates, epochs, watches, patience, every, scale, name, folder }) {
  const watch = watches ? 'score.value' : undefined;
  const nodes = {
    prepare: { type: 'prepare', folder: 'in', to: `${folder}/data.txt` },
    start: { type: 'start', file: `${folder}/data.txt`, matrix: { seed: seeds } },
    [name]: { type: 'train', model: 'start', epochs, rate: '${r}', watch, patience, matrix: { r: rates } },
    score: { type: 'score', model: name, every, scale },
    publish: { type: 'publish', model: name, to: `${folder}/model-\${r}-\${seed}.txt` },
  };
  return { params: { r: 1 }, nodes };
}

/** Every step of the pipeline: its id, its work, its results, and the file of the project that it writes. */
function stepsOf(config) {
  const steps = [];
  function add(id, type, options, texts, path) {
    steps.push({ id, path, work: workOf(type, options, texts), ...FUNCTIONS[type](options, texts) });
    return steps.at(-1);
  }
  const inputs = [config.a, config.b].flatMap((value) => (value === undefined ? [] : `input ${value}`));
  const data = add('prepare', 'prepare', {}, inputs, `${config.folder}/data.txt`).outputs.file;
  for (const seed of config.seeds) {
    const start = add(`start[seed=${seed}]`, 'start', { seed }, [data]).outputs;
    for (const rate of config.rates) {
      const [copy, scores] = [`[r=${rate},seed=${seed}]`, []];
      let state = start;
      for (let epoch = 1; epoch <= config.epochs && setbacksIn(scores) < config.patience; epoch++) {
        const options = { epoch, rate: rate + setbacksIn(scores) };
        state = add(`${config.name}${copy}@${epoch}`, 'train', options, Object.values(state)).outputs;
        if ((epoch - 1) % config.every !== 0) continue;
        const { metrics } = add(`score${copy}@${epoch}`, 'score', { scale: config.scale }, [state.weights]);
        if (config.watches) scores.push(metrics.value);
      }
      add(`publish${copy}`, 'publish', {}, [state.weights], `${config.folder}/model-${rate}-${seed}.txt`);
    }
  }
  return steps;
}

const sha256 = (text) => createHash('sha256').update(text).digest('hex');

function resultsOf(steps) {
  const digests = (outputs) =>
    Object.entries(outputs).map(([name, text]) => [name, `sha256:${sha256(text)}`]);
  return Object.fromEntries(
    steps.map(({ id, outputs, metrics = {} }) => [id, { ...Object.fromEntries(digests(outputs)), metrics }]),
  );
}

function edited(config, { name, choice }) {
  const others = CHOICES[name].filter((value) => value !== config[name]);
  return { ...config, [name]: others[choice % others.length] };
}

/** `stops` lists interruptions, each after so many events. A run that is `abandoned` is edited again before it ends. */
const round = fc.record({
  edit: fc.record({ name: fc.constantFrom(...Object.keys(CHOICES)), choice: fc.nat(11) }),
  jobs: fc.constantFrom(1, 3),
  stops: fc.oneof(fc.constant([]), fc.array(fc.integer({ min: 1, max: 8 }), { maxLength: 2 })),
  abandoned: fc.constantFrom(false, false, false, false, true),
  afterwards: fc.constantFrom('nothing', 'gc', 'gc FILE', 'gc --drop-old', 'damage', 'remove outputs'),
  pick: fc.nat(),
});

async function play(project, rounds, met) {
  const store = openStore(project.path('artifacts'));
  const blobOf = (text) => project.path(`artifacts/store/blobs/${sha256(text).replace(/../, '$&/')}`);
  const isStored = (text) => existsSync(blobOf(text)) && readFileSync(blobOf(text), 'utf8') === text;
  const isWhole = ({ outputs }) => Object.values(outputs).every(isStored);

  let config = Object.fromEntries(Object.entries(CHOICES).map(([name, [first]]) => [name, first]));
  /** The work that has a record in the store, and the work that has a save. */
  let [done, saved] = [new Set(), new Set()];
  const heard = [];
  const types = standIns((kind, work) => heard.push({ kind, work }));

  for (const { edit, jobs, stops, abandoned, afterwards, pick } of rounds) {
    config = edited(config, edit);
    const { a, b } = config;
    project.write({ 'pipeline.yaml': pipelineOf(config), 'in/a.txt': `input ${a}` });
    if (b === undefined) rmSync(project.path('in/b.txt'), { force: true });
    else project.write({ 'in/b.txt': `input ${b}` });
    const steps = stepsOf(config);
    const isNew = ({ work }) => !done.has(work);
    const allowed = new Set(steps.filter((step) => isNew(step) || !isWhole(step)).map(({ work }) => work));

    for (const after of stops) {
      let events = 0;
      const on = ({ kind }, stop) => kind !== 'finished' && ++events === after && stop();
      expect((await attempt(project, { types, jobs, on })).errors).toBe('');
      if (afterwards === 'gc') await collectGarbage(store, {});
    }
    const report = abandoned ? undefined : await run(project, { types, jobs });

    met.idle += !abandoned && heard.length === 0;
    for (const { kind, work } of heard.splice(0)) {
      if (kind === 'started') expect(saved.has(work), `${work} did not go on from its save`).toBe(false);
      if (kind === 'saved') saved.add(work);
      if (kind !== 'finished') continue;
      expect(allowed.delete(work), `${work} was computed with no need`).toBe(true);
      met.resumed += saved.delete(work);
      met.rebuilt += done.has(work);
      done.add(work);
    }
    if (!report) continue;
    expect(report.results).toEqual(resultsOf(steps));
    expect(steps.filter(isNew)).toEqual([]);
    for (const { path, outputs } of steps) if (path) expect(project.read(path), path).toBe(outputs.file);
    met.shared += new Set(steps.map(({ work }) => work)).size < steps.length;
    met.stoppedEarly += !steps.some(({ id }) => id.endsWith(`@${config.epochs}`));

    const whole = steps.filter(isWhole);
    if (afterwards === 'gc') await collectGarbage(store, {});
    if (afterwards === 'gc FILE') {
      await collectGarbage(store, { needed: new Set(Object.values(report.keys)) });
      [done, saved] = [new Set(steps.map(({ work }) => work)), new Set()];
    }
    expect(whole.filter((step) => !isWhole(step))).toEqual([]);
    if (afterwards === 'gc --drop-old') await collectGarbage(store, { dropOld: ['optimizer', 'weights'] });
    if (afterwards === 'remove outputs') rmSync(project.path(config.folder), { recursive: true });
    const texts = whole.flatMap(({ outputs }) => Object.values(outputs));
    if (afterwards === 'damage' && texts.length > 0) flipByte(blobOf(texts[pick % texts.length]));
  }
}

test('after any edits, a run gives the right results, and computes only what is new or was lost', async () => {
  // Waiting for the disk would take most of the time, and matters only in a power cut.
  const handle = await open(import.meta.filename);
  const sync = vi.spyOn(Object.getPrototypeOf(handle), 'sync').mockResolvedValue();
  onTestFinished(() => sync.mockRestore());
  await handle.close();

  const met = { idle: 0, resumed: 0, rebuilt: 0, shared: 0, stoppedEarly: 0 };
  const property = fc.asyncProperty(
    fc.array(round, { minLength: ROUNDS, maxLength: ROUNDS }),
    async (rounds) => {
      const project = createProject({}, { keep: true });
      await play(project, rounds, met).finally(project.remove);
      sync.mockClear();
    },
  );
  await fc.assert(property, {
    seed: Number(process.env.PIPE_TEST_SEED ?? 1),
    numRuns: Number(process.env.PIPE_TEST_RUNS ?? 50),
    endOnFailure: true,
  });
  for (const [name, count] of Object.entries(met)) expect(count, name).toBeGreaterThan(50);
});
