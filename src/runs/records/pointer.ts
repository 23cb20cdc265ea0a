// What a pipeline's last run with new results wrote. A run that ends the same way reuses it, and rewrites nothing.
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

export interface Copied {
  node: string;
  digest: Digest;
  stamp?: string;
}

export interface Pointer {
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

export function pointerPath(store: Store, pipeline: string): string {
  return pathIn(store, 'latest', `${fileName(pipeline)}.json`);
}

export function readPointer(store: Store, pipeline: string): Pointer | undefined {
  return readCheckedJson(pointerPath(store, pipeline));
}

export function stampOf(path: string): string | undefined {
  const stats = statIfPresent(path);
  return stats && `${stats.size} ${stats.mtimeMs}`;
}

/** Gives `folder` the earlier run's files. False, with nothing done, if one of them or a readable copy is amiss. */
export function reuse(
  store: Store,
  pipeline: string,
  { run, shared, copies }: Pointer,
  folder: string,
): boolean {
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
