// Where a path really leads. One file has many spellings, so whatever compares paths compares these.

import { existsSync, lstatSync, readlinkSync, realpathSync, type Stats } from 'node:fs';
import { dirname, isAbsolute, join, relative, sep } from 'node:path';
import { remember } from './collections.ts';
import { suppress } from './errors.ts';

/** As in Linux. Past it, the links form a loop. */
const MOST_LINKS = 40;

let known: Map<string, readonly string[]> | undefined;

/** Follows each path's links only once. It is for synchronous work that writes nothing, and asks after the same paths often. */
export function withPathsKnown<Result>(work: () => Result): Result {
  if (known) return work();
  known = new Map();
  try {
    return work();
  } finally {
    known = undefined;
  }
}

/** Of a link itself, and not of what it leads to. */
export function lstatIfPresent(path: string): Stats | undefined {
  const unreachable = ['ENOTDIR', 'ELOOP', 'ENAMETOOLONG', 'EACCES'];
  return suppress(() => lstatSync(path, { throwIfNoEntry: false }), unreachable);
}

/**
 * An absolute path as it reads before each of its links is followed, and last with all of them followed.
 * Unlike `realpath`, it also knows where a file will be that does not exist yet, or that a dangling link points at.
 */
export function spellingsOf(path: string): readonly string[] {
  return known ? remember(known, path, () => followLinks(path)) : followLinks(path);
}

function followLinks(path: string): string[] {
  // Most paths have no link in them, and one call shows that faster than a look at each part.
  if (existsSync(path) && suppress(() => realpathSync.native(path)) === path) return [path];
  const spellings: string[] = [];
  const rest = path.split(sep);
  let resolved: string = sep;
  for (let name = rest.shift(); name !== undefined; name = rest.shift()) {
    const next = join(resolved, name);
    if (name === '' || spellings.length === MOST_LINKS || !lstatIfPresent(next)?.isSymbolicLink()) {
      resolved = next;
      continue;
    }
    spellings.push(join(next, ...rest));
    const target = readlinkSync(next);
    if (isAbsolute(target)) resolved = sep;
    rest.unshift(...target.split(sep));
  }
  return [...spellings, resolved];
}

export function realPath(path: string): string {
  return spellingsOf(path).at(-1) as string;
}

/** True if `path` is `folder`, or lies below it. Both are absolute. */
export function isWithin(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

export function overlap(a: string, b: string): boolean {
  return isWithin(a, b) || isWithin(b, a);
}

/** A path, then the folder that holds it, and so on up to the root. */
export function* upwards(path: string): Generator<string> {
  for (let current = path; ; current = dirname(current)) {
    yield current;
    if (dirname(current) === current) return;
  }
}

/** A path from the working directory, as a pipeline in `folder` would write it. */
export function spelledFrom(folder: string, path: string): string {
  return (isAbsolute(path) ? path : relative(folder, path) || '.').split(sep).join('/');
}
