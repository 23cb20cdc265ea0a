// What `pipe gc` removes from runs/ and latest/. A named run's record is only ever removed by its user.
import { rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { sum } from '../../common/collections.ts';
import { statIfPresent, walk } from '../../common/walk.ts';
import type { Store } from '../../engine/store/store.ts';
import { allRuns, type KeptRun } from './catalogue.ts';
import { fileName, shelfPath } from './folders.ts';
import { removeCopy } from './latest.ts';
import { pointerPath, readPointer, stampOf } from './pointer.ts';

export interface CollectedRuns {
  runs: number;
  /** Files in latest/. */
  copies: number;
  /** What runs/ and latest/ hold now. */
  runBytes: number;
}

interface RunPolicy {
  olderThan?: number;
  /** The names of pipelines whose readable copies stay. */
  spared: readonly string[];
  dryRun?: boolean;
}

export function collectRuns(store: Store, { olderThan, spared, dryRun }: RunPolicy): CollectedRuns {
  const runs = allRuns(store);
  const newest = new Map(runs.toReversed().map((run) => [run.pipeline, run]));
  const isOld = ({ startedAt, seconds, state }: KeptRun): boolean =>
    state !== 'running' &&
    olderThan !== undefined &&
    Date.now() - Date.parse(startedAt) - seconds * 1000 >= olderThan;
  const firstWith = new Map(runs.map((run) => [run.fingerprint, run]));
  const isRepeat = (run: KeptRun): boolean =>
    run.state !== 'running' &&
    Object.keys(run.outcomes).length === 0 &&
    firstWith.get(run.fingerprint) !== run;
  const victims = runs.filter(
    (run) => run.name === undefined && newest.get(run.pipeline) !== run && (isOld(run) || isRepeat(run)),
  );

  let copies = 0;
  for (const { pipeline } of [...newest.values()].filter(
    (run) => isOld(run) && !spared.includes(run.pipeline),
  )) {
    const root = shelfPath(store, 'latest', fileName(pipeline));
    for (const [name, { stamp }] of Object.entries(readPointer(store, pipeline)?.copies ?? {})) {
      if (!stamp || stampOf(join(root, name)) !== stamp) continue;
      if (!dryRun) removeCopy(root, name);
      copies++;
    }
    if (!dryRun) rmSync(pointerPath(store, pipeline), { force: true });
  }
  for (const { folder } of dryRun ? [] : victims) {
    rmSync(folder, { recursive: true, force: true });
    removeCopy(dirname(folder), basename(folder));
  }

  const shelves = [shelfPath(store, 'runs'), shelfPath(store, 'latest')].filter(statIfPresent);
  const files = shelves.flatMap((shelf) => [...walk(shelf)]).filter(({ stats }) => stats.isFile());
  const sizes = new Map(files.map(({ stats }) => [stats.ino, stats.size]));
  return { runs: victims.length, copies, runBytes: sum(sizes.values()) };
}
