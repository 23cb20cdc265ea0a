// Runs pipelines inside the test's own process, which spares each run the start of Node and TensorFlow.js.
import * as z from 'zod';
import { runReport } from '../../src/api/report.ts';
import { UserError } from '../../src/common/errors.ts';
import { runPipeline } from '../../src/engine/run.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { defineNode } from '../../src/nodes/define.ts';
import { NODE_TYPES } from '../../src/nodes/index.ts';
import { forEachEpoch, seriesOptions } from '../../src/nodes/shared/series.ts';
import { modelInputs } from '../../src/nodes/shared/upstream.ts';
import { loadPipeline } from '../../src/pipeline/load.ts';
import { CLUSTER_DATA, clusters, readWeights, seeded } from './data.ts';
import { createProject, reportOf } from './project.ts';
import { DEFAULT_RUNTIME } from './runtimes.ts';

/** Evaluates a series as `validate` does, but reports the `score` that `scores` lists for each epoch. */
const scripted = defineNode({
  type: 'scripted',
  version: 1,
  offers: 'metrics',
  options: z.strictObject({ ...seriesOptions, scores: z.array(z.union([z.number(), z.nan()])) }),
  outline: async () => ({ metrics: { score: undefined } }),
  plan: (node, planner) =>
    forEachEpoch(node, planner, (model, epoch) =>
      planner.step({
        epoch,
        needs: [model],
        action: () => ({ options: { score: node.options.scores[epoch - 1] }, inputs: modelInputs(model) }),
      }),
    ),
  run: async ({ options }) => ({ metrics: options }),
});

export const scoring = (scores, options) => ({
  type: 'scripted',
  model: 'train',
  data: 'data',
  scores,
  ...options,
});

export const IN_PROCESS = Object.fromEntries(
  Object.entries({ ...NODE_TYPES, scripted }).map(([name, type]) => [name, { ...type, runsIn: 'engine' }]),
);

/** A project whose `run` takes the pipeline's nodes, or its whole text. */
export function inProcessProject(files = clusters(), projectOptions = {}) {
  const project = createProject(files, projectOptions);

  async function attempt(nodes, { runtime = DEFAULT_RUNTIME, mode = 'run', seed, ...options } = {}) {
    project.write({ 'pipeline.yaml': typeof nodes === 'string' ? nodes : { seed, nodes } });
    const store = openStore(project.path(options.store ?? 'artifacts'));
    const pipeline = await loadPipeline(project.path('pipeline.yaml'), IN_PROCESS);
    const settings = { runtime, threads: 1, saveEvery: 300 };
    const run = await runPipeline(pipeline, {
      ...options,
      mode,
      store,
      settings,
      workers: {},
      concurrency: 1,
    });
    const report = reportOf({ stdout: JSON.stringify(await runReport(run, store, { runtime })) });
    const path = (id, output = 'weights') => report.step(id).outputs[output].path;
    return {
      ...report,
      store,
      path,
      metrics: (id) => report.step(id).metrics,
      digest: (id, output = 'weights') => report.step(id).outputs[output].digest,
      weights: (id, output) => readWeights(path(id, output)),
    };
  }

  /** No step may fail. */
  async function run(nodes, options) {
    const report = await attempt(nodes, options);
    const [failed] = report.having('failed');
    if (failed) throw new Error(`${failed} failed: ${report.step(failed).error}`);
    return report;
  }

  /** The message with which the pipeline is turned down before anything is trained. */
  async function refusal(nodes) {
    const outcome = await attempt(nodes).catch((error) => error);
    if (outcome instanceof UserError) return outcome.message;
    if (outcome instanceof Error) throw outcome;
    throw new Error(`It was accepted. Failures: ${outcome.steps.flatMap(({ error }) => error ?? [])}`);
  }

  /** Runs until `isTime` says so of an event, and then stops as at Ctrl-C. */
  function interrupted(nodes, isTime, options) {
    const stopping = new AbortController();
    return run(nodes, {
      ...options,
      signal: stopping.signal,
      listener: (event) => isTime(event) && stopping.abort(),
    });
  }

  return { ...project, interrupted, attempt, run, refusal };
}

/** The nodes `data`, `net` and `train`: a small network on `clusters()`. Each part's options are laid over these. */
export function basics({ data, net, train, ...more } = {}) {
  return {
    data: data ?? CLUSTER_DATA,
    net: { type: 'buildModel', data: 'data', arch: { type: 'mlp', hidden: [8] }, ...net },
    train: { type: 'trainEpoch', model: 'net', data: 'data', epochs: 1, batchSize: 8, ...train },
    ...more,
  };
}

/** The files source.txt and target.txt: words of one to five letters, and the same backwards. */
export function reversals(count = 48) {
  const random = seeded(5);
  const letter = () => 'abcde'[Math.floor(5 * random())];
  const words = Array.from({ length: count }, (_, row) => Array.from({ length: 1 + (row % 5) }, letter));
  const text = (rows) => rows.map((row) => row.join(' ')).join('\n');
  return { 'source.txt': text(words), 'target.txt': text(words.map((word) => word.toReversed())) };
}

export const REVERSAL_DATA = {
  type: 'loadData',
  format: 'parallelText',
  splits: { train: { inputs: 'source.txt', targets: 'target.txt' } },
  holdout: { valid: 0.25 },
};

export const TINY_TRANSFORMER = { type: 'transformer', width: 8, heads: 2, layers: 1, feedForward: 16 };
