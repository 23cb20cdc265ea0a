// For the commands that want one node's model: runs whatever is stale on the way to it.

import type { ComputeFlags } from '../api/compute.ts';
import { runWith } from '../api/run.ts';
import { UserError } from '../common/errors.ts';
import { listed } from '../common/format.ts';
import { parseReference } from '../common/links.ts';
import type { DataFacts } from '../data/columns.ts';
import type { Conventions } from '../data/loading/conventions.ts';
import { hasEnded, offerOf, type PipelineNode, type Plugins, type Step } from '../engine/node-type.ts';
import { conventionsBehind } from '../nodes/shared/training-files.ts';
import { givesOnlyState } from '../pipeline/edges.ts';
import { type LoadOptions, nodesNamed } from '../pipeline/load.ts';
import type { StepReport } from '../plugins/run-report.ts';
import type { PipelineFlags } from './flags.ts';
import { openPipeline } from './load.ts';
import { EXIT } from './output.ts';
import { stopSignal } from './stopping.ts';
import { showProgress } from './terminal/progress.ts';

function checkGivesModel(node: PipelineNode): void {
  if (offerOf(node) === 'state') throw givesOnlyState(node.name);
  if (offerOf(node) !== 'model' && node.type.type !== 'export')
    throw new UserError(`${node.name} gives no model. Name a node such as a trainEpoch or checkpoint node.`);
}

/** `wanted` is a node, or one of its epochs. Nothing if the run failed: the failure has been printed by then. */
export async function runForOne(
  file: string,
  wanted: string,
  flags: PipelineFlags & ComputeFlags,
  options: LoadOptions = {},
): Promise<{ report: StepReport; plugins?: Plugins; conventions?: Conventions } | undefined> {
  const target = wanted.replace(/@(\d+|last)$/, '');
  const { pipeline, store } = await openPipeline(file, flags, [target], options);
  const [node, ...others] = nodesNamed(target, pipeline.copies);
  if (others.length > 0)
    throw new UserError(
      `${target} has several copies. Name one: ${listed([node, ...others].map(({ id }) => id))}.`,
    );
  checkGivesModel(node);

  const { epoch = 'last' } = parseReference(wanted) ?? {};
  const isWanted = (step: Step): boolean => step.node === node && (epoch === 'last' || step.epoch === epoch);
  const run = await runWith('run', pipeline, store, {
    ...flags,
    isIncidental: true,
    signal: stopSignal(),
    listener: showProgress(),
    wanted(steps) {
      const { weights, definition } = steps.findLast(isWanted)?.record?.outputs ?? {};
      return weights && node.type.offers === 'model' ? [weights, definition] : [];
    },
  });
  // What follows has nothing to save, so a signal may end it at once.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.removeAllListeners(signal);
  if (run.interrupted || run.steps.some(({ status }) => status === 'failed')) {
    process.exitCode = run.interrupted ? EXIT.interrupted : EXIT.failed;
    return undefined;
  }
  const report = (await run.report()).steps[run.steps.findLastIndex(isWanted)];
  if (!report) throw new UserError(`${node.id} has no epoch ${epoch}.`);
  if (hasEnded(report))
    throw new UserError(`${report.id} has no result: ${report.error ?? `${report.reason}.`}`);
  const factsOf = async (data: PipelineNode): Promise<DataFacts | undefined> =>
    run.steps.find((step) => step.node.id === data.id)?.record?.facts as DataFacts | undefined;
  return {
    report,
    plugins: pipeline.plugins,
    conventions: await conventionsBehind(pipeline.graph, node.id, factsOf),
  };
}
