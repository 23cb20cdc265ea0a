// What a program can do with past runs.
import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { count, direction } from '../common/schema.ts';
import { defaultStoreFolder, openStore } from '../engine/store/store.ts';
import type { RunReport } from '../plugins/run-report.ts';
import { runCalled } from '../runs/records/catalogue.ts';
import { type EvaluationReport, evaluatePast, type PastChoice } from './evaluate.ts';
import {
  checkOptions,
  loadOptionsOf,
  type PipelineDefinition,
  type PipelineOptions,
  pipelineFile,
  pipelineOptions,
  type RunOptions,
  runOptions,
  watching,
  yamlOf,
} from './pipeline.ts';
import { computeFlagsOf, loadRecorded } from './rerun.ts';
import { runWith } from './run.ts';

/** The flags of `pipe eval`. */
export interface EvaluateOptions
  extends PastChoice,
    PipelineOptions,
    Omit<RunOptions, 'train' | 'keepGoing' | 'saveEvery'> {
  /** What the paths of a definition are relative to. */
  folder?: string;
}

const texts = z.array(z.string());
const evaluateOptions = z
  .strictObject({
    ...pipelineOptions.shape,
    ...runOptions.omit({ train: true, keepGoing: true, saveEvery: true }).shape,
    runs: texts,
    where: texts,
    since: z.date(),
    before: z.date(),
    models: texts,
    epoch: z.union([z.enum(['best', 'last', 'all']), count]),
    by: z.string(),
    mode: direction,
    only: texts,
    seeds: z.boolean(),
    folder: z.string(),
  })
  .partial();

/** Applies a pipeline's evaluation nodes to the models of past runs. A failed step does not reject: the report's `ok` tells. */
export async function evaluateRuns(
  pipeline: string | PipelineDefinition,
  options: EvaluateOptions = {},
): Promise<EvaluationReport> {
  const isFile = typeof pipeline === 'string';
  checkOptions(isFile ? evaluateOptions.omit({ folder: true }) : evaluateOptions, options);
  const file = isFile ? pipelineFile(pipeline) : resolve(options.folder ?? '.', 'pipeline');
  const load = {
    ...loadOptionsOf(options),
    targets: options.targets,
    text: isFile ? undefined : yamlOf(pipeline),
  };
  const store = openStore(load.store ?? defaultStoreFolder(dirname(file)));
  const result = await watching(options, (hooks) =>
    evaluatePast(file, store, load, { ...options, ...hooks }),
  );
  return result.report();
}

/** The flags of `pipe rerun`. */
export interface RerunOptions extends PipelineOptions, RunOptions {
  currentFiles?: boolean;
}

const rerunOptions = z
  .strictObject({ ...pipelineOptions.shape, ...runOptions.shape, currentFiles: z.boolean() })
  .partial();

/** Runs a past run again from its record. `run` is its name or its id, and the store defaults to the working folder's. */
export async function rerun(run: string, options: RerunOptions = {}): Promise<RunReport> {
  checkOptions(rerunOptions, options);
  const changes = { ...loadOptionsOf(options), targets: options.targets, currentFiles: options.currentFiles };
  const store = openStore(changes.store ?? defaultStoreFolder('.'));
  const past = runCalled(run, store);
  const pipeline = loadRecorded(store, past, changes);
  const flags = { ...options, ...computeFlagsOf(past, options) };
  const result = await watching(options, (hooks) => runWith('run', pipeline, store, { ...flags, ...hooks }));
  return result.report();
}
