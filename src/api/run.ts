// Runs a loaded pipeline with the settings that a user may give, for the command line and the library alike.
import { UserError } from '../common/errors.ts';
import type { Mode } from '../engine/context.ts';
import type { Pipeline } from '../engine/node-type.ts';
import { type Run, runPipeline } from '../engine/run.ts';
import { readHistory } from '../engine/store/history.ts';
import type { Store } from '../engine/store/store.ts';
import { nodesNamed } from '../pipeline/load.ts';
import type { RunReport, StorageReport } from '../plugins/run-report.ts';
import { type ComputeFlags, computeOptions, placementOptions } from './compute.ts';
import { type RecordedOptions, runRecorded } from './recorded.ts';
import { hasFailed, runReport } from './report.ts';
import { storageReport } from './storage.ts';

type PassedOn =
  | 'name'
  | 'keepGoing'
  | 'train'
  | 'mlflow'
  | 'wandb'
  | 'signal'
  | 'listener'
  | 'isDebug'
  | 'isIncidental'
  | 'onPlanned'
  | 'wanted';

export interface RunFlags extends ComputeFlags, Pick<RecordedOptions, PassedOn> {
  force?: readonly string[];
  /** In seconds. The caller aborts `signal` when they are over. */
  maxTime?: number;
}

export interface Finished extends Run {
  ok: boolean;
  storage?: StorageReport;
  /** What `--json` prints. */
  report(): Promise<RunReport>;
}

function forcedNodes(pipeline: Pipeline, names: readonly string[] = []): string[] {
  return names.flatMap((name) => {
    const included = nodesNamed(name, pipeline.copies).filter((node) => pipeline.nodes.includes(node));
    if (included.length > 0) return included.map(({ id }) => id);
    throw new UserError(
      `--force ${name} would do nothing, since the targets do not need it. Add it to them.`,
    );
  });
}

/** Only a real run is recorded, and only it stops at a failure. */
export async function runWith(
  mode: Mode,
  pipeline: Pipeline,
  store: Store,
  flags: RunFlags,
): Promise<Finished> {
  const forced = forcedNodes(pipeline, flags.force);
  const { remote, cluster, budget } = placementOptions(flags);
  const hasDeadline = flags.maxTime !== undefined;
  const options = { ...flags, ...computeOptions(flags), remote, cluster, budget, hasDeadline, store, forced };
  const run = await (mode === 'run'
    ? runRecorded(pipeline, options)
    : runPipeline(pipeline, { ...options, mode, keepGoing: true, forecasts: mode === 'status' }));
  const ok = !run.interrupted && !hasFailed(mode === 'run' ? run : { ...run, claims: [] });
  const storage = run.forecasts && storageReport(store, run.forecasts, budget);
  const about = { ok, runtime: options.settings.runtime, name: flags.name };
  return {
    ...run,
    ok,
    storage,
    report: async () => ({ ...(await runReport(run, store, about)), storage }),
  };
}

/** What the store itself holds of a pipeline, whatever remote is set. */
export function statusOf(pipeline: Pipeline, store: Store): Promise<Run> {
  return runPipeline(pipeline, { mode: 'status', store, ...computeOptions({}), keepGoing: true });
}

/** The keys of a pipeline's steps. A step that waits on a stale one has no key yet, so its last run's stands in. */
export async function keysOf(pipeline: Pipeline, store: Store): Promise<string[]> {
  const { steps } = await statusOf(pipeline, store);
  const history = readHistory(store, pipeline.file);
  return steps.flatMap(({ id, key }) => key ?? history.steps[id]?.key ?? []);
}
