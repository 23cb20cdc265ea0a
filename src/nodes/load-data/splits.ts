// A split as a step's output: a folder of blobs. How loadData writes one, and how later steps open it.
import { compareText, sum } from '../../common/collections.ts';
import type { Digest } from '../../common/identity.ts';
import type { Split } from '../../data/splits/split.ts';
import { openSplit } from '../../data/storage/read.ts';
import type { PutFile } from '../../data/storage/write.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import { blobPath, LostBlob, readBlob, writeBlob } from '../../engine/store/blobs.ts';
import type { Listing } from '../../engine/store/digests.ts';
import type { Output } from '../../engine/store/records.ts';
import type { Store } from '../../engine/store/store.ts';
import { readListing } from '../../engine/store/trees.ts';

const SPLITS_KEPT = 8;
const BYTES_KEPT = 128 * 2 ** 20;

export interface SplitFolder {
  put: PutFile;
  close(): Promise<Output>;
}

export function splitFolder(store: Store): SplitFolder {
  const listing: Listing = [];
  return {
    async put(name, content) {
      listing.push([name, (await writeBlob(store, content)).digest]);
    },
    async close() {
      listing.sort(([a], [b]) => compareText(a, b));
      return { ...(await writeBlob(store, JSON.stringify(listing))), folder: true };
    },
  };
}

export function storedSplit(store: Store, digest: Digest, heldWholeBytes?: number): Split {
  const files = Object.fromEntries(readListing(store, digest));
  return openSplit(
    {
      read: (name) => readBlob(store, files[name]),
      path: (name) => blobPath(store, files[name]),
      lost: (name, how) => new LostBlob(files[name], how),
    },
    heldWholeBytes,
  );
}

/** In order of last use. A worker keeps them, so that each epoch does not open its data again. */
const opened = new Map<string, Split>();

export function readSplit({ store, inputs }: RunningStep, input: string): Split {
  const key = blobPath(store, inputs[input].digest);
  const split = opened.get(key) ?? storedSplit(store, inputs[input].digest);
  opened.delete(key);
  opened.set(key, split);
  for (const old of opened.keys()) {
    const held = sum([...opened.values()].map(({ bytesHeld }) => bytesHeld));
    if (opened.size > SPLITS_KEPT || held > BYTES_KEPT) opened.delete(old);
  }
  return split;
}
