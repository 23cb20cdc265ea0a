// The disk and the memory, through the command line: what is forecast, evicted and refused, and what runs side by side.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { hasBlob } from '../../src/engine/store/blobs.ts';
import { readEntries } from '../../src/engine/store/entries.ts';
import { makeRoomForFeatures } from '../../src/engine/store/evict.ts';
import { allFeatures, featuresPath } from '../../src/engine/store/features.ts';
import { allSaves, readSave } from '../../src/engine/store/records.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { loadPipeline } from '../../src/index.ts';
import { clusters } from '../support/data.ts';
import { flipByte, trained, training, until } from '../support/engine.ts';
import { createProject, reportOf } from '../support/project.ts';

const PRELOAD = new URL('../support/machine.js', import.meta.url);

const dense = (name, units) => ({ type: 'dense', name, units });

/** The weights take 9 MB, and so they and their slots are stored by tensor. */
const LARGE = training({}, [dense('wide', 1500), 'relu', dense('wider', 1500), 'relu']);
LARGE.nodes.train.optimizer.lr = 0.001;

/** Small, with features for its frozen trunk. */
const FROZEN = training(
  { top: { type: 'freeze', model: 'net', preset: 'frozenTrunk', evalMode: true }, train: { freeze: 'top' } },
  [dense('wide', 1000), 'relu', dense('narrow', 100), 'relu'],
);

const projectOf = (pipeline, options) => createProject({ ...clusters(), 'pipeline.yaml': pipeline }, options);
const storeOf = (project) => openStore(project.path('artifacts'));

function on(project, machine, ...words) {
  const env = { NODE_OPTIONS: `--import ${PRELOAD}`, ...machine };
  return project.start(words, { env }).done;
}
const jsonOn = async (project, machine, command, ...words) =>
  reportOf(await on(project, machine, command, 'pipeline.yaml', '--json', ...words));

const du = async (project) => JSON.parse((await project.pipe('du', '--json')).stdout);

/** The steps whose output of that name is whole in the store. */
function having(project, name) {
  const store = storeOf(project);
  const whole = readEntries(store).filter(
    ({ record, outputs }) => record && outputs[name]?.every((digest) => hasBlob(store, digest)),
  );
  return whole.map(({ record }) => record.provenance.step).sort();
}

const ALL_WEIGHTS = ['net', 'train@1', 'train@2', 'train@3'];

describe('a model that is stored by tensor', () => {
  let project;
  let [forecast, clean] = [];
  beforeAll(async () => {
    project = projectOf(LARGE, { keep: true });
    await project.run('data');
    forecast = (await project.json('status', 'pipeline.yaml')).storage;
    clean = await project.run('--save-every', '0');
  });
  afterAll(() => project.remove());

  test('stores what status said, keeps every state by default, and leaves nothing of its saves', async () => {
    const { kinds, nodes } = await du(project);
    expect(kinds).toMatchObject({ saves: 0, unreferenced: 0 });
    for (const kind of ['weights', 'optimizer']) expect(kinds[kind] / forecast.kinds[kind]).toBeCloseTo(1, 2);
    expect(nodes.map(({ id }) => id)).toEqual(['train', 'net', 'data']);
    expect(having(project, 'optimizer')).toEqual(ALL_WEIGHTS.slice(1));
    expect((await project.pipe('du')).stdout).toMatch(/^optimizer states +54\.\d MB/m);
    expect((await project.json('status', 'pipeline.yaml')).storage).toMatchObject({ bytes: 0, nodes: [] });
  });

  test('under a tight budget loses only old optimizer states, and none that a copy of a sweep still needs', async () => {
    const tight = projectOf(LARGE);
    // Both copies have the same first epoch, and one waits while the other goes on from it.
    const sweep = ['--sweep', 'train.accumulate=[1],[1,2]', '-j', '1'];
    const report = await jsonOn(tight, { PIPE_STORE_BUDGET: '1MB' }, 'run', ...sweep);
    expect(report.stderr).toContain('its budget is 1.0 MB');
    expect(report.stderr).not.toContain('no longer in the store');
    expect(trained(report)).toHaveLength(5);
    const finals = report.steps.filter(({ node, epoch }) => node === 'train' && epoch === 3);
    expect(report.results[finals[0].id]).toEqual(clean.results['train@3']);
    expect(having(tight, 'optimizer')).toEqual(finals.map(({ id }) => id).sort());
    expect(having(tight, 'weights')).toHaveLength(6);
  });

  test('ends in the same bytes if its eviction is killed halfway, and evicted states are rebuilt', async () => {
    const killed = projectOf(LARGE);
    const words = ['run', 'pipeline.yaml', '--store-budget', '0'];
    expect((await on(killed, { KILL_AT_REMOVAL: 3 }, ...words)).signal).toBe('SIGKILL');
    expect((await killed.run(...words.slice(2))).results).toEqual(clean.results);
    expect(having(killed, 'optimizer')).toEqual(['train@3']);
    expect(having(killed, 'weights')).toEqual(ALL_WEIGHTS);

    const again = await killed.run(...words.slice(2), '--set', 'train.accumulate=[1,1,2]');
    expect(again.step('train@2').reason).toContain('no longer in the store');
    expect(again.results).toEqual((await project.run('--set', 'train.accumulate=[1,1,2]')).results);
  });
});

test('an interrupted epoch keeps only its last save, which goes when the epoch ends', async () => {
  const project = projectOf(training({ train: { epochs: 1, updatesPerEpoch: 3000 } }));
  const running = project.start(['run', 'pipeline.yaml', '--save-every', '0']);
  const store = storeOf(project);
  const seen = new Set();
  await until(() => {
    for (const key of allSaves(store)) seen.add(readSave(store, key)?.weights.digest);
    return seen.size >= 3;
  });
  running.child.kill('SIGINT');
  expect((await running.done).status).toBe(130);
  const { kinds } = await du(project);
  expect(kinds.saves).toBeGreaterThan(0);
  expect(kinds.unreferenced).toBe(0);

  expect((await project.run()).step('train@1').resumedAt).toBeGreaterThanOrEqual(3);
  expect((await du(project)).kinds).toMatchObject({ saves: 0, unreferenced: 0 });
});

describe('features', () => {
  let clean;
  beforeAll(async () => {
    const project = projectOf(FROZEN, { keep: true });
    const { results } = await project.run();
    clean = { results, kinds: (await du(project)).kinds };
    project.remove();
  });
  const blobBytes = ({ weights, optimizer, features, data, other }) =>
    weights + optimizer + features + data + other;

  test('go before any optimizer state under a budget', async () => {
    const project = projectOf(FROZEN);
    const budget = blobBytes(clean.kinds) - clean.kinds.features;
    expect(clean.kinds.features).toBeGreaterThan(clean.kinds.optimizer);
    expect((await project.run('--store-budget', `${budget}B`)).results).toEqual(clean.results);
    expect((await du(project)).kinds).toMatchObject({
      features: 0,
      optimizer: clean.kinds.optimizer,
      weights: clean.kinds.weights,
    });
  });

  test('are all that goes when the disk is short, and are known to gc and verify', async () => {
    const project = projectOf(FROZEN);
    await project.run('--set', 'train.epochs=1');
    const store = storeOf(project);
    expect(JSON.parse((await project.pipe('gc', '--json')).stdout)).toMatchObject({ features: 0, blobs: 0 });
    const [key] = allFeatures(store);
    flipByte(featuresPath(store, key));
    expect(JSON.parse((await project.pipe('verify', '--json')).stdout)).toMatchObject({
      ok: false,
      damagedFeatures: [key],
    });

    await project.pipe('gc');
    const report = await jsonOn(project, { DISK_BYTES: blobBytes(clean.kinds) + 1000 }, 'run');
    expect(report.results).toEqual(clean.results);
    const { kinds } = await du(project);
    expect(kinds.features).toBeLessThan(clean.kinds.features);
    expect(kinds).toMatchObject({ optimizer: clean.kinds.optimizer, weights: clean.kinds.weights });

    const collected = await project.pipe('gc', 'pipeline.yaml', '--json');
    expect(JSON.parse(collected.stdout).records).toBe(0);
    expect(allFeatures(store)).toEqual([]);
  });
});

describe('features that take most of the disk', () => {
  const layers = [
    dense('wide', 1000),
    'relu',
    dense('wider', 1000),
    'relu',
    dense('last', 100),
    'relu',
    dense('top', 2),
  ];
  const rules = [{ freeze: '*' }, { unfreeze: 'head.*' }, { unfreeze: 'top.*', fromEpoch: 2 }];
  const top = { type: 'freeze', model: 'net', rules, evalMode: true };
  const { nodes } = training({ top, train: { freeze: 'top', epochs: 2 } }, layers);

  test('count in the check of a run', async () => {
    const project = projectOf({ nodes });
    await project.run('net');
    const { storage } = await project.json('status', 'pipeline.yaml');
    expect(storage.nodes[0].notes.at(-1)).toContain('evaluations may store features too');
    const { weights, data, other } = (await du(project)).kinds;
    const DISK_BYTES = weights + data + other + storage.bytes - Math.round(storage.kinds.features / 2);
    const refused = await jsonOn(project, { DISK_BYTES }, 'run');
    expect(refused.step('train@1').error).toContain('cannot fit');
  });

  test('go before a step stores its own', async () => {
    const project = projectOf(FROZEN);
    await project.run('--set', 'train.epochs=1');
    const store = storeOf(project);
    const before = allFeatures(store);
    await makeRoomForFeatures(store, 0, new AbortController().signal);
    expect(allFeatures(store)).toEqual(before);
    await makeRoomForFeatures(store, 1e18, new AbortController().signal);
    expect([before.length > 0, allFeatures(store)]).toEqual([true, []]);
  });
});

test("the library's maxTime stops a run", async () => {
  const project = projectOf(training({ train: { epochs: 1, updatesPerEpoch: 1_000_000 } }));
  const pipeline = loadPipeline(project.path('pipeline.yaml'), { store: project.path('artifacts') });
  const { steps } = await pipeline.run({ maxTime: 0.1 });
  expect(steps.find(({ id }) => id === 'train@1').status).toBe('skipped');
});

test('the estimate counts all epochs of a stage that waits for the updates that it carries over', async () => {
  const { train } = training().nodes;
  const tune = { ...train, model: 'train', carryOver: true, epochs: undefined, maxUpdates: 60 };
  const project = projectOf(training({ tune }));
  await project.run('data');
  const { nodes } = (await project.json('status', 'pipeline.yaml')).storage;
  const [first, second] = ['train', 'tune'].map((name) => nodes.find(({ id }) => id === name).bytes);
  expect(second).toBeGreaterThan(3 * first);
});

describe('a disk with room for 10 of 100 epochs', () => {
  const pipeline = training({ train: { epochs: 100 } }, [dense('wide', 1000), 'relu']);
  // An epoch stores 108 kB.
  const disk = { DISK_BYTES: 1_200_000 };

  test('refuses the run before it trains, as status foretells, unless the run may end sooner', async () => {
    const project = projectOf(pipeline);
    const refused = await jsonOn(project, disk, 'run');
    expect(refused.status).toBe(1);
    expect(trained(refused)).toEqual([]);
    expect(refused.step('train@1').error).toMatch(/cannot fit: it needs at least 10\.\d MB.*--store-budget/);
    expect((await on(project, disk, 'status', 'pipeline.yaml')).stdout).toContain('The run cannot fit');

    const fits = async (...words) => (await jsonOn(project, disk, 'status', ...words)).storage.fits;
    expect(await fits('--set', 'train.epochs=20')).toBe(false);
    expect(await fits('--set', 'train.epochs=20', '--store-budget', '1MB')).toBe(true);
    // The shorter copy's epochs are the longer one's too.
    expect(await fits('--sweep', 'train.epochs=7,8')).toBeNull();

    const stopping = 'train.earlyStopping={metric: valid.loss, patience: 1, minDelta: 100}';
    const stopped = await jsonOn(project, disk, 'run', '--set', stopping);
    expect(stopped.stderr).toContain('The run may not fit');
    expect(trained(stopped)).toEqual(['train@1', 'train@2']);
  });

  test('a budget that is no size is refused', async () => {
    const { status, stderr } = await on(
      projectOf(pipeline),
      { PIPE_STORE_BUDGET: 'lots' },
      'run',
      'pipeline.yaml',
    );
    expect([status, stderr]).toEqual([
      2,
      'PIPE_STORE_BUDGET is "lots". Give a size such as 500MB or 20GB.\n',
    ]);
  });
});

test.runIf(process.platform === 'linux')(
  'model steps run side by side only as far as memory allows',
  async () => {
    const { valid: _, ...nodes } = training({ train: { epochs: 1 } }).nodes;
    async function runWith(FREE_MEMORY) {
      const words = ['run', 'pipeline.yaml', '-j', '2', '--sweep', 'train.optimizer.lr=0.1,0.2'];
      const { stderr } = await on(projectOf({ nodes }), { FREE_MEMORY }, ...words);
      const order = [...stderr.matchAll(/^([▸✓]) train/gm)].map(([, mark]) => mark).join('');
      return [order, stderr.includes('Fewer than 2 model steps run at once')];
    }
    expect(await runWith(8e9)).toEqual(['▸▸✓✓', false]);
    expect(await runWith(1e6)).toEqual(['▸✓▸✓', true]);
  },
);
