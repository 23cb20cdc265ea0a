import { readdirSync, type Stats, statSync } from 'node:fs';
import { join } from 'node:path';
import picomatch from 'picomatch';
import { errorCode } from './errors.ts';

/** What tools leave among a user's files, and change on their own. */
const LITTER = new Set(['.git', '__pycache__', '.DS_Store']);

export interface Entry {
  /** Below the root, with forward slashes. An empty folder's ends in one. */
  name: string;
  stats: Stats;
}

export interface WalkOptions {
  glob?: string;
  /** Absolute paths to leave out, with all that is in them. */
  skip?: readonly string[];
  /** Leaves nothing out but `skip`. */
  everything?: boolean;
}

export function statIfPresent(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch (error) {
    if (errorCode(error) === 'ENOTDIR' || errorCode(error) === 'ELOOP') return undefined;
    throw error;
  }
}

/** The files below a folder in a fixed order, following symbolic links but not their loops. */
export function* walk(root: string, { glob, skip = [], everything }: WalkOptions = {}): Generator<Entry> {
  const matches = glob === undefined ? undefined : picomatch(glob);
  const deepest =
    glob === undefined || glob.includes('**') ? Number.POSITIVE_INFINITY : glob.split('/').length;

  function* visit(folder: string, prefix: string, ancestors: readonly number[]): Generator<Entry> {
    for (const child of readdirSync(folder).sort()) {
      const [path, name] = [join(folder, child), prefix + child];
      if ((!everything && LITTER.has(child)) || skip.includes(path)) continue;
      const stats = statIfPresent(path);
      if (stats?.isFile() && (matches?.(name) ?? true)) yield { name, stats };
      if (!stats?.isDirectory() || ancestors.includes(stats.ino) || ancestors.length >= deepest) continue;
      if (!matches && readdirSync(path).length === 0) yield { name: `${name}/`, stats };
      yield* visit(path, `${name}/`, [...ancestors, stats.ino]);
    }
  }

  const stats = statIfPresent(root);
  if (stats?.isDirectory()) yield* visit(root, '', [stats.ino]);
}
