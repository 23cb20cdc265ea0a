// What a plugin has read by itself, and what it found there. This is a part of its version.
import { createHash } from 'node:crypto';
import { closeSync, openSync, readdirSync, readSync, type Stats } from 'node:fs';
import { join, sep } from 'node:path';
import { remember } from '../../common/collections.ts';
import { digestOf, hashOf } from '../../common/identity.ts';
import { isWithin } from '../../common/paths.ts';
import { statIfPresent, walk } from '../../common/walk.ts';
import { defaultStoreFolder } from '../../engine/store/store.ts';

/**
 * `content`: a file, or a folder with all that is in it. `package`: the same, without its dependencies, and its hidden and large files.
 * `names`: what a folder holds. `tree`: the same at any depth. `entry`: whether a path exists, and its size.
 */
export type PathKind = 'content' | 'package' | 'names' | 'tree' | 'entry';

export interface Source {
  kind: PathKind | 'variable';
  /** An absolute path, or the name of a variable. */
  name: string;
}

export interface Read extends Source {
  /** A digest, and never a value. Nothing for a variable that is not set. */
  found?: string;
}

/** A linked package may hold data that no plugin reads, and it is hashed for every run. */
const LARGEST_IN_PACKAGE = 4 << 20;
const ABSENT = 'absent';
const CHUNK_BYTES = 1 << 20;
/** Within a tick of the file system's clock, a file can be written again with no change to its times. */
const SETTLED_MS = 2000;

/** Taken before any plugin is watched, so that looking at a variable here is not itself a read. */
const variables = process.env;
const digests = new Map<string, string>();

function digestInChunks(path: string, size: number): string {
  const [hash, chunk] = [createHash('sha256'), Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size + 1))];
  const file = openSync(path, 'r');
  try {
    for (let count = readSync(file, chunk); count > 0; count = readSync(file, chunk))
      hash.update(chunk.subarray(0, count));
  } finally {
    closeSync(file);
  }
  return hash.digest('hex');
}

function fileDigest(path: string, { size, ino, mtimeMs, ctimeMs }: Stats): string {
  const read = (): string => digestInChunks(path, size);
  if (Date.now() - ctimeMs < SETTLED_MS) return read();
  return remember(digests, `${path} ${size} ${ino} ${mtimeMs} ${ctimeMs}`, read);
}

function isHiddenOrInstalled(name: string): boolean {
  return name === 'node_modules' || name.startsWith('.');
}

function folderState(kind: PathKind, folder: string): unknown {
  // The store changes with every run, and no plugin means it.
  const store = defaultStoreFolder(folder);
  const isStore = (path: string): boolean => path === store && !!statIfPresent(join(store, 'records'));
  const names = readdirSync(folder);
  if (kind === 'names') return names.filter((name) => join(folder, name) !== store).sort();
  const isSkipped = (name: string): boolean =>
    kind === 'package'
      ? isStore(join(folder, name)) || isHiddenOrInstalled(name)
      : join(folder, name) === store;
  const skip = names.filter(isSkipped).map((name) => join(folder, name));
  const entries = [...walk(folder, { skip })].filter(
    ({ stats }) => kind !== 'package' || stats.size <= LARGEST_IN_PACKAGE,
  );
  return entries.map(({ name, stats }) =>
    kind === 'tree' || !stats.isFile() ? name : [name, fileDigest(join(folder, name), stats)],
  );
}

function stateOf({ kind, name }: Source): string | undefined {
  if (kind === 'variable') {
    const value = variables[name];
    return value === undefined ? undefined : digestOf(`${name}=${value}`);
  }
  const stats = statIfPresent(name);
  if (!stats) return ABSENT;
  if (stats.isDirectory()) return kind === 'entry' ? 'folder' : hashOf(folderState(kind, name));
  return kind === 'content' && stats.isFile() ? fileDigest(name, stats) : `${stats.size} bytes`;
}

export function readNow({ kind, name }: Source): Read {
  return { kind, name, found: stateOf({ kind, name }) };
}

export function hasChanged(read: Read): boolean {
  return stateOf(read) !== read.found;
}

/** True if whatever changes `wanted` also changes `known`. */
export function covers(known: Source, wanted: Source): boolean {
  if (known.kind === 'variable' || wanted.kind === 'variable')
    return known.kind === wanted.kind && known.name === wanted.name;
  if (known.kind === 'content') return isWithin(known.name, wanted.name);
  if (known.kind !== 'package') return known.kind === wanted.kind && known.name === wanted.name;
  if (!isWithin(known.name, wanted.name)) return false;
  const [top] = wanted.name.slice(known.name.length + 1).split(sep);
  return !isHiddenOrInstalled(top) && (statIfPresent(wanted.name)?.size ?? 0) <= LARGEST_IN_PACKAGE;
}

/** No path is in it, so that a project can move. The order of the reads tells them apart. */
export function versionWith(codeVersion: string, reads: readonly Read[]): string {
  const found = reads.flatMap((read) => read.found ?? []);
  return found.length === 0 ? codeVersion : hashOf([codeVersion, found]).slice(0, 16);
}
