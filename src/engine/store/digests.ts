// The digests of a project's files, remembered so that unchanged data is read once.
// A file counts as unchanged while its size, inode, mtime and ctime do. No program can set a ctime back.

import { createHash } from 'node:crypto';
import { readFileSync, type Stats } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { filterEntries } from '../../common/collections.ts';
import { type Digest, digestOf, hashOf } from '../../common/identity.ts';
import { isWithin } from '../../common/paths.ts';
import { type Entry, statIfPresent, type WalkOptions, walk } from '../../common/walk.ts';
import { digestFile } from './blobs.ts';
import { type Output, readCheckedJson, writeCheckedJson } from './records.ts';
import { pathIn, type Store } from './store.ts';

/** A folder's files by name. As JSON it is a blob, whose digest stands for the folder. */
export type Listing = [name: string, digest: Digest, executable?: true][];

/** What is at a path now. */
export interface Snapshot {
  output: Output;
  /** Changes whenever anything there is touched, even if its content is put back. */
  stamp: string;
  /** For a file, one entry with an empty name. */
  listing(): Promise<Listing>;
}

export interface Digests {
  /** Nothing if the path leads nowhere. */
  snapshot(path: string, options?: WalkOptions): Promise<Snapshot | undefined>;
  save(): Promise<void>;
}

type Table = Record<string, [stamp: string, digest: Digest, size?: number]>;

const SMALL_FILE = 1 << 20;
const STAMP_BATCH = 256;
const EMPTY = digestOf('');

function stampOf({ size, ino, mtimeMs, ctimeMs, mode }: Stats): string {
  return `${size} ${ino} ${mode} ${mtimeMs} ${ctimeMs}`;
}

/** In batches, and with the numbers as bytes: keeping 100,000 entries, or writing their times out, costs more than listing them. */
function stampOfAll(entries: Iterable<Entry>): string {
  const hash = createHash('sha256');
  const numbers = new Float64Array(STAMP_BATCH * 5);
  let [names, count] = ['', 0];
  function flush(): void {
    hash.update(names).update(numbers.subarray(0, count));
    [names, count] = ['', 0];
  }
  for (const { name, stats } of entries) {
    names += `${name}\0`;
    if (name.endsWith('/')) continue;
    numbers[count++] = stats.size;
    numbers[count++] = stats.ino;
    numbers[count++] = stats.mode;
    numbers[count++] = stats.mtimeMs;
    numbers[count++] = stats.ctimeMs;
    if (count === numbers.length) flush();
  }
  flush();
  return hash.digest('hex');
}

/** What is at a path, without reading any of it. */
export function stampAt(path: string, options?: WalkOptions): string | undefined {
  const stats = statIfPresent(path);
  if (!stats) return undefined;
  return stats.isDirectory() ? stampOfAll(walk(path, options)) : stampOf(stats);
}

/** A file written within the file system's clock tick could be written again with no change to its times. */
function tickOf({ ctimeMs }: Stats): number {
  return ctimeMs % 1000 === 0 ? 2000 : 20;
}

export function settledAt(stats: Stats): number {
  return stats.ctimeMs + tickOf(stats);
}

function msUntilSettled(stats: Stats): number {
  return Math.min(tickOf(stats), settledAt(stats) - Date.now());
}

export function isExecutable(stats: Stats): boolean {
  return stats.isFile() && (stats.mode & 0o100) !== 0;
}

export function entryOf(name: string, digest: Digest, executable?: boolean): Listing[number] {
  return executable ? [name, digest, true] : [name, digest];
}

export function openDigests(store: Store): Digests {
  const indexPath = pathIn(store, 'digests', 'index.json');
  const unsaved = new Map<string, Table>();
  const readers = new PQueue({ concurrency: 4 });
  let index: Table | undefined;

  const tableAt = (path: string): Table => unsaved.get(path) ?? readCheckedJson<Table>(path) ?? {};

  /** `settled` says whether the digest may be remembered under the file's present stamp. */
  async function read(path: string, stats: Stats): Promise<{ digest: Digest; settled: boolean }> {
    const wait = msUntilSettled(stats);
    if (stats.size < SMALL_FILE) return { digest: digestOf(readFileSync(path)), settled: wait <= 0 };
    if (wait > 0) await sleep(wait);
    return { digest: (await readers.add(() => digestFile(path))).digest, settled: true };
  }

  async function snapshotFile(path: string, stats: Stats, known: Table): Promise<Snapshot> {
    const stamp = stampOf(stats);
    let digest = known[path]?.[0] === stamp ? known[path][1] : undefined;
    if (digest === undefined) {
      const fresh = await read(path, stats);
      digest = fresh.digest;
      if (fresh.settled) unsaved.set(indexPath, Object.assign(known, { [path]: [stamp, digest] }));
    }
    const output = { digest, size: stats.size, executable: isExecutable(stats) || undefined };
    return { output, stamp, listing: async () => [entryOf('', output.digest, output.executable)] };
  }

  async function list(
    root: string,
    entries: readonly Entry[],
    tablePath: string,
  ): Promise<[Listing, boolean]> {
    const [before, after]: Table[] = [tableAt(tablePath), {}];
    const listing: Listing = [];
    let [allSettled, changed] = [true, false];
    for (const { name, stats } of entries) {
      const [stamp, slot] = [stampOf(stats), `/${name}`];
      let known = { digest: stats.isFile() ? before[slot]?.[1] : EMPTY, settled: true };
      if (stats.isFile() && before[slot]?.[0] !== stamp)
        [known, changed] = [await read(join(root, name), stats), true];
      if (known.settled) after[slot] = [stamp, known.digest];
      allSettled &&= known.settled;
      listing.push(entryOf(name, known.digest, isExecutable(stats)));
    }
    if (changed) unsaved.set(tablePath, after);
    return [listing, allSettled];
  }

  /** While no file of a folder is touched, not even the table of their digests is read. */
  async function snapshotFolder(root: string, options: WalkOptions, known: Table): Promise<Snapshot> {
    const view = hashOf([root, { ...options, skip: options.skip?.filter((path) => isWithin(root, path)) }]);
    const tablePath = pathIn(store, 'digests', `${view}.json`);
    const slot = `${root}\0${view}`;
    if (known[slot] && known[slot][0] === stampOfAll(walk(root, options))) {
      const [stamp, digest, size = 0] = known[slot];
      const listing = async (): Promise<Listing> =>
        (await list(root, [...walk(root, options)], tablePath))[0];
      return { output: { digest, size, folder: true }, stamp, listing };
    }
    const entries = [...walk(root, options)];
    const stamp = stampOfAll(entries);
    const [listing, settled] = await list(root, entries, tablePath);
    const text = JSON.stringify(listing);
    const output = { digest: digestOf(text), size: Buffer.byteLength(text), folder: true };
    if (settled)
      unsaved.set(indexPath, Object.assign(known, { [slot]: [stamp, output.digest, output.size] }));
    return { output, stamp, listing: async () => listing };
  }

  return {
    async snapshot(path, options = {}) {
      const stats = statIfPresent(path);
      if (!stats) return undefined;
      index ??= tableAt(indexPath);
      return stats.isDirectory() ? snapshotFolder(path, options, index) : snapshotFile(path, stats, index);
    },
    async save() {
      for (const [path, table] of unsaved) {
        const current =
          path === indexPath
            ? filterEntries(table, (_, slot) => !!statIfPresent(slot.split('\0')[0]))
            : table;
        await writeCheckedJson(store, path, current);
      }
      unsaved.clear();
    },
  };
}
