// A pipeline as a program holds it.

import { resolve } from 'node:path';
import { stringify } from 'yaml';
import * as z from 'zod';
import { UserError } from '../common/errors.ts';
import { check, count, positive, sentenceOf } from '../common/schema.ts';
import { statIfPresent } from '../common/walk.ts';
import type { RuntimeName } from '../compute/runtimes/index.ts';
import type { Mode } from '../engine/context.ts';
import type { RunEvent } from '../engine/events.ts';
import { defaultStoreFolder, openStore } from '../engine/store/store.ts';
import { NODE_TYPES } from '../nodes/index.ts';
import { type LoadOptions, loadPipeline as loadGraph } from '../pipeline/load.ts';
import { loadPlugins } from '../plugins/index.ts';
import type { PipelineEvent, RunReport } from '../plugins/run-report.ts';
import { publicEvent } from './events.ts';
import { type RunFlags, runWith } from './run.ts';

/** What a pipeline's YAML holds. */
export interface PipelineDefinition {
  extends?: string | string[];
  plugins?: string | string[];
  params?: Record<string, unknown>;
  seed?: number;
  search?: { trials: number; seed?: number };
  nodes?: Record<string, { type?: string; [option: string]: unknown } | null>;
  claims?: { says?: string; check: string }[];
}

export interface PipelineOptions {
  /** As `--set`: by seed, param or `NODE.option`. */
  set?: Record<string, unknown>;
  /** As `--sweep`. */
  sweep?: Record<string, readonly unknown[]>;
  store?: string;
}

/** The flags of `pipe run`. */
export interface RunOptions {
  targets?: readonly string[];
  force?: readonly string[];
  keepGoing?: boolean;
  /** False is `--no-train`. */
  train?: boolean;
  name?: string;
  runtime?: 'auto' | RuntimeName;
  device?: string;
  threads?: number;
  jobs?: number;
  /** In seconds. */
  saveEvery?: number;
  /** In seconds. The run then saves and stops. With it, a run starts even if all of it cannot fit on the disk. */
  maxTime?: number;
  /** The address of an MLflow tracking server. Default: MLFLOW_TRACKING_URI. */
  mlflow?: string;
  /** A project of Weights & Biases, as `PROJECT` or `ENTITY/PROJECT`. */
  wandb?: string;
  /** A shared folder, or `s3://BUCKET/PREFIX`. Default: PIPE_REMOTE. */
  remote?: string;
  remoteReadOnly?: boolean;
  /** In bytes. Beyond it, features and old optimizer states are evicted. Default: PIPE_STORE_BUDGET. */
  storeBudget?: number;
  executor?: 'local' | 'slurm';
  /** Abort it to make the running steps save and stop. */
  signal?: AbortSignal;
  onEvent?(event: PipelineEvent): void;
}

export interface Pipeline {
  /** Runs what is stale. A failed step or a false claim does not reject: the report's `ok` tells. */
  run(options?: RunOptions): Promise<RunReport>;
  /** Says what would run, and runs nothing. */
  status(options?: Pick<RunOptions, 'targets' | 'force' | 'remote' | 'storeBudget'>): Promise<RunReport>;
}

/** A timer cannot wait for much longer. */
const LONGEST_SECONDS = 2_000_000;

const [texts, text] = [z.array(z.string()), z.string()];
export const pipelineOptions = z
  .strictObject({
    set: z.record(text, z.unknown()),
    sweep: z.record(text, z.array(z.unknown())),
    store: text,
  })
  .partial();
export const runOptions = z
  .strictObject({
    targets: texts,
    force: texts,
    keepGoing: z.boolean(),
    train: z.boolean(),
    name: text,
    runtime: text,
    device: text,
    threads: count,
    jobs: count,
    saveEvery: positive,
    maxTime: positive.max(LONGEST_SECONDS),
    mlflow: text,
    wandb: text,
    remote: text,
    remoteReadOnly: z.boolean(),
    storeBudget: z.number().min(0),
    executor: text,
    signal: z.instanceof(AbortSignal),
    onEvent: z.function(),
  })
  .partial();

/** Plain JavaScript has no type checker, and a misspelt option must not be ignored. */
export function checkOptions(schema: z.ZodType, options: unknown): void {
  const { complaints } = check(schema, options);
  if (complaints) throw new UserError(sentenceOf(complaints[0]));
}

/** As the command line's flags would give them. */
export function loadOptionsOf(given: PipelineOptions): Pick<LoadOptions, 'set' | 'sweep' | 'store'> {
  const set = Object.entries(given.set ?? {}).map(([path, value]) => `${path}=${JSON.stringify(value)}`);
  const sweep = Object.entries(given.sweep ?? {}).map(
    ([path, values]) => `${path}=${values.map((value) => JSON.stringify(value)).join()}`,
  );
  return { set, sweep, store: given.store === undefined ? undefined : resolve(given.store) };
}

/** Gives `start` the run's signal and listener. */
export async function watching<Result>(
  { signal, maxTime, onEvent }: Pick<RunOptions, 'signal' | 'maxTime' | 'onEvent'>,
  start: (hooks: Pick<RunFlags, 'signal' | 'listener'>) => Promise<Result>,
): Promise<Result> {
  // A listener that throws stops the run as Ctrl-C would, and its error is then the caller's.
  const broken = new AbortController();
  const listener = (event: RunEvent): void => {
    try {
      const shown = broken.signal.aborted ? undefined : publicEvent(event);
      if (shown) onEvent?.(shown);
    } catch (error) {
      broken.abort(error);
    }
  };
  const timeUp = new AbortController();
  const timer = maxTime === undefined ? undefined : setTimeout(() => timeUp.abort(), 1000 * maxTime);
  const stop = AbortSignal.any([broken.signal, timeUp.signal, ...(signal ? [signal] : [])]);
  const result = await start({ signal: stop, listener }).finally(() => clearTimeout(timer));
  broken.signal.throwIfAborted();
  return result;
}

function open(file: string, yaml: string | undefined, given: PipelineOptions): Pipeline {
  checkOptions(pipelineOptions, given);
  const loadOptions = { ...loadOptionsOf(given), text: yaml, loadPlugins };
  // So that a bad pipeline throws here, and not at its first run.
  loadGraph(file, NODE_TYPES, { ...loadOptions, allowMissingFiles: true });

  async function run(mode: Mode, options: RunOptions): Promise<RunReport> {
    checkOptions(runOptions, options);
    const graph = loadGraph(file, NODE_TYPES, { ...loadOptions, targets: options.targets });
    const store = openStore(loadOptions.store ?? defaultStoreFolder(graph.folder));
    const result = await watching(options, (hooks) => runWith(mode, graph, store, { ...options, ...hooks }));
    return result.report();
  }
  return { run: (options = {}) => run('run', options), status: (options = {}) => run('status', options) };
}

export function pipelineFile(file: string): string {
  if (!statIfPresent(file)?.isFile()) throw new UserError(`There is no pipeline ${file}.`);
  return resolve(file);
}

export function yamlOf(definition: PipelineDefinition): string {
  return stringify(definition, { aliasDuplicateObjects: false, lineWidth: 0 });
}

/** Throws a UserError for a bad pipeline. The file and its plugins are read again for each run. */
export function loadPipeline(file: string, options: PipelineOptions = {}): Pipeline {
  return open(pipelineFile(file), undefined, options);
}

/** As if `definition` were the file `name` in `folder`, which its paths are relative to. */
export function definePipeline(
  definition: PipelineDefinition,
  { folder = '.', name = 'pipeline', ...options }: PipelineOptions & { folder?: string; name?: string } = {},
): Pipeline {
  return open(resolve(folder, name), yamlOf(definition), options);
}
