import { readdirSync, type Stats, statSync } from 'node:fs';
import { join, sep } from 'node:path';
import picomatch from 'picomatch';
import { suppress, UserError } from './errors.ts';
import { realPath } from './paths.ts';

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
  /** Absolute paths to leave out, with all that is in them, under whatever name they are met. */
  skip?: readonly string[];
  /** Leaves nothing out but `skip`. */
  everything?: boolean;
}

export function statIfPresent(path: string): Stats | undefined {
  return suppress(() => statSync(path, NO_THROW), ['ENOTDIR', 'ELOOP']);
}

/** True if the glob matches a name, or a folder that holds it. */
export function matchesGlob(glob: string, name: string): boolean {
  const parts = name.split(sep);
  return name !== '' && parts.some((_, last) => picomatch.isMatch(parts.slice(0, last + 1).join('/'), glob));
}

function depthOf(glob: string | undefined): number {
  return glob === undefined || glob.includes('**') ? Number.POSITIVE_INFINITY : glob.split('/').length;
}

/** What is below a folder, as far down as the glob reaches, in no fixed order. It looks at no file, and so is quick. */
function* entriesBelow(
  root: string,
  glob: string | undefined,
  skip: readonly string[],
): Generator<{ name: string; isLink: boolean; isFolder: boolean }> {
  const seen = new Set(skip.map(realPath));
  const folders = statIfPresent(root)?.isDirectory() ? [{ prefix: '', real: realPath(root), depth: 1 }] : [];
  for (const { prefix, real, depth } of folders) {
    const isReached = depth <= depthOf(glob) || matchesGlob(glob as string, prefix.slice(0, -1));
    if (seen.has(real) || !isReached) continue;
    seen.add(real);
    for (const entry of readdirSync(real, { withFileTypes: true })) {
      if (LITTER.has(entry.name)) continue;
      const [name, path] = [prefix + entry.name, real + sep + entry.name];
      const isFolder = !entry.isFile() && !!statIfPresent(path)?.isDirectory();
      yield { name, isLink: entry.isSymbolicLink(), isFolder };
      if (isFolder)
        folders.push({
          prefix: `${name}/`,
          real: entry.isDirectory() ? join(path) : realPath(path),
          depth: depth + 1,
        });
    }
  }
}

/** The names of the symbolic links below a folder, as far down as the glob reaches. */
export function linksIn(root: string, glob: string | undefined, skip: string): string[] {
  const links: string[] = [];
  for (const { name, isLink } of entriesBelow(root, glob, [skip])) if (isLink) links.push(name);
  return links;
}

/** The names of the files below a folder, in no fixed order. Of folders that are links to one another, it enters one. */
export function* namesBelow(root: string, glob?: string): Generator<string> {
  for (const { name, isFolder } of entriesBelow(root, glob, [])) if (!isFolder) yield name;
}

/** The files below a folder in a fixed order, following symbolic links but not their loops. */
export function* walk(root: string, { glob, skip = [], everything }: WalkOptions = {}): Generator<Entry> {
  const deepest = depthOf(glob);
  const matches = glob === undefined ? () => true : picomatch(glob);
  // By inode first, since following the links of every path would take as long as the walk.
  const skipped = skip.flatMap((path) => statIfPresent(path)?.ino ?? []);
  const isSkipped = (path: string, stats?: Stats): boolean =>
    !!stats && skipped.includes(stats.ino) && skip.map(realPath).includes(realPath(path));

  /** `ancestors` has the inodes of this folder and those above it. Once it is matched, all that is inside counts. */
  function* visit(folder: string, prefix: string, ancestors: number[], isMatched: boolean): Generator<Entry> {
    const children = readdirSync(folder).filter((child) => everything || !LITTER.has(child));
    if (children.length === 0 && prefix && isMatched) yield { name: prefix, stats: statSync(folder) };
    for (const child of children.sort()) {
      const path = folder + sep + child;
      const stats = statIfPresent(path);
      if (isSkipped(path, stats)) continue;
      if (!stats && child.includes('\ufffd'))
        throw new UserError(`The name of ${path} is not UTF-8, so it cannot be read. Rename it.`);
      const name = prefix + child;
      const counts = isMatched || matches(name);
      if (stats?.isFile() && counts) yield { name, stats };
      if (!stats?.isDirectory() || ancestors.includes(stats.ino)) continue;
      if (!counts && ancestors.length >= deepest) continue;
      yield* visit(path, `${name}/`, [...ancestors, stats.ino], counts);
    }
  }

  const stats = statIfPresent(root);
  if (stats?.isDirectory()) yield* visit(root, '', [stats.ino], glob === undefined);
}
