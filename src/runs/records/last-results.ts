// Lists the files that a pipeline's last run with new results wrote. A later run with the same results links to them.
import { copyFileSync, linkSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Digest, digestOf } from '../../common/identity.ts';
import { manifest } from '../../common/package.ts';
import { statIfPresent } from '../../common/walk.ts';
import type { Pipeline } from '../../engine/node-type.ts';
import type { Run } from '../../engine/run.ts';
import { readCheckedJson } from '../../engine/store/records.ts';
import { lacksHardLinks, pathIn, type Store } from '../../engine/store/store.ts';
import { fileName, storePath } from './folders.ts';
import type { RunInfo } from './info.ts';

export interface Copied {
  node: string;
  digest: Digest;
  stamp?: string;
}

export interface LastResults {
  fingerprint: string;
  /** The run's folder, below runs/. */
  run: string;
  /** The files in it that follow from the results alone. */
  shared: string[];
  /** By path below the pipeline's folder in latest/. */
  copies: Record<string, Copied>;
}

export function fingerprintOf({ nodes }: Pipeline, { steps, claims }: Run): string {
  const options = nodes.map((node) => [node.id, node.seed, node.options]);
  const results = steps.map(({ id, key, record }) => [id, key, record?.provenance.finishedAt]);
  return digestOf(JSON.stringify([manifest.version, options, results, claims]));
}

export function lastResultsPath(store: Store, pipeline: string): string {
  return pathIn(store, 'latest', `${fileName(pipeline)}.json`);
}

export function readLastResults(store: Store, pipeline: string): LastResults | undefined {
  return readCheckedJson(lastResultsPath(store, pipeline));
}

/** It changes when the file is edited. */
export function stampOf(path: string): string | undefined {
  const stats = statIfPresent(path);
  return stats && `${stats.size} ${stats.mtimeMs}`;
}

/** Links the earlier run's files into `folder`. False if its results were others, or a file is gone or changed. */
export function reuseResultFiles(store: Store, { pipeline, fingerprint }: RunInfo, folder: string): boolean {
  const last = readLastResults(store, pipeline);
  if (!last || last.fingerprint !== fingerprint) return false;
  const { run, shared, copies } = last;
  const [source, latest] = [storePath(store, 'runs', run), storePath(store, 'latest', fileName(pipeline))];
  const isWhole =
    Object.entries(copies).every(([name, { stamp }]) => stampOf(join(latest, name)) === stamp) &&
    shared.every((name) => statIfPresent(join(source, name)));
  if (!isWhole) return false;
  for (const name of shared) {
    const [from, to] = [join(source, name), join(folder, name)];
    if (dirname(name) !== '.') mkdirSync(dirname(to), { recursive: true });
    try {
      linkSync(from, to);
    } catch (error) {
      if (!lacksHardLinks(error)) throw error;
      copyFileSync(from, to);
    }
  }
  return true;
}
