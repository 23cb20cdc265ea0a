// What a run removes by itself: saves that are over, features, and under a budget old optimizer states.
// Unlike `pipe gc`, it removes no record, and no blob that it did not set out to remove.
import { rmSync } from 'node:fs';
import type { Digest } from '../../common/identity.ts';
import { statIfPresent } from '../../common/walk.ts';
import { blobPath, removeBlob } from './blobs.ts';
import { diskOf, shortfallOf } from './disk.ts';
import {
  blobsIn,
  countReferences,
  featureEntries,
  inOrderOfRemoval,
  latestKeys,
  oldOutputs,
  ownBytes,
  readEntries,
  release,
  sizeOfBlobs,
  statBlobs,
} from './entries.ts';
import { featuresBeingRead, GC_LOCK, inUse, openLocks, withLock, writingSince } from './locks.ts';
import { newOwner } from './owner.ts';
import type { Store } from './store.ts';

export interface Eviction {
  /** The blobs of saves that have been replaced, or whose epoch has ended. */
  garbage?: readonly Digest[];
  /** The bytes that the disk lacks. For these, any features go that no step has open. */
  shortfall: number;
  /** The bytes that blobs and downloads may take. Without it, no optimizer state goes. */
  budget?: number;
  /** Features that have been used since then would only be stored again, and so stay unless the disk is short. */
  busySince?: number;
  /** Beyond these bytes of features, idle ones go even if there is room. */
  mostFeatures?: number;
  /** The run is over, so that its own features may go too to meet the budget. */
  isLast?: boolean;
  /** The keys and the outputs' digests that this run still needs. */
  held?: ReadonlySet<string>;
  dryRun?: boolean;
}

export interface Evicted {
  freedBytes: number;
  remainingBytes: number;
  /** Blobs that would have gone, had a step not just stored the same bytes. */
  deferred: Digest[];
  /** How many blobs and references it read, which is what its time goes by. */
  effort: number;
}

/** Call it with GC_LOCK held. */
export function evict(store: Store, eviction: Eviction): Evicted {
  const {
    garbage = [],
    shortfall,
    budget,
    busySince = Infinity,
    mostFeatures = Infinity,
    held,
    isLast,
    dryRun,
  } = eviction;
  // In this order, a blob that a step has stored is newer than its mark, is referred to, or changes after `stats`.
  const stats = statBlobs(store);
  const writing = writingSince(store);
  const entries = readEntries(store);
  const { pinned, since } = inUse(store);
  const references = countReferences(entries);
  const effort = stats.size + entries.length + entries.flatMap(blobsIn).length;
  const isHeld = (name: string): boolean => pinned.has(name) || !!held?.has(name);

  const storeBytes = sizeOfBlobs(stats) + ownBytes(entries);
  const overBudget = storeBytes - (budget ?? storeBytes);
  const deferred: Digest[] = [];
  let freedBytes = 0;
  /** A listing goes last, so that the next run finds what a killed one has left. */
  function remove(digests: readonly Digest[]): void {
    for (const digest of digests.toReversed()) {
      const [before, now] = [stats.get(digest), statIfPresent(blobPath(store, digest))];
      if (!now || references.has(digest) || isHeld(digest)) continue;
      if (now.ctimeMs !== before?.ctimeMs || now.ctimeMs >= writing) deferred.push(digest);
      else {
        if (!dryRun) removeBlob(store, digest);
        freedBytes += now.size;
      }
    }
  }
  remove(garbage);

  const features = entries.filter(({ kind }) => kind === 'features');
  const open = featuresBeingRead(store);
  let featureBytes = sizeOfBlobs(stats, features.flatMap(blobsIn));
  for (const entry of inOrderOfRemoval(features.filter(({ key }) => !open.has(key)))) {
    const isIdle = entry.usedAt < Math.min(since, busySince);
    const relievesDisk = freedBytes < shortfall;
    const meetsBudget = freedBytes < overBudget && (isIdle || isLast);
    const isSurplus = featureBytes > mostFeatures && isIdle;
    if (!relievesDisk && !meetsBudget && !isSurplus) break;
    const unreferenced = release(references, blobsIn(entry));
    featureBytes -= sizeOfBlobs(stats, unreferenced);
    remove(unreferenced);
    if (!dryRun) rmSync(entry.path, { force: true });
  }

  // The features that are left go at the end of the run, so no optimizer state goes to keep them within the budget.
  const stillWanted = Math.max(shortfall, overBudget - featureBytes);
  const states = budget === undefined ? [] : oldOutputs(entries, latestKeys(store), ['optimizer'], isHeld);
  for (const { entry, name } of states) {
    if (freedBytes >= stillWanted) break;
    remove(release(references, entry.outputs[name]));
  }
  return { freedBytes, remainingBytes: storeBytes - freedBytes, deferred, effort };
}

/** The bytes of the features that no step has open. It does not read the rest of the store. */
export function closedFeatureBytes(store: Store): number {
  const open = featuresBeingRead(store);
  const closed = featureEntries(store).filter(({ key }) => !open.has(key));
  return sizeOfBlobs(statBlobs(store, closed.flatMap(blobsIn)));
}

/** For a step that is about to store features: if they would leave the disk short, other features go first. */
export async function makeRoomForFeatures(store: Store, bytes: number, signal: AbortSignal): Promise<void> {
  const shortfall = (): number => shortfallOf(diskOf(store), bytes);
  if (shortfall() <= 0 || closedFeatureBytes(store) === 0) return;
  // In the worker's own name, so that the lock is free if only the worker dies.
  const locks = await openLocks({ ...store, owner: newOwner() });
  const evictFeatures = async (): Promise<Evicted> => evict(store, { shortfall: shortfall() });
  await withLock(locks, GC_LOCK, evictFeatures, signal).finally(locks.close);
}
