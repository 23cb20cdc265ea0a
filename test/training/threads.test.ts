// Batches that other threads prepare. The clock is the test's own, so jobs are as dear as it says.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { buildSync } from 'esbuild';
import { afterEach, expect, test, vi } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { resultsOf } from '../../src/common/threads.ts';
import { augmentations } from '../../src/data/augmentation/index.ts';
import { pretrainedColumn } from '../../src/data/text/pretrained.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { storedSplit } from '../../src/nodes/load-data/splits.ts';
import { batchThreads } from '../../src/nodes/train-epoch/threads.ts';
import { losses } from '../../src/training/losses/index.ts';
import { microBatchesFrom } from '../../src/training/micro-batches.ts';
import { npy } from '../support/data.ts';
import { run } from '../support/engine.ts';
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

test('augmented pictures and cut texts from another thread have the same bytes, and the cuts are counted', async () => {
  const project = createProject({
    x: npy(
      Uint8Array.from(range(30 * 36), (at) => at * 7),
      [30, 6, 6, 1],
    ),
    y: npy(
      Uint8Array.from(range(30), (at) => at % 3),
      [30],
    ),
    'a.csv': `text,label\n${range(30)
      .map((at) => `${'a b '.repeat(1 + (at % 4))},${at % 2}\n`)
      .join('')}`,
    'vocab.txt': '[PAD] [UNK] [CLS] [SEP] [MASK] a b'.replaceAll(' ', '\n'),
    'config.json': '{"model_type": "bert"}',
    'pipeline.yaml': {
      nodes: {
        pictures: { type: 'loadData', format: 'npy', splits: { train: { inputs: 'x', targets: 'y' } } },
        texts: {
          type: 'loadData',
          format: { type: 'csv', text: 'text' },
          target: 'label',
          splits: { train: 'a.csv' },
        },
      },
    },
  });
  const [report, store] = [await run(project), openStore(project.path('artifacts'))];
  const names = ['pictures', 'texts'];
  const inputs = Object.fromEntries(names.map((name) => [name, report.step(name).outputs.train]));
  const [pictures, texts] = names.map((name) => storedSplit(store, inputs[name].digest));
  const bert = pretrainedColumn(project.folder, 'net');
  const tokens = { ...bert, own: { ...bert.own, maxLength: 5 } };
  const outputs = {
    pictures: { columns: { inputs: pictures.inputs, targets: pictures.targets } },
    texts: { columns: { inputs: { tokens }, targets: texts.targets } },
  };
  const task = { loss: losses.choose('crossEntropy'), batching: { batchSize: 10, shuffle: true }, weight: 1 };
  const tasks = [
    {
      ...task,
      output: 'pictures',
      augment: ['resizedCrop', 'blur', 'mixup'].map(augmentations.choose),
      views: 2,
    },
    { ...task, output: 'texts', augment: [], views: 1 },
  ];

  /** `onRead` is told of the samples that this thread reads. */
  function epoch(onRead, threads) {
    const splits = [pictures, texts].map((split) => ({
      ...split,
      read(samples) {
        onRead(samples.join());
        return split.read(samples);
      },
    }));
    const truncated = [new Set(), new Set()];
    const data = { networks: { model: { outputs } }, spec: { seed: 1, tasks }, splits, truncated, threads };
    const batches = microBatchesFrom(data, 3, MANY, 'batch');
    function next() {
      truncated[1].clear();
      return { ...batches.next().value, cut: [...truncated[1]] };
    }
    return { next, close: () => batches.return() };
  }
  const [pass, update, madeHere, asked] = [ownClock(), updates(), new Set(), []];
  const threads = batchThreads({ store, inputs, settings: { threads: 1 } }, names);
  const shared = epoch((samples) => [pass(50), madeHere.add(samples)], threads);
  const alone = epoch((samples) => asked.push(samples));
  for (const fromThread = [0, 0]; Math.min(...fromThread) < 3; await update()) {
    const wanted = alone.next();
    expect(shared.next()).toEqual(wanted);
    expect(wanted.cut.length > 0).toBe(wanted.task === 1);
    if (!madeHere.has(asked.at(-1))) fromThread[wanted.task]++;
  }
  shared.close();
});
