// A split as a step's output: a folder of blobs. How a data node writes one, and how later steps open it.
import { LRUCache } from 'lru-cache';
import { compareText, remember } from '../../common/collections.ts';
import type { Digest } from '../../common/identity.ts';
import type { DataFacts } from '../../data/columns.ts';
import type { Reader } from '../../data/formats/reader.ts';
import { buildSplits, type SplitsOptions } from '../../data/loading/dataset.ts';
import type { Split } from '../../data/splits/split.ts';
import { openSplit } from '../../data/storage/read.ts';
import { Interrupted } from '../../engine/reasons.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import { blobPath, LostBlob, readBlob, writeBlob } from '../../engine/store/blobs.ts';
import type { Listing } from '../../engine/store/digests.ts';
import type { Output, Result } from '../../engine/store/records.ts';
import type { Store } from '../../engine/store/store.ts';
import { readListing } from '../../engine/store/trees.ts';
import { countsOf } from '../shared/upstream.ts';

const YIELD_EVERY_MS = 100;
const SPLITS_KEPT = 8;
const BYTES_KEPT = 128 * 2 ** 20;

/** Also yields to the event loop now and then, so that a request to stop is heard. */
function yieldingReporter({ signal, report }: RunningStep): SplitsOptions['progress'] {
  let last = performance.now();
  return (done, total) => {
    if (signal.aborted) throw new Interrupted();
    if (performance.now() - last < YIELD_EVERY_MS) return undefined;
    last = performance.now();
    if (total > 0) report({ kind: 'progress', progress: { done, total } });
    return new Promise((resolve) => setImmediate(resolve));
  };
}

interface Sources extends Pick<SplitsOptions, 'sources' | 'filesOf' | 'target' | 'selection' | 'warn'> {
  read(split: string): ReturnType<Reader['read']>;
}

/** Checks, selects and stores the samples of a data node. */
export async function storeSplits(step: RunningStep, given: Sources): Promise<Result & { facts: DataFacts }> {
  const listings = new Map<string, Listing>();
  const listingOf = (split: string): Listing => remember(listings, split, () => []);
  const facts = await buildSplits({
    ...given,
    // In a fixed order, since the order in which a pipeline lists its splits is not in the key.
    sources: given.sources.toSorted((a, b) => +(b === 'train') - +(a === 'train') || compareText(a, b)),
    async *read(split) {
      yield* given.read(split);
    },
    decoders: 2 * step.settings.threads,
    fileWriter: (split) => async (name, content) => {
      listingOf(split).push([name, (await writeBlob(step.store, content)).digest]);
    },
    progress: yieldingReporter(step),
  });
  const outputs: Record<string, Output> = {};
  for (const name of Object.keys(facts.splits)) {
    const listing = listingOf(name).sort(([a], [b]) => compareText(a, b));
    outputs[name] = { ...(await writeBlob(step.store, JSON.stringify(listing))), folder: true };
  }
  return { facts, metrics: countsOf(facts), outputs };
}

export function storedSplit(store: Store, digest: Digest, inMemoryBytes?: number): Split {
  const files = Object.fromEntries(readListing(store, digest));
  const folder: Parameters<typeof openSplit>[0] = {
    read: (name) => readBlob(store, files[name]),
    path: (name) => blobPath(store, files[name]),
    lost: (name, how) => new LostBlob(files[name], how),
  };
  return openSplit(folder, inMemoryBytes);
}

/** A worker keeps them, so that each epoch does not open its data again. */
const opened = new LRUCache<string, Split>({
  max: SPLITS_KEPT,
  maxSize: BYTES_KEPT,
  sizeCalculation: ({ bytesHeld }) => bytesHeld || 1,
});

export function readSplit({ store, inputs }: RunningStep, input: string): Split {
  const key = blobPath(store, inputs[input].digest);
  const split = opened.get(key) ?? storedSplit(store, inputs[input].digest);
  opened.set(key, split);
  return split;
}
