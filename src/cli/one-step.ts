// For the commands that want one node's result: runs whatever is stale on the way to it.

import { type ComputeFlags, computeOptions, remoteOptions } from '../api/compute.ts';
import { runRecorded } from '../api/recorded.ts';
import { runReport } from '../api/report.ts';
import { UserError } from '../common/errors.ts';
import { listed } from '../common/format.ts';
import { parseReference } from '../common/links.ts';
import type { Plugins } from '../engine/node-type.ts';
import { type LoadOptions, nodesNamed } from '../pipeline/load.ts';
import type { StepReport } from '../plugins/run-report.ts';
import { EXIT, openPipeline, type PipelineFlags } from './arguments.ts';
import { stopSignal } from './stopping.ts';
import { showProgress } from './terminal/progress.ts';

/** `wanted` is a node, or one of its epochs. Nothing if the run failed, which it has then said. */
export async function runForOne(
  file: string,
  wanted: string,
  flags: PipelineFlags & ComputeFlags,
  options: LoadOptions = {},
): Promise<{ report: StepReport; plugins?: Plugins } | undefined> {
  const compute = { ...computeOptions(flags), remote: remoteOptions(flags) };
  const target = wanted.replace(/@(\d+|last)$/, '');
  const { pipeline, store } = await openPipeline(file, flags, [target], options);
  const [node, ...others] = nodesNamed(target, pipeline.copies);
  if (others.length > 0)
    throw new UserError(
      `${target} has several copies. Name one: ${listed([node, ...others].map(({ id }) => id))}.`,
    );

  const listener = showProgress();
  const run = await runRecorded(pipeline, {
    isIncidental: true,
    device: flags.device,
    store,
    ...compute,
    signal: stopSignal(),
    listener,
  });
  // What follows has nothing to save, so a signal may end it at once.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.removeAllListeners(signal);
  if (run.interrupted || run.steps.some(({ status }) => status === 'failed')) {
    process.exitCode = run.interrupted ? EXIT.interrupted : EXIT.failed;
    return undefined;
  }
  const { epoch = 'last' } = parseReference(wanted) ?? {};
  const step = run.steps.findLast((each) => each.node === node && (epoch === 'last' || each.epoch === epoch));
  if (!step) throw new UserError(`${node.id} has no epoch ${epoch}.`);
  const { weights, definition } = step.record?.outputs ?? {};
  if (compute.remote && node.type.offers === 'model') {
    const { pullOutputs } = await import('../api/transfer.ts');
    await pullOutputs({ store, remote: compute.remote, listener }, [weights, definition]);
  }
  const { steps } = await runReport({ ...run, steps: [step] }, store, {
    ok: true,
    runtime: compute.settings.runtime,
  });
  return { report: steps[0], plugins: pipeline.plugins };
}
