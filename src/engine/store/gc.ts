// Decides what `pipe gc` removes, and removes it. Whatever goes can be computed again.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { sum } from '../../common/collections.ts';
import type { Digest } from '../../common/identity.ts';
import { statIfPresent } from '../../common/walk.ts';
import { allBlobs, blobPath, removeBlob } from './blobs.ts';
import { allDownloads, downloadFolder, downloadSize } from './downloads.ts';
import { allHistories } from './history.ts';
import { GC_LOCK, inUse, lock, openLocks } from './locks.ts';
import {
  allKeys,
  allSaves,
  listingDigest,
  type Output,
  readSealedOrNothing,
  recordPath,
  type StepRecord,
  savePath,
} from './records.ts';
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
interface Holder {
  key: string;
  path: string;
  usedAt: number;
  blobs: Digest[];
  spared: boolean;
  /** Only a download has bytes of its own. */
  bytes?: number;
}

function readHolders(store: Store, policy: Policy, pinned: ReadonlySet<string>): Holder[] {
  const latest = new Set(allHistories(store).flatMap((history) => Object.values(history.latest)));
  const records = new Map(
    allKeys(store).map((key) => [key, readSealedOrNothing<StepRecord>(recordPath(store, key))]),
  );
  const continued = new Set([...records.values()].map((record) => record?.continues));
  const holder = (key: string, path: string, outputs: Output[], spared: boolean): Holder => ({
    key,
    path,
    usedAt: statIfPresent(path)?.mtimeMs ?? 0,
    blobs: outputs.flatMap((output) => blobsOf(store, output)),
    spared: spared || pinned.has(key) || (policy.needed?.has(key) ?? false),
  });

  const finished = [...records].map(([key, record]) => {
    const isOldEpoch = continued.has(key) && !latest.has(key);
    const outputs = Object.entries(record?.outputs ?? {}).filter(
      ([name]) => !isOldEpoch || !policy.dropOld?.includes(name),
    );
    const isKept = record?.kept === true && (!policy.oldCheckpoints || latest.has(key));
    const made = holder(
      key,
      recordPath(store, key),
      outputs.map(([, output]) => output),
      isKept,
    );
    // The listings of input folders let a later run name the file that changed.
    const listings = Object.values(record?.ingredients.files ?? {}).flatMap(
      (file) => listingDigest(file) ?? [],
    );
    return { ...made, blobs: [...made.blobs, ...listings] };
  });
  const unfinished = allSaves(store).map((key) => {
    const outputs = readSealedOrNothing<Record<string, Output>>(savePath(store, key)) ?? {};
    return holder(key, savePath(store, key), Object.values(outputs), false);
  });
  const downloads = allDownloads(store).map((sha256) => ({
    ...holder(sha256, downloadFolder(store, sha256), [], false),
    bytes: downloadSize(store, sha256),
  }));
  return [...finished, ...unfinished, ...downloads];
}

function ownBytes(holders: Iterable<Holder>): number {
  return sum([...holders].map(({ bytes = 0 }) => bytes));
}

function chooseVictims(
  holders: readonly Holder[],
  sizes: ReadonlyMap<Digest, number>,
  policy: Policy,
): Set<Holder> {
  const { needed, olderThan, maxSize } = policy;
  const candidates = holders.filter(({ spared }) => !spared).sort((a, b) => a.usedAt - b.usedAt);
  if (needed && olderThan === undefined && maxSize === undefined) return new Set(candidates);

  const references = new Map<Digest, number>();
  for (const digest of holders.flatMap(({ blobs }) => blobs))
    references.set(digest, (references.get(digest) ?? 0) + 1);
  let size = ownBytes(holders) + sum([...references.keys()].map((digest) => sizes.get(digest) ?? 0));
  const victims = new Set<Holder>();
  for (const holder of candidates) {
    const isOld = olderThan !== undefined && Date.now() - holder.usedAt >= olderThan;
    if (!isOld && (maxSize === undefined || size <= maxSize)) break;
    victims.add(holder);
    size -= holder.bytes ?? 0;
    for (const digest of holder.blobs) {
      references.set(digest, (references.get(digest) ?? 0) - 1);
      if (references.get(digest) === 0) size -= sizes.get(digest) ?? 0;
    }
  }
  return victims;
}

function collect(store: Store, policy: Policy): Collected {
  const { pinned, since } = inUse(store);
  const stats = new Map(allBlobs(store).map((digest) => [digest, statIfPresent(blobPath(store, digest))]));
  const sizes = new Map([...stats].map(([digest, each]) => [digest, each?.size ?? 0]));
  // A running process may have written a file that it has not pinned yet.
  const isRecent = (path: string): boolean => (statIfPresent(path)?.ctimeMs ?? 0) >= since;

  const holders = readHolders(store, policy, pinned);
  for (const holder of holders) holder.spared ||= isRecent(holder.path);
  const victims = chooseVictims(holders, sizes, policy);
  const referenced = new Set(holders.flatMap((holder) => (victims.has(holder) ? [] : holder.blobs)));

  // Records go first, so that an interrupted collection leaves only blobs that the next one finds.
  if (!policy.dryRun) for (const { path } of victims) rmSync(path, { recursive: true, force: true });
  const freed: number[] = [];
  for (const [digest, size] of sizes) {
    if (referenced.has(digest) || pinned.has(digest) || isRecent(blobPath(store, digest))) continue;
    if (!policy.dryRun) removeBlob(store, digest);
    freed.push(size);
  }
  const downloads = [...victims].filter(({ bytes }) => bytes !== undefined).length;
  const freedBytes = sum(freed) + ownBytes(victims);
  return {
    records: victims.size - downloads,
    blobs: freed.length,
    downloads,
    freedBytes,
    remainingBytes: sum(sizes.values()) + ownBytes(holders) - freedBytes,
  };
}

export async function collectGarbage(store: Store, policy: Policy): Promise<Collected> {
  if (policy.dryRun || namesIn(join(store.folder, 'store')).length === 0) return collect(store, policy);
  const locks = await openLocks(store);
  const release = await lock(locks, [GC_LOCK]);
  try {
    return collect(store, policy);
  } finally {
    release();
    locks.leave();
  }
}
