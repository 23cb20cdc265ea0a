import type { Command } from 'commander';
import { UserError } from '../common/errors.ts';
import type { Pipeline } from '../engine/node-type.ts';
import { runPipeline } from '../engine/run.ts';
import { nodesNamed } from '../pipeline/load.ts';
import {
  type ComputeFlags,
  collect,
  computeOptions,
  EXIT,
  openPipeline,
  type PipelineFlags,
  printJson,
  seconds,
  withComputeFlags,
  withPipelineFlags,
} from './arguments.ts';
import { showProgress } from './progress.ts';
import { stopSignal } from './stopping.ts';
import { exitStatusOf, runAsJson, runAsTable } from './summary.ts';
import { painterFor } from './text.ts';

interface RunFlags extends PipelineFlags, ComputeFlags {
  name?: string;
  force?: string[];
  keepGoing?: boolean;
  maxTime?: number;
}

export function forcedNodes(pipeline: Pipeline, names: readonly string[] = []): string[] {
  return names.flatMap((name) => {
    const included = nodesNamed(name, pipeline.copies).filter((node) => pipeline.nodes.includes(node));
    if (included.length === 0)
      throw new UserError(
        `--force ${name} would do nothing, since the targets do not need it. Add it to them.`,
      );
    return included.map(({ id }) => id);
  });
}

async function run(file: string, targets: string[], flags: RunFlags): Promise<void> {
  const compute = computeOptions(flags);
  const { pipeline, store } = await openPipeline(file, flags, targets);
  const listener = showProgress(process.stderr);
  const signal = stopSignal((message) => listener({ kind: 'notice', message }), flags.maxTime);
  const { name, keepGoing } = flags;
  const result = await runPipeline(pipeline, {
    mode: 'run',
    store,
    ...compute,
    name,
    keepGoing,
    forced: forcedNodes(pipeline, flags.force),
    signal,
    listener,
  });

  const status = exitStatusOf(result);
  process.exitCode = status;
  if (flags.json)
    return printJson(
      await runAsJson(result, store, { ok: status === EXIT.done, runtime: compute.settings.runtime, name }),
    );
  const gap = result.steps.some((step) => step.status !== 'cached') ? '\n' : '';
  process.stdout.write(gap + runAsTable(result, performance.now() / 1000, painterFor(process.stdout)));
}

export function addRun(program: Command): void {
  const command = program
    .command('run')
    .description('run the steps that are stale')
    .argument('<FILE>', 'the pipeline; also looked for in pipelines/')
    .argument('[NODE...]', 'run only these, and what they need');
  withComputeFlags(withPipelineFlags(command))
    .option('--name <TEXT>', 'a label for this run, recorded with its results')
    .option('--force <NODE>', 'run this node even if it is cached; repeatable', collect)
    .option('--keep-going', 'after a failure, still run the steps that do not need the failed one')
    .option('--max-time <TIME>', 'save and stop after this long, such as 90s or 2h', seconds)
    .option('--save-every <TIME>', 'how often a long epoch saves (default: 5m)', seconds)
    .action(run);
}
