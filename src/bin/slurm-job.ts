// Where a Slurm job starts: it runs its part of the pipeline on the shared store.

import '../api/bundled-plugins.ts';
import { computeOptions } from '../api/compute.ts';
import { log } from '../cli/terminal/log.ts';
import { showProgress } from '../cli/terminal/progress.ts';
import { UserError } from '../common/errors.ts';
import { manifest } from '../common/package.ts';
import { chooseRuntime } from '../compute/runtimes/index.ts';
import { requeue, WARNING_SIGNAL } from '../engine/executors/slurm/commands.ts';
import { pipelineOf, readJobFile } from '../engine/executors/slurm/job-file.ts';
import { addEntry, journalWriter } from '../engine/executors/slurm/journal.ts';
import { toFailure } from '../engine/failures.ts';
import type { Step } from '../engine/node-type.ts';
import { runPipeline } from '../engine/run.ts';
import { readSave } from '../engine/store/records.ts';
import { openStore } from '../engine/store/store.ts';
import { NODE_TYPES } from '../nodes/index.ts';
import { pastModel } from '../nodes/past-model.ts';
import { type Bundle, usePlugins } from '../plugins/index.ts';
import { failureText } from '../runs/messages.ts';

const folder = process.argv[2];
const stopping = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP', WARNING_SIGNAL])
  process.on(signal, () => stopping.abort(signal));

async function work(): Promise<void> {
  const { subgraph, run, settings, device, remote, forced, ...jobFile } = readJobFile(folder);
  if (run.version !== manifest.version)
    throw new UserError(`pipe ${run.version} submitted this job, and is now ${manifest.version}. Run again.`);
  const store = openStore(jobFile.store);
  const use = (): typeof NODE_TYPES => usePlugins((subgraph.plugins ?? []) as Bundle[], NODE_TYPES);
  const pipeline = {
    ...pipelineOf(subgraph, { ...use(), pastModel }),
    plugins: { code: subgraph.plugins, use },
  };
  const listeners = [journalWriter(folder), showProgress()];
  // This node may have another processor or GPU than the one that submitted the job.
  const runtime = settings.isAutomatic ? chooseRuntime('auto', device ?? 'cpu') : settings.runtime;
  const compute = computeOptions({ runtime, device });

  const { steps } = await runPipeline(pipeline, {
    ...compute,
    settings: { ...settings, runtime, roundsAlike: compute.settings.roundsAlike },
    ...{ mode: 'run', store, remote, forced, scope: subgraph.scope, concurrency: 1 },
    ...{ id: run.id, name: run.name, keepGoing: run.keepGoing, train: run.train, signal: stopping.signal },
    listener(event) {
      for (const listener of listeners) listener(event);
    },
  });

  const hasSaved = ({ key, seconds }: Step): boolean => seconds > 0 && !!key && !!readSave(store, key);
  const hasProgressed = steps.some((step) => step.status === 'ran' || hasSaved(step));
  // A signal may reach a step, and stop it, a moment before it reaches this process.
  const isInterrupted = steps.some(
    ({ status, seconds }) => status === 'skipped' && (seconds > 0 || stopping.signal.aborted),
  );
  const isOutOfTime = isInterrupted && stopping.signal.reason === WARNING_SIGNAL;
  addEntry(folder, { kind: 'ended', isInterrupted, isOutOfTime, hasProgressed });
  if (steps.some(({ status }) => status === 'failed')) process.exitCode = 1;
  // So training goes on even if no `pipe run` is there to submit it again. Where this is not allowed, one will.
  if (isOutOfTime && hasProgressed) await requeue(process.env.SLURM_JOB_ID ?? '').catch(() => undefined);
}

await work().catch((error) => {
  log('error', failureText(toFailure(error)));
  process.exitCode = 1;
});
