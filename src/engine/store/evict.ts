// What a run removes by itself: saves that are over, features, and under a budget old optimizer states.
// Unlike `pipe gc`, it removes no record, and no blob that it did not set out to remove.
import { rmSync } from 'node:fs';
import type { Digest } from '../../common/identity.ts';
import { statIfPresent } from '../../common/walk.ts';
import { blobPath, removeBlob } from './blobs.ts';
import {
  blobsIn,
  byLastUse,
  countReferences,
  latestKeys,
  oldEpochs,
  ownBytes,
  readEntries,
  release,
  sizeOfBlobs,
  statBlobs,
} from './entries.ts';
import { inUse, writingSince } from './locks.ts';
import type { Store } from './store.ts';

export interface Eviction {
  /** The blobs of saves that have been replaced, or whose epoch has ended. */
  garbage?: readonly Digest[];
  /** The bytes that the disk lacks. */
  shortfall: number;
  /** The bytes that blobs and downloads may take. Without it, no optimizer state goes. */
  budget?: number;
  /** Features that have been used since then would only be stored again, and so stay. */
  busySince?: number;
  /** Beyond these bytes of features, idle ones go even if there is room. */
  mostFeatures?: number;
  /** The run is over, so that its own features may go too if there is no room. */
  isLast?: boolean;
  /** The keys and the outputs' digests that this run still needs. */
  held?: ReadonlySet<string>;
  submitter?: string;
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
  const { pinned, since } = inUse(store, eviction.submitter);
  const references = countReferences(entries);
  const effort = stats.size + entries.length + entries.flatMap(blobsIn).length;
  const isHeld = (name: string): boolean => pinned.has(name) || !!held?.has(name);

  const storeBytes = sizeOfBlobs(stats) + ownBytes(entries);
  const overBudget = storeBytes - (budget ?? storeBytes);
  const wanted = Math.max(shortfall, overBudget);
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

  const features = entries.filter(({ kind }) => kind === 'features').sort(byLastUse);
  let featureBytes = sizeOfBlobs(stats, features.flatMap(blobsIn));
  for (const entry of features) {
    const isIdle = entry.usedAt < Math.min(since, busySince);
    const isDue = freedBytes < wanted ? isIdle || isLast : isIdle && featureBytes > mostFeatures;
    if (!isDue) break;
    const unreferenced = release(references, blobsIn(entry));
    featureBytes -= sizeOfBlobs(stats, unreferenced);
    remove(unreferenced);
    if (!dryRun) rmSync(entry.path, { force: true });
  }

  // The features that are left go at the end of the run, so no optimizer state goes to keep them within the budget.
  const stillWanted = Math.max(shortfall, overBudget - featureBytes);
  const epochs = budget === undefined ? [] : oldEpochs(entries, latestKeys(store)).sort(byLastUse);
  for (const { key, outputs } of epochs) {
    if (freedBytes >= stillWanted) break;
    const { optimizer } = outputs;
    if (!optimizer || isHeld(key) || isHeld(optimizer[0])) continue;
    remove(release(references, optimizer));
  }
  return { freedBytes, remainingBytes: storeBytes - freedBytes, deferred, effort };
}
