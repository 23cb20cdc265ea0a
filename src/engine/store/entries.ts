// All that refers to blobs or takes room, as `pipe gc`, eviction and `pipe du` see it.
import type { Stats } from 'node:fs';
import { mapValues, sum } from '../../common/collections.ts';
import type { Digest } from '../../common/identity.ts';
import { statIfPresent } from '../../common/walk.ts';
import { allBlobs, blobPath } from './blobs.ts';
import { allDownloads, downloadFolder, downloadSize } from './downloads.ts';
import { allFeatures, featuresPath, readFeatures } from './features.ts';
import { allHistories } from './history.ts';
import {
  allKeys,
  allSaves,
  listingDigest,
  type Output,
  readRecord,
  readSave,
  recordPath,
  type StepRecord,
  savePath,
} from './records.ts';
import type { Store } from './store.ts';
import { blobsOf } from './trees.ts';

export interface Entry {
  kind: 'record' | 'save' | 'features' | 'download';
  key: string;
  path: string;
  usedAt: number;
  /** The blobs of each output. A listing comes before what it lists. */
  outputs: Record<string, Digest[]>;
  record?: StepRecord;
  /** Only a download has bytes of its own. */
  bytes: number;
}

function entryOf(
  store: Store,
  kind: Entry['kind'],
  key: string,
  path: string,
  outputs: Record<string, Output> = {},
): Entry {
  const usedAt = statIfPresent(path)?.mtimeMs ?? 0;
  return { kind, key, path, usedAt, outputs: mapValues(outputs, (each) => blobsOf(store, each)), bytes: 0 };
}

export function featureEntries(store: Store): Entry[] {
  return allFeatures(store).map((key) =>
    entryOf(store, 'features', key, featuresPath(store, key), readFeatures(store, key)),
  );
}

export function readEntries(store: Store): Entry[] {
  // A save goes once its record is there. In this order, a step that ends meanwhile is seen as one or the other.
  const saves = allSaves(store).map((key) =>
    entryOf(store, 'save', key, savePath(store, key), readSave(store, key)),
  );
  const records = allKeys(store).map((key) => {
    const record = readRecord(store, key);
    return { ...entryOf(store, 'record', key, recordPath(store, key), record?.outputs), record };
  });
  const downloads = allDownloads(store).map((sha256) => ({
    ...entryOf(store, 'download', sha256, downloadFolder(store, sha256)),
    bytes: downloadSize(store, sha256),
  }));
  return [...records, ...saves, ...featureEntries(store), ...downloads];
}

export function blobsIn({ outputs, record }: Entry): Digest[] {
  // The listings of input folders let a later run name the file that changed.
  const listings = Object.values(record?.ingredients.files ?? {}).flatMap(
    (file) => listingDigest(file) ?? [],
  );
  return [...Object.values(outputs).flat(), ...listings];
}

export function ownBytes(entries: Iterable<Entry>): number {
  return sum([...entries].map(({ bytes }) => bytes));
}

/** Features are the cheapest to compute again, and so come first. Otherwise the least recently used do. */
export function inOrderOfRemoval(entries: readonly Entry[]): Entry[] {
  const rank = ({ kind }: Entry): number => (kind === 'features' ? 0 : 1);
  return entries.toSorted((a, b) => rank(a) - rank(b) || a.usedAt - b.usedAt);
}

/** The keys of each node's final step in its latest run. */
export function latestKeys(store: Store): Set<string> {
  return new Set(allHistories(store).flatMap((history) => Object.values(history.latest)));
}

/** The epochs that a later one has continued, but for those at which a node's latest run ended. */
function oldEpochs(entries: readonly Entry[], latest: ReadonlySet<string>): Entry[] {
  const continued = new Set(entries.map(({ record }) => record?.continues));
  return entries.filter(({ record, key }) => record && continued.has(key) && !latest.has(key));
}

interface OldOutput {
  entry: Entry;
  name: string;
}

/** The outputs of those names that old epochs can do without, the least recently used first. */
export function oldOutputs(
  entries: readonly Entry[],
  latest: ReadonlySet<string>,
  names: readonly string[],
  isHeld: (keyOrDigest: string) => boolean,
): OldOutput[] {
  const epochs = oldEpochs(entries, latest).filter(({ key }) => !isHeld(key));
  // The pin on a listing stands for all that it lists.
  return inOrderOfRemoval(epochs).flatMap((entry) =>
    names
      // An objective's other models are `weights.MODEL`.
      .flatMap((kind) => Object.keys(entry.outputs).filter((name) => name.split('.')[0] === kind))
      .filter((name) => !isHeld(entry.outputs[name][0]))
      .map((name) => ({ entry, name })),
  );
}

export type BlobStats = ReadonlyMap<Digest, Stats>;

export function statBlobs(store: Store, digests: Iterable<Digest> = allBlobs(store)): BlobStats {
  const stats = new Map<Digest, Stats>();
  for (const digest of digests) {
    const found = statIfPresent(blobPath(store, digest));
    if (found) stats.set(digest, found);
  }
  return stats;
}

export function sizeOfBlobs(stats: BlobStats, digests: Iterable<Digest> = stats.keys()): number {
  return sum([...new Set(digests)].map((digest) => stats.get(digest)?.size ?? 0));
}

/** What a budget counts. */
export function storeBytes(store: Store): number {
  return sizeOfBlobs(statBlobs(store)) + sum(allDownloads(store).map((each) => downloadSize(store, each)));
}

/** How often each blob is referred to. */
export type References = Map<Digest, number>;

export function countReferences(entries: readonly Entry[]): References {
  const references: References = new Map();
  for (const digest of entries.flatMap(blobsIn)) references.set(digest, (references.get(digest) ?? 0) + 1);
  return references;
}

/** Takes one reference from each blob, and gives those that have none left. */
export function release(references: References, digests: readonly Digest[]): Digest[] {
  return digests.filter((digest) => {
    const left = (references.get(digest) ?? 0) - 1;
    if (left > 0) references.set(digest, left);
    return left === 0 && references.delete(digest);
  });
}
