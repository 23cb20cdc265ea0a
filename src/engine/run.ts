// One run of a pipeline, from an open store to a summary.

import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { allOf } from '../common/collections.ts';
import { redact } from '../common/credentials.ts';
import { errorMessage } from '../common/errors.ts';
import type { Digest } from '../common/identity.ts';
import { judgeClaims, type Verdict } from './claims.ts';
import type { Context, Mode } from './context.ts';
import { downloader } from './downloads.ts';
import type { Listener } from './events.ts';
import { createEvictor } from './evictor.ts';
import { localExecutor } from './executors/local/executor.ts';
import type { WorkerSetup } from './executors/protocol.ts';
import type { ClusterOptions } from './executors/slurm/jobs.ts';
import { forecastsOf, type NodeForecast } from './forecast.ts';
import type { Pipeline, Plan, Step } from './node-type.ts';
import type { RemoteOptions, Traffic } from './remote/remote.ts';
import type { Settings } from './running-step.ts';
import { fitChecker } from './scheduler/fit.ts';
import { planAll } from './scheduler/planner.ts';
import { syncBlobs } from './store/blobs.ts';
import { openDigests } from './store/digests.ts';
import { readHistory, updateHistory } from './store/history.ts';
import { type Locks, openLocks, removeScratch } from './store/locks.ts';
import type { Output } from './store/records.ts';
import type { Store } from './store/store.ts';

export interface RunOptions {
  mode: Mode;
  store: Store;
  settings: Settings;
  workers: WorkerSetup;
  chooseGpu?: Context['chooseGpu'];
  id?: string;
  /** The user's label for the run. */
  name?: string;
  /** How many steps run at once. */
  concurrency?: number;
  forced?: readonly string[];
  keepGoing?: boolean;
  /** False skips every epoch that is not cached, and all that needs it. */
  train?: boolean;
  remote?: RemoteOptions;
  /** The outputs that are to come down from the remote, although no step reads them. */
  wanted?(steps: readonly Step[]): Output[];
  /** Is called once every node has been planned, while the plan can still be asked. */
  onPlanned?(plan: Plan): Promise<void>;
  /**
   * The bytes that the store's blobs and downloads may take, before old optimizer states are evicted.
   * A cluster's job has no budget, since it cannot know which states the queued jobs need.
   */
  budget?: number;
  /** The run will be stopped after a while, so it is not refused if all of it would not fit on the disk. */
  hasDeadline?: boolean;
  /** Asks the nodes what their stale steps will store. */
  forecasts?: boolean;
  /** Steps are submitted to Slurm. */
  cluster?: ClusterOptions;
  /** Inside a cluster's job: the ids of the only nodes that it may run. */
  scope?: readonly string[];
  /** Abort it to make the running steps save and stop. */
  signal?: AbortSignal;
  listener?: Listener;
}

export interface Run {
  id: string;
  steps: Step[];
  claims: Verdict[];
  interrupted: boolean;
  /** What went to and from the remote, if there is one. */
  traffic?: Traffic;
  forecasts?: NodeForecast[];
}

export function newRunId(): string {
  const time = new Date()
    .toISOString()
    .replaceAll(/[-:]|\..*/g, '')
    .replace('T', '-');
  return `${time}-${randomBytes(2).toString('hex')}`;
}

/** A replan meets the same cached steps again, and workers repeat their notices. Listeners get each once. */
function withoutRepeats(listener: Listener): Listener {
  const told = new Set<string>();
  return (event) => {
    const isCached = event.kind === 'finished' && event.step.status === 'cached';
    const name = event.kind === 'notice' ? event.message : isCached && `${event.step.id} ${event.step.key}`;
    if (name && told.has(name)) return;
    if (name) told.add(name);
    listener(event);
  };
}

/** A script may print its token, and a library may quote it in a warning. */
function withoutCredentials(listener: Listener): Listener {
  return (event) => {
    if (event.kind === 'output') listener({ ...event, line: redact(event.line) });
    else listener(event.kind === 'notice' ? { ...event, message: redact(event.message) } : event);
  };
}

export async function runPipeline(pipeline: Pipeline, options: RunOptions): Promise<Run> {
  const { store, mode, settings, workers, concurrency, signal = new AbortController().signal } = options;
  setMaxListeners(0, signal);
  pipeline.plugins?.use();
  const unpinned: string[] = [];
  let opening: Promise<Locks> | undefined;
  async function locks(): Promise<Locks> {
    opening ??= openLocks(store);
    const opened = await opening;
    opened.pin(unpinned.splice(0));
    return opened;
  }
  const emit = withoutRepeats(withoutCredentials(options.listener ?? (() => undefined)));
  const warn = (message: string): void => emit({ kind: 'notice', message });
  let syncing = Promise.resolve();
  function syncLater(digests: readonly Digest[]): void {
    syncing = syncing.then(() => trySaving('Some weights', syncBlobs(store, digests)));
  }
  const budget = mode === 'run' ? options.budget : undefined;
  const context: Context = {
    id: options.id ?? newRunId(),
    name: options.name,
    pipeline,
    store,
    mode,
    settings,
    chooseGpu: options.chooseGpu,
    signal,
    forced: new Set(options.forced),
    scope: options.scope && new Set(options.scope),
    keepGoing: options.keepGoing ?? false,
    mayTrain: options.train ?? true,
    emit,
    warn,
    executor: localExecutor(workers, settings, options.cluster ? undefined : concurrency, signal, warn),
    evictor: createEvictor({ store, budget, signal, locks, warn, synced: () => syncing }),
    digests: openDigests(store),
    history: readHistory(store, pipeline.file),
    use: (names) => void unpinned.push(...names),
    locks,
    hasWritten: () => opening !== undefined,
    syncLater,
  };
  signal.addEventListener('abort', () => Object.assign(context, { halted: { kind: 'interrupted' } }));

  if (options.remote) {
    const { bestEffortRemote } = await import('./remote/best-effort.ts');
    const role = options.scope ? 'job' : mode === 'run' || mode === 'pull' ? mode : 'lookup';
    context.remote = bestEffortRemote(options.remote, context, role);
  }
  if (options.cluster && mode === 'run') {
    const { slurmCluster } = await import('./executors/slurm/executor.ts');
    context.cluster = slurmCluster(context, {
      ...options.cluster,
      remote: options.remote,
      concurrency,
    });
  }

  /** Whatever is lost in this way is noticed and made again, so it fails nothing. */
  const trySaving = (what: string, saving: Promise<void>): Promise<void> =>
    saving.catch((error) => warn(`${what} could not be saved: ${errorMessage(error)}.`));

  try {
    const download = downloader(context);
    const ran = new Map<string, Step>();
    if (mode === 'run' && !options.scope) context.checkFit = fitChecker(context, download, ran, options);
    let { steps, plan } = await planAll(context, download, ran);
    while (context.halted?.kind === 'replan') {
      context.halted = undefined;
      ({ steps, plan } = await planAll(context, download, ran));
    }
    const wanted = options.wanted?.(steps) ?? [];
    if (context.remote && wanted.length > 0) await locks();
    await allOf(wanted.map(async (output) => context.remote?.download(output)));
    await options.onPlanned?.(plan);
    if (mode === 'run' && !options.scope)
      await trySaving("The pipeline's history", updateHistory(store, pipeline, steps, context.history));
    const interrupted =
      context.halted?.kind === 'interrupted' && steps.some(({ status }) => status === 'skipped');
    const traffic = context.remote?.traffic;
    const forecasts = options.forecasts ? await forecastsOf(plan, steps, true) : undefined;
    return { id: context.id, steps, claims: judgeClaims(pipeline, steps), interrupted, traffic, forecasts };
  } finally {
    await Promise.all([context.executor.close(), context.cluster?.close()]);
    await syncing;
    await trySaving('The digests of the input files', context.digests.save());
    // The uploads end first, since what they read is safe from `pipe gc` only while the run holds its pins.
    await Promise.resolve(context.remote?.close()).finally(async () => {
      await context.evictor.close();
      (await opening?.catch(() => undefined))?.close();
      removeScratch(store);
    });
  }
}
