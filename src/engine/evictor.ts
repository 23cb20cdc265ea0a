// Decides when a run evicts, and keeps what its steps still need from going.

import { errorCode, errorMessage } from '../common/errors.ts';
import { bytesText } from '../common/format.ts';
import type { Digest } from '../common/identity.ts';
import { isDue } from './eviction-due.ts';
import { pendingUploads } from './remote/pending.ts';
import { diskOf, shortfallOf } from './store/disk.ts';
import { blobsIn, featureEntries, sizeOfBlobs, statBlobs, storeBytes } from './store/entries.ts';
import { closedFeatureBytes, type Eviction, evict } from './store/evict.ts';
import { allFeatures } from './store/features.ts';
import { GC_LOCK, type Locks, withLock } from './store/locks.ts';
import { type Output, readSave } from './store/records.ts';
import type { Store } from './store/store.ts';
import { blobsAmong, blobsOf } from './store/trees.ts';
import type { Executed, Work } from './work.ts';

/** Of the room that they have: their own bytes and the disk's free ones. */
const FEATURES_SHARE = 0.1;
/** Features are in use if they were read during the last so many epochs. */
const BUSY_EPOCHS = 4;

export interface Evictor {
  /** Keeps a step's inputs while it waits and runs, and afterwards evicts what is due. */
  holding(work: Work, execute: () => Promise<Executed>): Promise<Executed>;
  /** Call it just before a step starts. */
  makeRoom(work: Work): Promise<void>;
  noteSave(key: string, outputs: Record<string, Output>): void;
  close(): Promise<void>;
}

interface Setup {
  store: Store;
  budget?: number;
  /** Ends a wait for `pipe gc`. */
  signal: AbortSignal;
  locks(): Promise<Locks>;
  warn(message: string): void;
  /** Settles once all that steps have stored so far is on the disk. */
  synced(): Promise<void>;
}

/** What a run knows of the store without reading it. It starts anew with each eviction. */
interface Tally {
  /** The whole store when the tally began. Before the first eviction, only a budget has it measured. */
  storeBytes?: number;
  /** The features when the tally began. */
  featureBytes: number;
  /** Of the eviction with which it began. */
  effort?: number;
  /** The results that have been stored since. */
  resultBytes: number;
  /** The blobs of saves that are over, and the bytes of those that are new among them. */
  garbage: Digest[];
  garbageBytes: number;
}

/** Gives the bytes of all features, which it measures again only if there are other entries. */
function featureMeter(store: Store): () => number {
  let known = { keys: '', bytes: 0 };
  return () => {
    const keys = allFeatures(store).join();
    if (keys !== known.keys)
      known = { keys, bytes: sizeOfBlobs(statBlobs(store, featureEntries(store).flatMap(blobsIn))) };
    return known.bytes;
  };
}

export function createEvictor({ store, budget, signal, locks, warn, synced }: Setup): Evictor {
  const waiting = new Set<Work>();
  /** By node: the outputs of the step that it ran last, from which it goes on. */
  const newest = new Map<string, Digest[]>();
  /** By key: the blobs of a running step's save. */
  const saves = new Map<string, Digest[]>();
  const measureFeatures = featureMeter(store);
  /** When the latest epochs began, or else the run. */
  let starts = [Date.now()];
  /** The most bytes that an epoch or a save has stored. */
  let largest = 0;
  let tally: Tally = { featureBytes: 0, resultBytes: 0, garbage: [], garbageBytes: 0 };
  let background = Promise.resolve();

  const bytesOf = (digests: Digest[]): number => sizeOfBlobs(statBlobs(store, digests));

  function held(): Set<string> {
    const inputs = [...waiting].flatMap(({ ingredients }) => Object.values(ingredients.inputs));
    return new Set([...inputs, ...[...newest.values()].flat(), ...pendingUploads(store).map(([key]) => key)]);
  }

  function evictNow(limits: Pick<Eviction, 'shortfall' | 'mostFeatures' | 'isLast'>): void {
    const spared = { busySince: starts[0], held: held() };
    const evicted = evict(store, { ...limits, ...spared, budget, garbage: tally.garbage });
    tally = {
      storeBytes: evicted.remainingBytes,
      featureBytes: measureFeatures(),
      effort: evicted.effort,
      resultBytes: 0,
      garbage: evicted.deferred,
      garbageBytes: 0,
    };
  }

  async function evictIfDue(isLast = false): Promise<void> {
    const featureBytes = measureFeatures();
    if (budget !== undefined && tally.storeBytes === undefined)
      tally = { ...tally, storeBytes: storeBytes(store), featureBytes };
    const newFeatures = Math.max(0, featureBytes - tally.featureBytes);
    const growth = tally.resultBytes + newFeatures;

    const disk = diskOf(store);
    const free = disk?.free ?? Number.POSITIVE_INFINITY;
    // An epoch writes its result while its save is still there.
    const epochBytes = 2 * largest;
    const shortfall = shortfallOf(disk, epochBytes);
    const mostFeatures = FEATURES_SHARE * (free + featureBytes);

    const isShort = shortfall > 0;
    const hasSurplus = featureBytes > mostFeatures;
    const statesMayGo = budget !== undefined && (isShort || (tally.storeBytes ?? 0) + growth > budget);
    const gain = Math.max(
      isShort ? closedFeatureBytes(store) : 0,
      hasSurplus && !isShort ? newFeatures : 0,
      statesMayGo ? growth : 0,
    );
    const situation = {
      gain: gain + tally.garbageBytes,
      effort: tally.effort,
      isUrgent: free < epochBytes,
      hasExcess: hasSurplus || statesMayGo || tally.garbage.length > 0,
      isLast,
    };
    if (!isDue(situation)) return;
    await withLock(await locks(), GC_LOCK, async () => evictNow({ shortfall, mostFeatures, isLast }), signal);
  }

  /** Eviction only saves room, so its failure fails nothing. */
  function later(task: () => Promise<void>): Promise<void> {
    background = background.then(task).catch((error) => {
      if (signal.aborted && error === signal.reason) return;
      const cause = errorCode(error) === 'ENOSPC' ? 'The disk is full' : errorMessage(error);
      warn(`Nothing could be evicted from the store. ${cause}.`);
    });
    return background;
  }

  function replaceSave(key: string, outputs?: Record<string, Output>): void {
    const blobs = new Set(blobsAmong(store, outputs));
    const over = (saves.get(key) ?? []).filter((digest) => !blobs.has(digest));
    saves.set(key, [...blobs]);
    const bytes = bytesOf(over);
    tally.garbage = [...tally.garbage, ...over];
    tally.garbageBytes += bytes;
    largest = Math.max(largest, bytes);
  }

  function noteResult({ key, step, action }: Work, outputs: Record<string, Output>): void {
    replaceSave(key, readSave(store, key));
    saves.delete(key);
    if (budget === undefined && step.epoch === undefined) return;
    const inputs = Object.values(action.inputs ?? {}).map(
      (input) => input.step.record?.outputs[input.output],
    );
    const shared = new Set(inputs.flatMap((input) => (input?.inParts ? blobsOf(store, input) : [])));
    const bytes = bytesOf(blobsAmong(store, outputs).filter((digest) => !shared.has(digest)));
    tally.resultBytes += bytes;
    if (step.epoch !== undefined) largest = Math.max(largest, bytes);
  }

  return {
    async holding(work, execute) {
      // A step that does not finish keeps its inputs, for the next run.
      waiting.add(work);
      const executed = await execute();
      const { outputs } = executed.record;
      newest.set(
        work.step.node.id,
        Object.values(outputs).map(({ digest }) => digest),
      );
      // After a power cut, a result that had not reached the disk is made again from its inputs.
      const isOnDisk = synced();
      later(async () => {
        await isOnDisk;
        waiting.delete(work);
        noteResult(work, outputs);
        await evictIfDue();
      });
      return executed;
    },
    async makeRoom({ key, step }) {
      if (step.node.type.epochs) starts = [...starts, Date.now()].slice(-BUSY_EPOCHS);
      saves.set(key, blobsAmong(store, readSave(store, key)));
      await evictIfDue().catch(() => undefined);
    },
    noteSave(key, outputs) {
      later(() => {
        replaceSave(key, outputs);
        return evictIfDue();
      });
    },
    async close() {
      if (newest.size + waiting.size === 0 && budget === undefined) return;
      await later(() => evictIfDue(true));
      const { storeBytes: remaining = 0, effort } = tally;
      if (budget === undefined || effort === undefined || remaining <= budget) return;
      warn(
        `The store holds ${bytesText(remaining)}, and its budget is ${bytesText(budget)}. A run evicts only features and old optimizer states. ` +
          '`pipe du` shows what takes the room, and `pipe gc` removes results.',
      );
    },
  };
}
