import { Command, Option } from 'commander';
import { type RunFlags, runWith } from '../../api/run.ts';
import { collect, type PipelineFlags, seconds, withRunFlags } from '../flags.ts';
import { openPipeline } from '../load.ts';
import { printJson } from '../output.ts';
import { stopSignal } from '../stopping.ts';
import { isShown } from '../terminal/log.ts';
import { type ProfileEvent, profileText } from '../terminal/profile.ts';
import { showProgress } from '../terminal/progress.ts';
import { exitStatusOf, runAsTable } from '../terminal/summary.ts';
import { painterFor } from '../terminal/text.ts';

type Flags = PipelineFlags & RunFlags;

async function run(file: string, targets: string[], flags: Flags): Promise<void> {
  const { pipeline, store } = await openPipeline(file, flags, targets);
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

export const runCommand = withRunFlags(new Command('run'))
  .description('run the steps that are stale')
  .option('--name <TEXT>', 'what this run is kept under, and called in `pipe diff` and the like')
  .option('--force <NODE>', 'run this node even if it is cached; repeatable', collect)
  .option('--keep-going', 'after a failure, still run the steps that do not need the failed one')
  .option('--no-train', 'train no epoch: run the rest, and say which epochs are missing')
  .option('--max-time <TIME>', 'save and stop after this long, such as 90s or 2h', seconds)
  .option('--save-every <TIME>', 'how often a long epoch saves (default: 5m)', seconds)
  .option('--profile', 'show where the time goes, by phase and by operator')
  .option('--mlflow <URL>', 'log to this MLflow tracking server (default: $MLFLOW_TRACKING_URI)')
  .addOption(new Option('-q, --quiet', 'show only failures, warnings and the results').conflicts('verbose'))
  .option('-v, --verbose', 'also show each cached step, every key, and progress each second')
  .action(run);
