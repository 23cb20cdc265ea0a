import { type Command, Option } from 'commander';
import { type ComputeFlags, computeOptions, forcedNodes, placementOptions } from '../../api/compute.ts';
import { runRecorded } from '../../api/recorded.ts';
import { runReport } from '../../api/report.ts';
import type { Listener } from '../../engine/events.ts';
import {
  collect,
  EXIT,
  openPipeline,
  type PipelineFlags,
  printJson,
  seconds,
  withComputeFlags,
  withPipelineFlags,
  withPlacementFlags,
} from '../arguments.ts';
import { stopSignal } from '../stopping.ts';
import { isShown } from '../terminal/log.ts';
import { collectProfile } from '../terminal/profile.ts';
import { showProgress } from '../terminal/progress.ts';
import { exitStatusOf, runAsTable } from '../terminal/summary.ts';
import { painterFor } from '../terminal/text.ts';

interface RunFlags extends PipelineFlags, ComputeFlags {
  name?: string;
  force?: string[];
  keepGoing?: boolean;
  maxTime?: number;
  mlflow?: string;
}

async function run(file: string, targets: string[], flags: RunFlags): Promise<void> {
  const compute = { ...computeOptions(flags), ...placementOptions(flags) };
  const { pipeline, store } = await openPipeline(file, flags, targets);
  const [progress, profile] = [showProgress(), collectProfile()];
  const listener: Listener = (event) => (event.kind === 'profile' ? profile.add(event) : progress(event));
  const signal = stopSignal(flags.maxTime);
  const { name, keepGoing, device, mlflow } = flags;
  const result = await runRecorded(pipeline, {
    device,
    mlflow,
    isDebug: isShown('debug'),
    store,
    ...compute,
    name,
    keepGoing,
    forced: forcedNodes(pipeline, flags.force),
    signal,
    listener,
  });

  if (flags.profile) process.stderr.write(profile.text(painterFor(process.stderr)));
  const status = exitStatusOf(result);
  process.exitCode = status;
  if (flags.json)
    return printJson(
      await runReport(result, store, { ok: status === EXIT.done, runtime: compute.settings.runtime, name }),
    );
  const gap = isShown('info') && result.steps.some((step) => step.status !== 'cached') ? '\n' : '';
  process.stdout.write(
    gap + runAsTable(result, performance.now() / 1000, painterFor(process.stdout), process.stdout.columns),
  );
}

export function addRun(program: Command): void {
  const command = program
    .command('run')
    .description('run the steps that are stale')
    .argument('<FILE>', 'the pipeline; also looked for in pipelines/')
    .argument('[NODE...]', 'run only these, and what they need');
  withPlacementFlags(withComputeFlags(withPipelineFlags(command)))
    .option('--name <TEXT>', 'what this run is kept under, and called in `pipe diff` and the like')
    .option('--force <NODE>', 'run this node even if it is cached; repeatable', collect)
    .option('--keep-going', 'after a failure, still run the steps that do not need the failed one')
    .option('--max-time <TIME>', 'save and stop after this long, such as 90s or 2h', seconds)
    .option('--save-every <TIME>', 'how often a long epoch saves (default: 5m)', seconds)
    .option('--profile', 'show where the time goes, by phase and by operator')
    .option('--mlflow <URL>', 'log to this MLflow tracking server (default: $MLFLOW_TRACKING_URI)')
    .addOption(
      new Option('-q, --quiet', 'show only failures, warnings and the results (--log-level warn)').conflicts(
        'verbose',
      ),
    )
    .option(
      '-v, --verbose',
      'also show each cached step, every key, and progress each second (--log-level verbose)',
    )
    .action(run);
}
