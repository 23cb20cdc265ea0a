// Decides what `pipe gc` removes, and removes it. Whatever goes can be computed again.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Digest } from '../../common/identity.ts';
import { statIfPresent } from '../../common/walk.ts';
import { blobPath, removeBlob } from './blobs.ts';
import {
  type BlobStats,
  blobsIn,
  countReferences,
  type Entry,
  inOrderOfRemoval,
  latestKeys,
  oldOutputs,
  ownBytes,
  readEntries,
  release,
  sizeOfBlobs,
  statBlobs,
} from './entries.ts';
import { GC_LOCK, inUse, openLocks, withLock } from './locks.ts';
import { namesIn, type Store } from './store.ts';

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
  features: number;
  freedBytes: number;
  remainingBytes: number;
}

function chooseEvicted(
  entries: readonly Entry[],
  candidates: readonly Entry[],
  stats: BlobStats,
  { needed, olderThan, maxSize }: Policy,
): Set<Entry> {
  if (needed && olderThan === undefined && maxSize === undefined) return new Set(candidates);

  const references = countReferences(entries);
  let size = ownBytes(entries) + sizeOfBlobs(stats, references.keys());
  const evicted = new Set<Entry>();
  function evict(entry: Entry): void {
    evicted.add(entry);
    size -= entry.bytes + sizeOfBlobs(stats, release(references, blobsIn(entry)));
  }
  for (const entry of candidates)
    if (olderThan !== undefined && Date.now() - entry.usedAt >= olderThan) evict(entry);

  for (const entry of inOrderOfRemoval(candidates.filter((each) => !evicted.has(each))))
    if (maxSize !== undefined && size > maxSize) evict(entry);
  return evicted;
}

function collect(store: Store, policy: Policy): Collected {
  const { pinned, since } = inUse(store);
  const stats = statBlobs(store);
  // A running process may have written a file that it has not pinned yet.
  const isRecent = (path: string): boolean => (statIfPresent(path)?.ctimeMs ?? 0) >= since;

  const [entries, latest] = [readEntries(store), latestKeys(store)];
  const dropped = oldOutputs(entries, latest, policy.dropOld ?? [], (name) => pinned.has(name));
  for (const { entry, name } of dropped) entry.outputs[name] = [];
  function isSpared({ key, path, record }: Entry): boolean {
    const isKept = record?.kept === true && (!policy.oldCheckpoints || latest.has(key));
    return isKept || pinned.has(key) || !!policy.needed?.has(key) || isRecent(path);
  }
  const candidates = entries.filter((entry) => !isSpared(entry));
  const evicted = chooseEvicted(entries, candidates, stats, policy);
  const referenced = new Set(entries.flatMap((entry) => (evicted.has(entry) ? [] : blobsIn(entry))));

  // Records go first, so that an interrupted collection leaves only blobs that the next one finds.
  if (!policy.dryRun) for (const { path } of evicted) rmSync(path, { recursive: true, force: true });
  const freed: Digest[] = [];
  for (const digest of stats.keys()) {
    if (referenced.has(digest) || pinned.has(digest) || isRecent(blobPath(store, digest))) continue;
    if (!policy.dryRun) removeBlob(store, digest);
    freed.push(digest);
  }
  const count = (...kinds: Entry['kind'][]): number =>
    [...evicted].filter(({ kind }) => kinds.includes(kind)).length;
  const freedBytes = sizeOfBlobs(stats, freed) + ownBytes(evicted);
  return {
    records: count('record', 'save'),
    blobs: freed.length,
    downloads: count('download'),
    features: count('features'),
    freedBytes,
    remainingBytes: sizeOfBlobs(stats) + ownBytes(entries) - freedBytes,
  };
}

export async function collectGarbage(store: Store, policy: Policy): Promise<Collected> {
  if (policy.dryRun || namesIn(join(store.folder, 'store')).length === 0) return collect(store, policy);
  const locks = await openLocks(store);
  return withLock(locks, GC_LOCK, async () => collect(store, policy)).finally(locks.close);
}
