// An epoch's batches, from any position on. Where preparing them is dear, other threads do that during the updates.
import { mapValues, sum, unique } from '../common/collections.ts';
import type { RandomKey } from '../common/random.ts';
import { isBuiltIn } from '../common/registry.ts';
import { resultsOf, serveJobs, type Threads } from '../common/threads.ts';
import type { Batch } from '../data/batching/collate.ts';
import { batchStream, type Draw } from '../data/batching/stream.ts';
import type { Split } from '../data/splits/split.ts';
import { concatRows } from '../tensors/arrays.ts';
import { batchPreparer, drawAdder, type Recipe, recipeOf } from './batches.ts';
import type { EpochSpec } from './epoch-spec.ts';
import type { AddFeatures } from './features/shards.ts';
import { columnsOf, type Networks } from './objectives/task.ts';
import type { MicroBatch } from './trainer.ts';

export interface EpochData {
  networks: Networks;
  spec: EpochSpec;
  /** One for each task. */
  splits: readonly Split[];
  /** For each task, it gets the samples that lose tokens to the model's `maxLength`. */
  truncated?: readonly Set<number>[];
  /** For each task, if the frozen layers' outputs are stored. */
  features?: readonly (AddFeatures | undefined)[];
  /** Their script calls `serveBatches`, which opens the splits by this `setup`. */
  threads?: Threads;
}

interface Job extends Draw {
  random: RandomKey;
}

interface Prepared {
  batch: Batch;
  truncated: number[];
}

function preparer(splits: readonly Split[], recipes: readonly Recipe[]): (job: Job) => Prepared {
  const truncated = new Set<number>();
  const preparers = recipes.map((recipe, task) => batchPreparer(splits[task], recipe, truncated));
  return ({ source, samples, random }) => {
    truncated.clear();
    return { batch: preparers[source](samples, random), truncated: [...truncated] };
  };
}

export function serveBatches<Setup>(openSplits: (setup: Setup) => Split[]): void {
  serveJobs(
    ([setup, recipes]: [Setup, Recipe[]]) => preparer(openSplits(setup), recipes),
    ({ batch }) => unique(Object.values(batch).map(({ values }) => values.buffer as ArrayBuffer)),
  );
}

/** A plugin's code runs only where what it reads is watched. */
function needsNoPlugin({ augment, frames }: Recipe): boolean {
  return augment.every(isBuiltIn) && (!frames || isBuiltIn(frames));
}

/** Its threads end when it does, or when its `return` is called. */
export function* microBatchesFrom(
  { networks, spec, splits, truncated, features, threads }: EpochData,
  from: number,
  count: number,
  purpose: string,
): Generator<MicroBatch, void> {
  const recipes = spec.tasks.map((task) => recipeOf(columnsOf(networks, task), task));
  const drawAdders = spec.tasks.map(({ loss }) => drawAdder(loss));
  const sources = spec.tasks.map((task, index) => ({ ...task, split: splits[index] }));
  const stream = batchStream(sources, spec.seed, from);
  let position = from;
  const results = resultsOf<Job, Prepared>(
    {
      count,
      next() {
        const { source, samples } = stream.next().value;
        return { source, samples, random: [spec.seed, purpose, position++] };
      },
      work: preparer(splits, recipes),
      bytesOf: ({ batch }) => sum(Object.values(batch).map(({ values }) => values.byteLength)),
    },
    threads && recipes.every(needsNoPlugin) ? { ...threads, setup: [threads.setup, recipes] } : undefined,
  );
  try {
    for (let done = 0; done < count; done++) {
      const [{ source, samples, random }, prepared] = results.next();
      for (const sample of prepared.truncated) truncated?.[source].add(sample);
      const plain = drawAdders[source](prepared.batch, random);
      const batch = features?.[source]?.(plain, samples) ?? plain;
      const twice = spec.rDrop && mapValues(batch, (array) => concatRows([array, array]));
      yield { task: source, batch: twice || batch, random };
    }
  } finally {
    results.close();
  }
}
