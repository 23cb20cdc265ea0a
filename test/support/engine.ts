// The engine run inside the test's own process: quick, and with every event in reach, so that races can be scripted.

import { chmodSync, existsSync, readFileSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { runReport } from '../../src/api/report.ts';
import { exitStatusOf, runAsTable } from '../../src/cli/terminal/summary.ts';
import { runPipeline } from '../../src/engine/run.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { NODE_TYPES } from '../../src/nodes/index.ts';
import { loadPipeline } from '../../src/pipeline/load.ts';
import { wordsFor } from '../../src/runs/messages.ts';
import { viewOfStatus } from '../../src/runs/view.ts';
import { CLUSTER_DATA } from './data.ts';
import { reportOf } from './project.ts';
import { DEFAULT_RUNTIME } from './runtimes.ts';

// No worker is started, so TensorFlow.js is loaded once for a whole test file.
for (const type of Object.values(NODE_TYPES)) if (type.runsIn !== 'program') type.runsIn = 'engine';

export function load(
  project,
  { file = 'pipeline.yaml', store = 'artifacts', types = NODE_TYPES, ...options } = {},
) {
  return loadPipeline(project.path(file), types, { store: project.path(store), ...options });
}

/** Gives what `--json` would print, and the run's `events` and `notices`. `on(event, stop)` hears of each event. */
export async function attempt(project, options = {}) {
  const {
    store: folder = 'artifacts',
    mode = 'run',
    jobs = 1,
    saveEvery = 300,
    forced,
    keepGoing,
    budget,
    on,
  } = options;
  const store = openStore(project.path(folder));
  const stopping = new AbortController();
  const events = [];
  const pipeline = options.pipeline ?? load(project, options);
  const run = await runPipeline(pipeline, {
    mode,
    store,
    concurrency: jobs,
    forced,
    keepGoing,
    budget,
    settings: { runtime: DEFAULT_RUNTIME, threads: 1, saveEvery },
    workers: { script: '' },
    signal: stopping.signal,
    listener(event) {
      events.push(event);
      on?.(event, () => stopping.abort());
    },
  });
  const status = exitStatusOf(run);
  const stdout = JSON.stringify(await runReport(run, store, { ok: status === 0, runtime: DEFAULT_RUNTIME }));
  return {
    ...reportOf({ status, stdout, stderr: '' }),
    events,
    /** The ids of the steps that were computed, whatever came of them. */
    started: events.filter(({ kind }) => kind === 'started').map(({ step }) => step.id),
    view: () => viewOfStatus(store, pipeline, run),
    table: () => runAsTable(run, 0, (_, text) => text),
    notices: events.filter(({ kind }) => kind === 'notice').map(({ message }) => message),
    keys: Object.fromEntries(run.steps.map(({ id, key }) => [id, key])),
    errors: run.steps.flatMap((step) => wordsFor(step).error ?? []).join('\n'),
  };
}

/** As `attempt`, for a run that must succeed. */
export async function run(project, options) {
  const report = await attempt(project, options);
  if (report.status !== 0)
    throw new Error(`The run ended with ${report.status}: ${report.errors} ${JSON.stringify(report.claims)}`);
  return report;
}

export function command(line, inputs, outputs, more) {
  return { type: 'command', run: line, inputs, outputs, ...more };
}

/** A pipeline on `clusters()`, with 3 updates an epoch. Each argument is merged into the node of its name. */
export function training({ data, net, train, valid, ...more } = {}, layers = ['relu']) {
  const arch = {
    type: 'sequential',
    layers: [{ type: 'dense', name: 'body', units: 5 }, ...layers, { type: 'dense', name: 'head' }],
  };
  const nodes = {
    data: { ...CLUSTER_DATA, ...data },
    net: { type: 'buildModel', data: 'data', arch, ...net },
    train: {
      type: 'trainEpoch',
      model: 'net',
      data: 'data',
      epochs: 3,
      batchSize: 14,
      optimizer: { type: 'adamw', lr: 0.05 },
      ...train,
    },
    valid: { type: 'validate', model: 'train', data: 'data', ...valid },
    ...more,
  };
  return { nodes };
}

/** `epochs('train', 2, 3)` is train@2 and train@3. */
export function epochs(name, from, to) {
  return Array.from({ length: to - from + 1 }, (_, index) => `${name}@${from + index}`);
}

export const trained = (report) =>
  report.steps.filter((step) => step.type === 'trainEpoch' && step.status === 'ran').map(({ id }) => id);

/** As a failing disk would: the file's size and modification time stay. */
export function flipByte(path) {
  const { atime, mtime } = statSync(path);
  const bytes = readFileSync(path);
  bytes[bytes.length >> 1] ^= 1;
  chmodSync(path, 0o644);
  writeFileSync(path, bytes);
  utimesSync(path, atime, mtime);
}

export async function until(condition) {
  for (const start = Date.now(); !condition(); await sleep(10))
    if (Date.now() - start > 120_000) throw new Error(`This never came true: ${condition}`);
}

export const untilExists = (path) => until(() => existsSync(path));

/** Shell that says that it has started, and then waits for the test to write the file `go`. */
export const PAUSE = 'touch started; while [ ! -e go ]; do sleep 0.02; done';
