import type { Command } from 'commander';
import { type ComputeFlags, computeOptions, forcedNodes, placementOptions } from '../../api/compute.ts';
import { runReport } from '../../api/report.ts';
import { runPipeline } from '../../engine/run.ts';
import {
  collect,
  EXIT,
  openPipeline,
  type PipelineFlags,
  printJson,
  withComputeFlags,
  withPipelineFlags,
  withPlacementFlags,
} from '../arguments.ts';
import { warn } from '../terminal/log.ts';
import { statusAsTable } from '../terminal/summary.ts';
import { painterFor } from '../terminal/text.ts';

async function status(
  file: string,
  targets: string[],
  flags: PipelineFlags & ComputeFlags & { force?: string[] },
): Promise<void> {
  const compute = { ...computeOptions(flags), ...placementOptions(flags) };
  const { pipeline, store } = await openPipeline(file, flags, targets);
  const result = await runPipeline(pipeline, {
    mode: 'status',
    store,
    ...compute,
    forced: forcedNodes(pipeline, flags.force),
    keepGoing: true,
    listener: (event) => event.kind === 'notice' && warn(event.message),
  });
  const ok = result.steps.every((step) => step.status !== 'failed');
  process.exitCode = ok ? EXIT.done : EXIT.failed;
  if (flags.json) printJson(await runReport(result, store, { ok, runtime: compute.settings.runtime }));
  else process.stdout.write(statusAsTable(result, painterFor(process.stdout)));
}

export function addStatus(program: Command): void {
  const command = program
    .command('status')
    .description('say what would run, and why; runs nothing')
    .argument('<FILE>', 'the pipeline; also looked for in pipelines/')
    .argument('[NODE...]', 'look only at these, and what they need');
  withPlacementFlags(withComputeFlags(withPipelineFlags(command)))
    .option('--force <NODE>', 'count this node as stale; repeatable', collect)
    .action(status);
}
