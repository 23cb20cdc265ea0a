import { Command, Option } from 'commander';
import type { RerunChanges } from '../../api/rerun.ts';
import { type RunFlags, runWith } from '../../api/run.ts';
import type { Pipeline } from '../../engine/node-type.ts';
import type { Store } from '../../engine/store/store.ts';
import { runCalled } from '../../runs/records/catalogue.ts';
import {
  collect,
  type PipelineFlags,
  seconds,
  withExecutorFlag,
  withRunFlags,
  withStepFlags,
} from '../flags.ts';
import { openPipeline, storeFor } from '../load.ts';
import { printJson } from '../output.ts';
import { stopSignal } from '../stopping.ts';
import { isShown } from '../terminal/log.ts';
import { type ProfileEvent, profileText } from '../terminal/profile.ts';
import { showProgress } from '../terminal/progress.ts';
import { exitStatusOf, runAsTable } from '../terminal/summary.ts';
import { painterFor } from '../terminal/text.ts';

type Flags = PipelineFlags & RunFlags;

async function runAndShow(pipeline: Pipeline, store: Store, flags: Flags): Promise<void> {
  const progress = showProgress();
  const profiles: ProfileEvent[] = [];
  const result = await runWith('run', pipeline, store, {
    ...flags,
    isDebug: isShown('debug'),
    signal: stopSignal(flags.maxTime),
    listener: (event) => (event.kind === 'profile' ? profiles.push(event) : progress(event)),
  });

  if (flags.profile) process.stderr.write(profileText(profiles, painterFor(process.stderr)));
  process.exitCode = exitStatusOf(result);
  if (flags.json) return printJson(await result.report());
  const gap = isShown('info') && result.steps.some((step) => step.status !== 'cached') ? '\n' : '';
  const { stdout } = process;
  stdout.write(gap + runAsTable(result, performance.now() / 1000, painterFor(stdout), stdout.columns));
}

async function run(file: string, targets: string[], flags: Flags): Promise<void> {
  const { pipeline, store } = await openPipeline(file, flags, targets);
  return runAndShow(pipeline, store, flags);
}

async function rerun(
  name: string,
  targets: string[],
  flags: Flags & RerunChanges,
  command: Command,
): Promise<void> {
  const { computeFlagsOf, loadRecorded } = await import('../../api/rerun.ts');
  const store = storeFor(flags);
  const past = runCalled(name, store);
  const runtime = command.getOptionValueSource('runtime') === 'default' ? undefined : flags.runtime;
  const compute = computeFlagsOf(past, { ...flags, runtime });
  return runAndShow(loadRecorded(store, past, { ...flags, targets }), store, { ...flags, ...compute });
}

function withControlFlags(command: Command): Command {
  return command
    .option('--name <TEXT>', 'what this run is kept under, and called in `pipe diff` and the like')
    .option('--force <NODE>', 'run this node even if it is cached; repeatable', collect)
    .option('--keep-going', 'after a failure, still run the steps that do not need the failed one')
    .option('--no-train', 'train no epoch: run the rest, and say which epochs are missing')
    .option('--max-time <TIME>', 'save and stop after this long, such as 90s or 2h', seconds)
    .option('--save-every <TIME>', 'how often a long epoch saves (default: 5m)', seconds)
    .option('--profile', 'show where the time goes, by phase and by operator')
    .option('--mlflow <URL>', 'log to this MLflow tracking server (default: $MLFLOW_TRACKING_URI)')
    .option('--wandb <PROJECT>', 'log to this project of Weights & Biases, as PROJECT or ENTITY/PROJECT')
    .addOption(new Option('-q, --quiet', 'show only failures, warnings and the results').conflicts('verbose'))
    .option('-v, --verbose', 'also show each cached step, every key, and progress each second');
}

export const runCommand = withControlFlags(withRunFlags(new Command('run')))
  .description('run the steps that are stale')
  .action(run);

export const rerunCommand = withControlFlags(withExecutorFlag(withStepFlags(new Command('rerun'))))
  .description('run a past run again from its record, whatever has become of its YAML')
  .argument('<RUN>', 'by its name or id')
  .argument('[NODE...]', 'only these, and what they need (default: those that the run was given)')
  .option('--current-files', 'take the input files and the plugins as they are now')
  .action(rerun);
