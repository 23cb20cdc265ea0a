import { Command } from 'commander';
import { type RunFlags, runWith } from '../../api/run.ts';
import { collect, type PipelineFlags, withRunFlags } from '../flags.ts';
import { openPipeline } from '../load.ts';
import { EXIT, printJson } from '../output.ts';
import { warn } from '../terminal/log.ts';
import { storageText } from '../terminal/storage.ts';
import { statusAsTable } from '../terminal/summary.ts';
import { painterFor } from '../terminal/text.ts';

async function status(file: string, targets: string[], flags: PipelineFlags & RunFlags): Promise<void> {
  const { pipeline, store } = await openPipeline(file, flags, targets);
  const result = await runWith('status', pipeline, store, {
    ...flags,
    listener: (event) => event.kind === 'notice' && warn(event.message),
  });
  process.exitCode = result.ok ? EXIT.done : EXIT.failed;
  if (flags.json) printJson(await result.report());
  else process.stdout.write(statusAsTable(result, painterFor(process.stdout)) + storageText(result.storage));
}

export const statusCommand = withRunFlags(new Command('status'))
  .description('say what would run, and why; runs nothing')
  .option('--force <NODE>', 'count this node as stale; repeatable', collect)
  .action(status);
