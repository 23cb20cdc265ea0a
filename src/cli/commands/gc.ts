import { Command, InvalidArgumentError } from 'commander';
import { keysOf } from '../../api/run.ts';
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { bytesText, counted } from '../../common/format.ts';
import { findLinks } from '../../common/links.ts';
import type { Pipeline } from '../../engine/node-type.ts';
import { collectGarbage } from '../../engine/store/gc.ts';
import type { Store } from '../../engine/store/store.ts';
import { pipelineName } from '../../runs/records/folders.ts';
import { bytes, checkNoOverrides, type PipelineFlags, seconds, withPipelineFlags } from '../flags.ts';
import { load, storeFor } from '../load.ts';
import { printJson, printLine } from '../output.ts';

interface GcFlags extends PipelineFlags {
  dryRun?: boolean;
  olderThan?: number;
  maxSize?: number;
  dropOld?: string[];
  oldCheckpoints?: boolean;
}

const DROPPABLE: Record<string, string[]> = {
  optimizer: ['optimizer'],
  weights: ['optimizer', 'weights', 'ema', 'state'],
};

function droppable(text: string): string[] {
  if (!Object.hasOwn(DROPPABLE, text))
    throw new InvalidArgumentError('Give optimizer, or weights (which includes it).');
  return DROPPABLE[text];
}

async function keysNeeded(pipeline: Pipeline, store: Store): Promise<string[]> {
  const paths = pipeline.nodes.flatMap(({ options }) => findLinks(options, 'path'));
  return [...(await keysOf(pipeline, store)), ...paths.flatMap(({ link }) => link.download?.sha256 ?? [])];
}

async function gc(files: string[], flags: GcFlags): Promise<void> {
  if (files.length === 0) checkNoOverrides(flags);
  const pipelines: Pipeline[] = [];
  for (const file of files) pipelines.push(await load(file, flags));
  const store = storeFor(flags, pipelines[0]);
  const folders = unique(pipelines.map((pipeline) => storeFor(flags, pipeline).folder));
  if (folders.length > 1)
    throw new UserError(
      `These pipelines have different stores: ${folders.join(', ')}. Collect one at a time.`,
    );
  const hasLimit = flags.olderThan !== undefined || flags.maxSize !== undefined;
  if (flags.oldCheckpoints && files.length === 0 && !hasLimit)
    throw new UserError(
      '--old-checkpoints only lifts their protection. Also name pipelines, or give --older-than or --max-size.',
    );

  const keys: string[][] = [];
  for (const pipeline of pipelines) keys.push(await keysNeeded(pipeline, store));
  const olderThan = flags.olderThan === undefined ? undefined : flags.olderThan * 1000;
  const needed = files.length > 0 ? new Set(keys.flat()) : undefined;
  const collected = await collectGarbage(store, { ...flags, olderThan, needed });
  const { collectRuns } = await import('../../runs/records/gc.ts');
  const spared = pipelines.map(({ file }) => pipelineName(file));
  const kept = collectRuns(store, { olderThan, spared, dryRun: flags.dryRun });
  if (flags.json) return printJson({ ok: true, dryRun: flags.dryRun ?? false, ...collected, ...kept });

  const { records, blobs, downloads, features, freedBytes, remainingBytes } = collected;
  const fetched = downloads > 0 ? `, ${counted(downloads, 'download')}` : '';
  const computed = features > 0 ? `, ${counted(features, 'set of features', 'sets of features')}` : '';
  const removed = `${counted(records, 'result')}${fetched}${computed} and ${counted(blobs, 'blob')} (${bytesText(freedBytes)})`;
  const isOver = remainingBytes > (flags.maxSize ?? remainingBytes);
  const why = isOver ? ' The rest is kept checkpoints, needed by a named pipeline, or in use.' : '';
  printLine(
    `${flags.dryRun ? 'Would remove' : 'Removed'} ${removed}, leaving ${bytesText(remainingBytes)}.${why}`,
  );
  if (kept.runs + kept.copies === 0) return;
  const others = `${counted(kept.runs, "run's record", "runs' records")} and ${counted(kept.copies, 'readable copy', 'readable copies')}`;
  if (flags.dryRun) printLine(`Would also remove ${others}.`);
  else printLine(`Also removed ${others}, leaving ${bytesText(kept.runBytes)} in runs/ and latest/.`);
}

export const gcCommand = withPipelineFlags(new Command('gc'))
  .description('free space in the store; with no flag or pipeline, only what nothing refers to')
  .argument(
    '[FILE...]',
    "remove all that these pipelines don't need; with an age or a size, only spare what they need",
  )
  .option('-n, --dry-run', 'say what would go, and remove nothing')
  .option('--older-than <TIME>', 'remove results not used for this long, such as 30d', seconds)
  .option(
    '--max-size <SIZE>',
    'remove the least recently used results until the store fits, such as 20GB',
    bytes,
  )
  .option(
    '--drop-old <WHAT>',
    "optimizer or weights: drop that from all but each series' last epoch; metrics stay",
    droppable,
  )
  .option('--old-checkpoints', "also let go of checkpoints that no pipeline's latest run kept")
  .action(gc);
