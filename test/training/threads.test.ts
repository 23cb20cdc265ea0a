// Batches that other threads prepare. The clock is the test's own, so jobs are as dear as it says.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { buildSync } from 'esbuild';
import { afterEach, expect, test, vi } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { resultsOf } from '../../src/common/threads.ts';
import { augmentations } from '../../src/data/augmentation/index.ts';
import { batchThreads } from '../../src/nodes/train-epoch/threads.ts';
import { losses } from '../../src/training/losses/index.ts';
import { microBatchesFrom } from '../../src/training/micro-batches.ts';
import { loaded } from '../data/support.ts';
import { npy } from '../support/data.ts';
import { createProject, ROOT } from '../support/project.ts';

const MANY = 100_000;

afterEach(() => vi.restoreAllMocks());

/** Gives the function that lets time pass. */
function ownClock() {
  let now = 0;
  vi.spyOn(performance, 'now').mockImplementation(() => now);
  return (ms) => {
    now += ms;
  };
}

/** Stands for an update. It grows, since on a busy machine a thread of low priority is slow to get its turn. */
function updates() {
  let ms = 1;
  return () => {
    ms = Math.min(500, ms * 1.03);
    return sleep(ms);
  };
}

/** Jobs are numbers, and a result says where it was made. `there` is what the other threads do with a job. */
function numbered(there, { count = MANY, jobMs = 50, fails = () => false } = {}) {
  const script = createProject({}).path('thread.cjs');
  const contents = `import { serveJobs } from './threads.ts'; serveJobs(() => (job) => { ${there} }, () => []);`;
  buildSync({
    stdin: { contents, resolveDir: join(ROOT, 'src/common') },
    outfile: script,
    bundle: true,
    platform: 'node',
  });
  const pass = ownClock();
  const [state, update] = [{ taken: 0, done: 0 }, updates()];
  function work(job) {
    pass(jobMs);
    if (fails(job)) throw new Error(`${job} is broken`);
    return { job, where: 'here' };
  }
  const results = resultsOf(
    { count, next: () => state.taken++, work, bytesOf: () => 1 },
    { script, most: 2 },
  );
  async function next() {
    const [job, result] = results.next();
    expect([job, result.job]).toEqual([state.done, state.done]);
    state.done++;
    await update();
    return result.where;
  }
  return { next, state, close: results.close };
}

const ANSWERS = "return { job, where: 'there' };";

test('results come in order from all threads, and an error only in its turn', async () => {
  let broken;
  const { next, state, close } = numbered(ANSWERS, { fails: (job) => job === broken });
  while ((await next()) === 'here');
  close();
  expect(state.taken).toBeGreaterThan(state.done);
  broken = state.taken + 1;
  while (state.done < broken) await next();
  await expect(next()).rejects.toThrow(`${broken} is broken`);
});

test.each([
  ['throws', "throw new Error('no');"],
  ['ends', 'process.exit(1);'],
])('the jobs of a thread that %s are done here', async (_, there) => {
  const { next, state, close } = numbered(there);
  while (state.taken === state.done) await next();
  for (const _ of range(20)) expect(await next()).toBe('here');
  close();
});

test('a job that is done early fails only in its turn', async () => {
  let broken;
  const { next, state, close } = numbered('process.exit(1);', { fails: (job) => job === broken });
  while (state.taken === state.done) await next();
  broken = state.taken;
  while (state.done < broken) await next();
  expect(state.taken).toBeGreaterThan(broken);
  await expect(next()).rejects.toThrow(`${broken} is broken`);
  close();
});

test.each([
  ['cheap', { jobMs: 1 }, 0],
  ['few', { count: 10 }, 0],
  ['dear and many', { jobMs: 2 }, 1],
])('threads start only for jobs that are dear and many: %s', async (_, options, wanted) => {
  const started = vi.fn();
  process.on('worker', started);
  const pass = ownClock();
  const { count = MANY, jobMs = 50 } = options;
  const script = createProject({ 'thread.cjs': '' }).path('thread.cjs');
  const jobs = { count, next: () => 0, work: () => [pass(jobMs)], bytesOf: () => 1 };
  const results = resultsOf(jobs, { script, most: 1 });
  for (const _ of range(Math.min(count, 300))) results.next();
  results.close();
  await sleep(0);
  process.off('worker', started);
  expect(started).toHaveBeenCalledTimes(wanted);
});

test('augmented batches from another thread have the same bytes', async () => {
  const files = {
    x: npy(
      Uint8Array.from(range(30 * 36), (at) => at * 7),
      [30, 6, 6, 1],
    ),
    y: npy(
      Uint8Array.from(range(30), (at) => at % 3),
      [30],
    ),
  };
  const data = await loaded(files, { format: 'npy', splits: { train: { inputs: 'x', targets: 'y' } } });
  const task = {
    output: 'output',
    loss: losses.choose('crossEntropy'),
    batching: { batchSize: 8, shuffle: true },
    weight: 1,
    augment: ['resizedCrop', 'blur', 'mixup'].map(augmentations.choose),
    views: 2,
  };
  const [split, pass] = [data.open(), ownClock()];
  const epoch = {
    network: { outputs: { output: { columns: data.columns } } },
    spec: { seed: 1, tasks: [task] },
  };
  const madeHere = new Set();
  const read = (samples) => {
    pass(50);
    madeHere.add(samples.join());
    return split.read(samples);
  };
  let expected;
  const readAlone = (samples) => {
    expected = samples.join();
    return split.read(samples);
  };
  const step = {
    store: data.store,
    inputs: { data: { digest: data.digests.train } },
    settings: { threads: 1 },
  };
  const threads = batchThreads(step, ['data']);
  const shared = microBatchesFrom({ ...epoch, splits: [{ ...split, read }], threads }, 3, MANY, 'batch');
  const alone = microBatchesFrom({ ...epoch, splits: [{ ...split, read: readAlone }] }, 3, MANY, 'batch');
  const update = updates();
  for (let fromThread = 0; fromThread < 5; await update()) {
    expect(shared.next().value).toEqual(alone.next().value);
    if (!madeHere.has(expected)) fromThread++;
  }
  shared.return();
});
