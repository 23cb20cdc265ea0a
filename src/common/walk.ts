import { readdirSync, type Stats, statSync } from 'node:fs';
import { sep } from 'node:path';
import picomatch from 'picomatch';
import { errorCode, UserError } from './errors.ts';

/** What tools leave among a user's files, and change on their own. */
const LITTER = new Set(['.git', '__pycache__', '.DS_Store']);
const NO_THROW = { throwIfNoEntry: false };

export interface Entry {
  /** Below the root, with forward slashes. An empty folder's ends in one. */
  name: string;
  stats: Stats;
}

export interface WalkOptions {
  /** A folder that it matches counts with all that is in it, as it does for a program that is handed the match. */
  glob?: string;
  /** Absolute paths to leave out, with all that is in them. */
  skip?: readonly string[];
  /** Leaves nothing out but `skip`. */
  everything?: boolean;
}

export function statIfPresent(path: string): Stats | undefined {
  try {
    return statSync(path, NO_THROW);
  } catch (error) {
    if (errorCode(error) === 'ENOTDIR' || errorCode(error) === 'ELOOP') return undefined;
    throw error;
  }
}

/** True if `path` is `folder`, or lies below it. Both are absolute. */
export function isWithin(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

interface Visit {
  folder: string;
  prefix: string;
  /** The inodes of this folder and those above it. */
  ancestors: readonly number[];
  /** Nothing once all that is inside counts. */
  matches?: (name: string) => boolean;
}

/** The files below a folder in a fixed order, following symbolic links but not their loops. */
export function* walk(root: string, { glob, skip = [], everything }: WalkOptions = {}): Generator<Entry> {
  const deepest =
    glob === undefined || glob.includes('**') ? Number.POSITIVE_INFINITY : glob.split('/').length;

  function* visit({ folder, prefix, ancestors, matches }: Visit): Generator<Entry> {
    const children = readdirSync(folder).filter((child) => everything || !LITTER.has(child));
    if (children.length === 0 && prefix && !matches) yield { name: prefix, stats: statSync(folder) };
    for (const child of children.sort()) {
      const path = folder + sep + child;
      if (skip.includes(path)) continue;
      const stats = statIfPresent(path);
      if (!stats && child.includes('\ufffd'))
        throw new UserError(`The name of ${path} is not UTF-8, so it cannot be read. Rename it.`);
      const name = prefix + child;
      const counts = matches?.(name) ?? true;
      if (stats?.isFile() && counts) yield { name, stats };
      if (!stats?.isDirectory() || ancestors.includes(stats.ino)) continue;
      if (!counts && ancestors.length >= deepest) continue;
      yield* visit({
        folder: path,
        prefix: `${name}/`,
        ancestors: [...ancestors, stats.ino],
        matches: counts ? undefined : matches,
      });
    }
  }

  const stats = statIfPresent(root);
  const matches = glob === undefined ? undefined : picomatch(glob);
  if (stats?.isDirectory()) yield* visit({ folder: root, prefix: '', ancestors: [stats.ino], matches });
}
