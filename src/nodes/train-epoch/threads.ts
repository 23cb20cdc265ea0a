// How the threads that prepare an epoch's batches start, and find its data.
import { join } from 'node:path';
import type { Digest } from '../../common/identity.ts';
import { packageFolder } from '../../common/package.ts';
import type { Threads } from '../../common/threads.ts';
import type { Split } from '../../data/splits/split.ts';
import type { StepSpec } from '../../engine/running-step.ts';
import type { Store } from '../../engine/store/store.ts';
import { storedSplit } from '../load-data/splits.ts';

const MOST_THREADS = 8;

interface StoredSplits {
  store: Store;
  digests: Digest[];
}

export function batchThreads({ store, inputs, settings }: StepSpec, names: readonly string[]): Threads {
  const setup: StoredSplits = { store, digests: names.map((name) => inputs[name].digest) };
  const script = join(packageFolder, 'dist', 'batch-thread.js');
  return { script, setup, most: Math.min(MOST_THREADS, settings.threads) };
}

/** No split is held in memory, or each thread would have a copy. */
export function openInThread({ store, digests }: StoredSplits): Split[] {
  return digests.map((digest) => storedSplit(store, digest, 0));
}
