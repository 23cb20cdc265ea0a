import { chmodSync, existsSync, readFileSync, rmSync, statSync, truncateSync, utimesSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { allBlobs, blobPath } from '../../src/engine/store/blobs.ts';
import { collectGarbage } from '../../src/engine/store/gc.ts';
import { readRecord, recordPath } from '../../src/engine/store/records.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { verifyStore } from '../../src/engine/store/verify.ts';
import { clusters } from '../support/data.ts';
import {
  attempt,
  command,
  epochs,
  flipByte,
  PAUSE,
  run,
  trained,
  training,
  untilExists,
} from '../support/engine.ts';
import { createProject } from '../support/project.ts';

vi.mock('node:fs', { spy: true });

const storeOf = (project) => openStore(project.path('artifacts'));
const gc = (project, policy = {}) => collectGarbage(storeOf(project), policy);
const LONGER = { set: ['train.epochs=4'] };
const BEST = { type: 'checkpoint', model: 'train', metric: 'valid.loss', mode: 'max' };

async function afterTraining(nodes) {
  const project = createProject({ ...clusters(), 'pipeline.yaml': training(nodes) });
  return { project, first: await run(project) };
}

function truncate(path) {
  chmodSync(path, 0o644);
  truncateSync(path, statSync(path).size >> 1);
}

describe('damage', () => {
  test.each([
    ['a flipped bit', flipByte],
    ['a truncation', truncate],
  ])('%s in a blob is found when it is needed, reported and mended', async (_, damage) => {
    const { project, first } = await afterTraining();
    damage(first.step('train@3').outputs.weights.path);
    const report = await run(project, LONGER);
    expect(trained(report)).toEqual(['train@3', 'train@4']);
    expect(report.notices).toEqual(['The stored output weights of train@3 is damaged, so it is rebuilt.']);
    expect(report.results).toEqual((await run(project, { ...LONGER, store: 'fresh' })).results);
  });

  test('a damaged blob is never restored into the project', async () => {
    const project = createProject({
      'pipeline.yaml': { nodes: { a: command('echo right > out', [], 'out') } },
    });
    flipByte((await run(project)).step('a').outputs.out.path);
    rmSync(project.path('out'));
    expect((await run(project)).ran).toEqual(['a']);
    expect(project.read('out')).toBe('right\n');
  });

  test('a damaged record reruns its step alone', async () => {
    const { project, first } = await afterTraining();
    flipByte(recordPath(storeOf(project), first.keys['train@2']));
    const report = await run(project);
    expect(report.ran).toEqual(['train@2']);
    expect(report.step('train@2').reason).toBe('its record in the store was damaged');
    expect((await run(project)).ran).toEqual([]);
  });

  test('a damaged mid-epoch save starts its epoch again', async () => {
    const { project, first } = await afterTraining({ train: { logEvery: 1 } });
    await attempt(project, {
      store: 'other',
      on: ({ kind, step }, stop) => kind === 'progress' && step.id === 'train@1' && stop(),
    });
    const store = openStore(project.path('other'));
    const { content } = JSON.parse(project.read(`other/store/saves/${first.keys['train@1']}.json`));
    flipByte(blobPath(store, content.weights.digest));
    const report = await run(project, { store: 'other' });
    expect(report.step('train@1').resumedAt).toBeUndefined();
    expect(report.results).toEqual(first.results);
  });

  test('records are hits without any blob, and blobs are rebuilt only when a step needs them', async () => {
    const { project, first } = await afterTraining();
    rmSync(project.path('artifacts/store/blobs'), { recursive: true });
    const idle = await run(project);
    expect(idle).toMatchObject({ ran: [], results: first.results });
    expect(idle.step('train@3').outputs.weights.path).toBeNull();
    expect(trained(await run(project, LONGER))).toEqual(epochs('train', 1, 4));
  });

  test('a random output that is lost is made once more, and its dependants follow', async () => {
    const nodes = {
      dice: command('od -An -N16 -tx1 /dev/urandom > roll', [], 'roll'),
      copy: command('cp roll copy', 'roll', 'copy'),
    };
    const project = createProject({ 'pipeline.yaml': { nodes } });
    const before = (await run(project)).step('dice').outputs.roll;
    for (const path of [before.path, project.path('roll')]) rmSync(path);
    const report = await run(project);
    expect(report.ran).toEqual(['copy', 'dice']);
    expect(report.events.filter(({ kind }) => kind === 'started')).toHaveLength(2);
    expect(report.results.dice.roll).not.toBe(before.digest);
    expect(project.read('copy')).toBe(project.read('roll'));
    expect((await run(project)).ran).toEqual([]);
  });

  test('NaN and the infinities survive in a record', async () => {
    const a = command(`echo '{"a": NaN, "b": -Infinity}' > "$PIPE_METRICS"`);
    const project = createProject({ 'pipeline.yaml': { nodes: { a } } });
    const { keys } = await run(project);
    expect(readRecord(storeOf(project), keys.a).metrics).toEqual({
      a: Number.NaN,
      b: Number.NEGATIVE_INFINITY,
    });
  });

  test.each([
    ['was cut short', (owner) => owner.slice(0, 13)],
    ['is empty', () => ''],
    ["names a process id that is now another's", (owner) => owner.replace(/-\d*(-\d+)$/, '-1$1')],
    ['belongs to a silent machine', (owner) => owner.replace(/^\w+/, '0')],
  ])('a lock that %s holds no run up', async (how, change) => {
    if (how.includes('process id') && process.platform !== 'linux') return;
    const project = createProject({ 'pipeline.yaml': { nodes: { a: command('true') } } });
    const lock = `artifacts/store/locks/${(await run(project, { mode: 'status' })).keys.a}`;
    project.write({ [lock]: change(storeOf(project).owner) });
    utimesSync(project.path(lock), 1000, 1000);
    expect((await run(project)).ran).toEqual(['a']);
  });

  test('a store of a later format is refused', () => {
    expect(() => storeOf(createProject({ 'artifacts/store/format.json': '{"format": 3}' }))).toThrow(
      'Upgrade pipe',
    );
  });
});

describe('the digest cache', () => {
  async function settled() {
    const files = Object.fromEntries([...Array(50).keys()].map((n) => [`data/${n % 5}/${n}.dat`, 'old']));
    const project = createProject({
      ...files,
      'one.dat': 'old',
      'pipeline.yaml': { nodes: { a: command('true', ['data', 'one.dat']) } },
    });
    for (const name of ['data/2/7.dat', 'one.dat']) utimesSync(project.path(name), 1000, 1000);
    // A digest is remembered only once its file is older than the file system's clock tick.
    await sleep(statSync(project.path('one.dat')).ctimeMs % 1000 === 0 ? 2100 : 30);
    await run(project);
    return project;
  }

  async function statusOf(project) {
    readFileSync.mockClear();
    const { status, reason } = (await run(project, { mode: 'status' })).step('a');
    const paths = readFileSync.mock.calls.map(([path]) => String(path).slice(project.folder.length + 1));
    return { status, reason, read: paths.filter((path) => path.endsWith('.dat')) };
  }

  test('reads no unchanged file again', async () => {
    expect(await statusOf(await settled())).toMatchObject({ status: 'cached', read: [] });
  });

  test.each(['data/2/7.dat', 'one.dat'])(
    'sees a same-size edit of %s with its mtime put back, and reads only that',
    async (name) => {
      const project = await settled();
      project.write({ [name]: 'new' });
      utimesSync(project.path(name), 1000, 1000);
      expect(await statusOf(project)).toEqual({ status: 'stale', reason: `${name} changed`, read: [name] });
    },
  );

  test('is only a cache: damaged, it is made again', async () => {
    const project = await settled();
    flipByte(project.path('artifacts/store/digests/index.json'));
    expect(await statusOf(project)).toMatchObject({ status: 'cached', read: ['one.dat'] });
  });
});

describe('gc', () => {
  const isStored = (report, id, output = 'weights') => existsSync(report.step(id).outputs[output].path);
  const age = (project, key, days) => {
    const then = new Date(Date.now() - days * 86_400_000);
    utimesSync(recordPath(storeOf(project), key), then, then);
  };
  async function threeResults() {
    const nodes = { a: command('head -c 1000 /dev/zero | tr "\\0" ${n} > out', [], 'out') };
    const project = createProject({ 'pipeline.yaml': { params: { n: 1 }, nodes } });
    const reports = [];
    for (const n of [1, 2, 3]) reports.push(await run(project, { set: [`n=${n}`] }));
    for (const [index, { keys }] of reports.entries()) age(project, keys.a, 30 - 10 * index);
    return { project, reports, left: () => reports.map((report) => isStored(report, 'a', 'out')) };
  }

  test('with no policy removes nothing that a record names', async () => {
    const { project } = await afterTraining();
    expect(await gc(project)).toMatchObject({ records: 0, blobs: 0 });
  });

  test('by age goes by the last use, and a dry run only counts', async () => {
    const { project, left } = await threeResults();
    await run(project, { set: ['n=1'] });
    const policy = { olderThan: 15 * 86_400_000 };
    const counted = await gc(project, { ...policy, dryRun: true });
    expect(left()).toEqual([true, true, true]);
    expect(await gc(project, policy)).toEqual(counted);
    expect(counted).toMatchObject({ records: 1, freedBytes: 1000, remainingBytes: 2000 });
    expect(left()).toEqual([true, false, true]);
  });

  test('by size removes the least recently used, but not what is needed', async () => {
    const { project, reports, left } = await threeResults();
    await gc(project, { maxSize: 2500, needed: new Set([reports[0].keys.a]) });
    expect(left()).toEqual([true, false, true]);
  });

  test("drops old epochs' state while their metrics stay, and training goes on from the last", async () => {
    const { project, first } = await afterTraining({ best: BEST });
    expect(first.step('best').metrics.epoch).toBe(1);
    await gc(project, { dropOld: ['optimizer', 'weights'] });
    expect(epochs('train', 1, 3).map((id) => isStored(first, id))).toEqual([true, false, true]);
    expect(epochs('train', 1, 3).map((id) => isStored(first, id, 'optimizer'))).toEqual([false, false, true]);
    expect(await run(project)).toMatchObject({ ran: [], results: first.results });
    expect(trained(await run(project, LONGER))).toEqual(['train@4']);
  });

  test('never removes a kept checkpoint, and an old one only when told to', async () => {
    const { project, first } = await afterTraining({ best: BEST });
    project.write({ 'pipeline.yaml': { seed: 2, ...training({ renamed: BEST }) } });
    const second = await run(project);
    await gc(project, { maxSize: 0 });
    expect([isStored(first, 'best'), isStored(second, 'renamed'), isStored(second, 'train@3')]).toEqual([
      true,
      true,
      false,
    ]);
    await gc(project, { maxSize: 0, oldCheckpoints: true });
    expect([isStored(first, 'best'), isStored(second, 'renamed')]).toEqual([false, true]);
  });

  test('during a run removes nothing that the run uses', async () => {
    const { project, first } = await afterTraining();
    const unrelated = await run(project, { set: ['seed=2'] });
    await sleep(20);
    project.write({ 'pipeline.yaml': training({ wait: command(`: \${nodes.train.weights}; ${PAUSE}`) }) });
    const running = run(project);
    await untilExists(project.path('started'));
    await gc(project, { maxSize: 0 });
    project.write({ go: '' });
    expect((await running).ran).toEqual(['wait']);
    expect([isStored(first, 'train@1'), isStored(unrelated, 'train@1')]).toEqual([true, false]);
    await gc(project, { maxSize: 0 });
    expect(allBlobs(storeOf(project))).toEqual([]);
  });
});

describe('verify', () => {
  test('names what is damaged, and removes it', async () => {
    const { project, first } = await afterTraining();
    const { path, digest } = first.step('train@2').outputs.weights;
    flipByte(path);
    truncate(recordPath(storeOf(project), first.keys.net));
    expect(await verifyStore(storeOf(project))).toMatchObject({
      damagedBlobs: [{ digest, usedBy: ['weights of train@2'] }],
      damagedRecords: [first.keys.net],
    });
    expect(await verifyStore(storeOf(project))).toMatchObject({ damagedBlobs: [], damagedRecords: [] });
  });

  test('--rerun finds the step that is not deterministic, and changes no result', async () => {
    const { project, first } = await afterTraining({
      dice: command('od -An -N16 -tx1 /dev/urandom > roll', [], 'roll'),
    });
    const roll = project.read('roll');
    const report = await attempt(project, { mode: 'rerun', keepGoing: true });
    expect(report.having('failed')).toEqual(['dice']);
    expect(report.ran).toHaveLength(first.steps.length - 1);
    expect(project.read('roll')).toBe(roll);
    expect(await run(project)).toMatchObject({ ran: [], results: first.results });
  });
});
