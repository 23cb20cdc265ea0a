// Decides what `pipe gc` removes, and removes it. Whatever goes can be computed again.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { sum } from '../../common/collections.ts';
import type { Digest } from '../../common/identity.ts';
import { statIfPresent } from '../../common/walk.ts';
import { allBlobs, blobPath, removeBlob } from './blobs.ts';
import { allDownloads, downloadFolder, downloadSize } from './downloads.ts';
import { allHistories } from './history.ts';
import { GC_LOCK, inUse, openLocks, withLock } from './locks.ts';
import { allKeys, allSaves, listingDigest, readRecord, readSave, recordPath, savePath } from './records.ts';
import { namesIn, type Store } from './store.ts';
import { blobsOf } from './trees.ts';

export interface Policy {
  /** The keys, and the downloads' checksums, that the named pipelines need. Alone, it removes all others; with an age or a size, it only protects. */
  needed?: ReadonlySet<string>;
  /** Removes results not used for this many milliseconds. */
  olderThan?: number;
  /** Removes the least recently used results until the blobs and downloads fit in this many bytes. */
  maxSize?: number;
  /** Outputs to drop from epochs that a later one has continued. */
  dropOld?: readonly string[];
  /** Also lets go of checkpoints that no pipeline's latest run kept. */
  oldCheckpoints?: boolean;
  dryRun?: boolean;
}

export interface Collected {
  records: number;
  blobs: number;
  downloads: number;
  freedBytes: number;
  remainingBytes: number;
}

/** A record, a mid-epoch save or a download. */
interface CacheEntry {
  key: string;
  path: string;
  usedAt: number;
  blobs: Digest[];
  spared: boolean;
  /** Only a download has bytes of its own. */
  bytes?: number;
}

function readEntries(store: Store, policy: Policy, pinned: ReadonlySet<string>): CacheEntry[] {
  const latest = new Set(allHistories(store).flatMap((history) => Object.values(history.latest)));
  const records = new Map(allKeys(store).map((key) => [key, readRecord(store, key)]));
  const continued = new Set([...records.values()].map((record) => record?.continues));
  const entry = (key: string, path: string, blobs: Digest[], spared = false): CacheEntry => ({
    key,
    path,
    usedAt: statIfPresent(path)?.mtimeMs ?? 0,
    blobs,
    spared: spared || pinned.has(key) || (policy.needed?.has(key) ?? false),
  });

  const finished = [...records].map(([key, record]) => {
    const isOldEpoch = continued.has(key) && !latest.has(key);
    const blobs = Object.entries(record?.outputs ?? {})
      .filter(([name]) => !isOldEpoch || !policy.dropOld?.includes(name))
      .flatMap(([, output]) => blobsOf(store, output));
    const isKept = record?.kept === true && (!policy.oldCheckpoints || latest.has(key));
    // The listings of input folders let a later run name the file that changed.
    const listings = Object.values(record?.ingredients.files ?? {}).flatMap(
      (file) => listingDigest(file) ?? [],
    );
    return entry(key, recordPath(store, key), [...blobs, ...listings], isKept);
  });
  const unfinished = allSaves(store).map((key) => {
    const blobs = Object.values(readSave(store, key) ?? {}).flatMap((output) => blobsOf(store, output));
    return entry(key, savePath(store, key), blobs);
  });
  const downloads = allDownloads(store).map((sha256) => ({
    ...entry(sha256, downloadFolder(store, sha256), []),
    bytes: downloadSize(store, sha256),
  }));
  return [...finished, ...unfinished, ...downloads];
}

function ownBytes(entries: Iterable<CacheEntry>): number {
  return sum([...entries].map(({ bytes = 0 }) => bytes));
}

function chooseEvicted(
  entries: readonly CacheEntry[],
  sizes: ReadonlyMap<Digest, number>,
  policy: Policy,
): Set<CacheEntry> {
  const { needed, olderThan, maxSize } = policy;
  const candidates = entries.filter(({ spared }) => !spared).sort((a, b) => a.usedAt - b.usedAt);
  if (needed && olderThan === undefined && maxSize === undefined) return new Set(candidates);

  const references = new Map<Digest, number>();
  for (const digest of entries.flatMap(({ blobs }) => blobs))
    references.set(digest, (references.get(digest) ?? 0) + 1);
  let size = ownBytes(entries) + sum([...references.keys()].map((digest) => sizes.get(digest) ?? 0));
  const evicted = new Set<CacheEntry>();
  for (const entry of candidates) {
    const isOld = olderThan !== undefined && Date.now() - entry.usedAt >= olderThan;
    if (!isOld && (maxSize === undefined || size <= maxSize)) break;
    evicted.add(entry);
    size -= entry.bytes ?? 0;
    for (const digest of entry.blobs) {
      references.set(digest, (references.get(digest) ?? 0) - 1);
      if (references.get(digest) === 0) size -= sizes.get(digest) ?? 0;
    }
  }
  return evicted;
}

function collect(store: Store, policy: Policy): Collected {
  const { pinned, since } = inUse(store);
  const stats = new Map(allBlobs(store).map((digest) => [digest, statIfPresent(blobPath(store, digest))]));
  const sizes = new Map([...stats].map(([digest, each]) => [digest, each?.size ?? 0]));
  // A running process may have written a file that it has not pinned yet.
  const isRecent = (path: string): boolean => (statIfPresent(path)?.ctimeMs ?? 0) >= since;

  const entries = readEntries(store, policy, pinned);
  for (const entry of entries) entry.spared ||= isRecent(entry.path);
  const evicted = chooseEvicted(entries, sizes, policy);
  const referenced = new Set(entries.flatMap((entry) => (evicted.has(entry) ? [] : entry.blobs)));

  // Records go first, so that an interrupted collection leaves only blobs that the next one finds.
  if (!policy.dryRun) for (const { path } of evicted) rmSync(path, { recursive: true, force: true });
  const freed: number[] = [];
  for (const [digest, size] of sizes) {
    if (referenced.has(digest) || pinned.has(digest) || isRecent(blobPath(store, digest))) continue;
    if (!policy.dryRun) removeBlob(store, digest);
    freed.push(size);
  }
  const downloads = [...evicted].filter(({ bytes }) => bytes !== undefined).length;
  const freedBytes = sum(freed) + ownBytes(evicted);
  return {
    records: evicted.size - downloads,
    blobs: freed.length,
    downloads,
    freedBytes,
    remainingBytes: sum(sizes.values()) + ownBytes(entries) - freedBytes,
  };
}

export async function collectGarbage(store: Store, policy: Policy): Promise<Collected> {
  if (policy.dryRun || namesIn(join(store.folder, 'store')).length === 0) return collect(store, policy);
  const locks = await openLocks(store);
  return withLock(locks, GC_LOCK, async () => collect(store, policy)).finally(locks.close);
}
