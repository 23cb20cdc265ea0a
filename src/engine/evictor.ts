// Decides when a run evicts, and keeps what its steps still need from going.

import { errorCode, errorMessage } from '../common/errors.ts';
import { bytesText } from '../common/format.ts';
import type { Digest } from '../common/identity.ts';
import { pendingUploads } from './remote/pending.ts';
import { diskOf } from './store/disk.ts';
import { blobsIn, featureEntries, sizeOfBlobs, statBlobs, storeBytes } from './store/entries.ts';
import { type Evicted, evict } from './store/evict.ts';
import { allFeatures } from './store/features.ts';
import { GC_LOCK, type Locks, withLock } from './store/locks.ts';
import { type Output, readSave } from './store/records.ts';
import type { Store } from './store/store.ts';
import { blobsOf } from './store/trees.ts';
import type { Executed, Work } from './work.ts';

/** Of the room that they have: their own bytes and the disk's free ones. */
const FEATURES_SHARE = 0.1;
/** Features are in use if they were read during the last so many epochs. */
const BUSY_EPOCHS = 4;
/** The disk is short with less than this free, besides the room for what steps are about to store. */
const RESERVE = { bytes: 1e9, share: 0.05 };
/** A large store takes a while to read. It is read again once there are so many bytes to gain for each unit of effort. */
const BYTES_FOR_EFFORT = 2000;
const SLIGHT_EFFORT = 5000;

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
  submitter?: string;
  locks(): Promise<Locks>;
  warn(message: string): void;
  /** Settles once all that steps have stored so far is on the disk. */
  synced(): Promise<void>;
}

export function createEvictor({ store, budget, submitter, locks, warn, synced }: Setup): Evictor {
  /** When the latest epochs began, or else the run. */
  let starts = [Date.now()];
  const waiting = new Set<Work>();
  /** By node: the outputs of the step that it ran last, from which it goes on. */
  const newest = new Map<string, Digest[]>();
  /** By key: the blobs of a running step's save. */
  const saves = new Map<string, Digest[]>();
  let garbage: Digest[] = [];
  let features = { keys: '', bytes: 0 };
  let last: Evicted | undefined;
  /** In bytes. `added` and `wasted` count from when `stored` was measured. */
  let stored: number | undefined;
  let [added, wasted, largest] = [0, 0, 0];
  let background = Promise.resolve();

  const blobsAmong = (outputs: Record<string, Output> = {}): Digest[] =>
    Object.values(outputs).flatMap((output) => blobsOf(store, output));
  const bytesOf = (digests: Digest[]): number => sizeOfBlobs(statBlobs(store, digests));

  function held(): Set<string> {
    const inputs = [...waiting].flatMap(({ ingredients }) => Object.values(ingredients.inputs));
    return new Set([...inputs, ...[...newest.values()].flat(), ...pendingUploads(store).map(([key]) => key)]);
  }

  function measureFeatures(): void {
    const keys = allFeatures(store).join();
    if (keys === features.keys) return;
    const bytes = bytesOf(featureEntries(store).flatMap(blobsIn));
    added += Math.max(0, bytes - features.bytes);
    features = { keys, bytes };
  }

  async function evictIfDue(isLast = false): Promise<void> {
    const before = features.bytes;
    measureFeatures();
    const { free = Number.POSITIVE_INFINITY, size = 0 } = diskOf(store) ?? {};
    // An epoch writes its result while its save is still there.
    const shortfall = Math.min(RESERVE.bytes, RESERVE.share * size) + 2 * largest - free;
    const mostFeatures = FEATURES_SHARE * (free + features.bytes);
    if (budget !== undefined) stored ??= storeBytes(store);
    const isOver = (stored ?? 0) + added > (budget ?? Number.POSITIVE_INFINITY);
    const gain = wasted + (isOver ? added : 0);
    const isDue =
      (shortfall > 0 && features.bytes + garbage.length > 0) ||
      (shortfall > 0 && budget !== undefined && added > 0) ||
      (features.bytes > mostFeatures && (features.bytes > before || isLast)) ||
      (isOver && (isLast || !last)) ||
      (isLast && garbage.length > 0) ||
      gain > BYTES_FOR_EFFORT * Math.max(0, (last?.effort ?? 0) - SLIGHT_EFFORT);
    if (!isDue) return;
    await withLock(await locks(), GC_LOCK, async () => {
      const limits = { shortfall, budget, mostFeatures, busySince: starts[0], isLast };
      last = evict(store, { ...limits, garbage, held: held(), submitter });
      [garbage, stored] = [last.deferred, last.remainingBytes];
      measureFeatures();
      [added, wasted] = [0, 0];
    });
  }

  /** Eviction only saves room, so its failure fails nothing. */
  function later(task: () => Promise<void>): Promise<void> {
    background = background.then(task).catch((error) => {
      const cause = errorCode(error) === 'ENOSPC' ? 'The disk is full' : errorMessage(error);
      warn(`Nothing could be evicted from the store. ${cause}.`);
    });
    return background;
  }

  function replaceSave(key: string, outputs?: Record<string, Output>): void {
    const blobs = new Set(blobsAmong(outputs));
    const over = (saves.get(key) ?? []).filter((digest) => !blobs.has(digest));
    saves.set(key, [...blobs]);
    garbage = [...garbage, ...over];
    wasted += bytesOf(over);
    largest = Math.max(largest, bytesOf(over));
  }

  function noteResult({ key, step, action }: Work, outputs: Record<string, Output>): void {
    replaceSave(key, readSave(store, key));
    saves.delete(key);
    if (budget === undefined && step.epoch === undefined) return;
    const inputs = Object.values(action.inputs ?? {}).map(
      (input) => input.step.record?.outputs[input.output],
    );
    const shared = new Set(inputs.flatMap((input) => (input?.inParts ? blobsOf(store, input) : [])));
    const bytes = bytesOf(blobsAmong(outputs).filter((digest) => !shared.has(digest)));
    added += bytes;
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
      saves.set(key, blobsAmong(readSave(store, key)));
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
      if (budget === undefined || submitter || !last || last.remainingBytes <= budget) return;
      warn(
        `The store holds ${bytesText(last.remainingBytes)}, and its budget is ${bytesText(budget)}. A run evicts only features and old optimizer states. ` +
          '`pipe du` shows what takes the room, and `pipe gc` removes results.',
      );
    },
  };
}
