// What `pipe gc` removes from runs/ and latest/. A named run's record is only ever removed by its user.
import { readdirSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { sum } from '../../common/collections.ts';
import { statIfPresent, walk } from '../../common/walk.ts';
import type { Store } from '../../engine/store/store.ts';
import { removeCollected } from '../../engine/user-files.ts';
import { allRuns, didWork, type RecordedRun } from './catalogue.ts';
import { fileName, storePath } from './folders.ts';
import { lastResultsPath, readLastResults, stampOf } from './last-results.ts';

/** What pipe writes into a run's folder. Anything else there is the user's, such as notes, and stays. */
const RECORD_FILE =
  /^(\.gitignore|log\.jsonl|run\.json|pipeline\.yaml|source\.(yaml|json)|results\.json|(mlflow|wandb)\.json|tensorboard\/.*events\.out\.tfevents\.[^/]*)(\.\d+\.part)?$/;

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
  const isOld = ({ startedAt, seconds, state }: RecordedRun): boolean =>
    state !== 'running' &&
    olderThan !== undefined &&
    Date.now() - Date.parse(startedAt) - seconds * 1000 >= olderThan;
  const firstWith = new Map(runs.map((run) => [run.fingerprint, run]));
  const isRepeat = (run: RecordedRun): boolean =>
    run.state !== 'running' && !didWork(run) && firstWith.get(run.fingerprint) !== run;
  const victims = runs.filter(
    (run) => run.name === undefined && newest.get(run.pipeline) !== run && (isOld(run) || isRepeat(run)),
  );

  let copies = 0;
  for (const [pipeline, run] of newest) {
    if (!isOld(run) || spared.includes(pipeline)) continue;
    const root = storePath(store, 'latest', fileName(pipeline));
    for (const [name, { stamp }] of Object.entries(readLastResults(store, pipeline)?.copies ?? {})) {
      if (!stamp || stampOf(join(root, name)) !== stamp) continue;
      if (!dryRun) removeCollected(root, [join(root, name)]);
      copies++;
    }
    if (!dryRun) rmSync(lastResultsPath(store, pipeline), { force: true });
  }
  for (const { folder } of dryRun ? [] : victims) {
    const names = readdirSync(folder, { recursive: true, encoding: 'utf8' });
    const paths = names.filter((name) => RECORD_FILE.test(name)).map((name) => join(folder, name));
    removeCollected(dirname(folder), paths);
  }

  const folders = [storePath(store, 'runs'), storePath(store, 'latest')].filter(statIfPresent);
  const files = folders.flatMap((area) => [...walk(area)]).filter(({ stats }) => stats.isFile());
  const sizes = new Map(files.map(({ stats }) => [stats.ino, stats.size]));
  return { runs: victims.length, copies, runBytes: sum(sizes.values()) };
}
