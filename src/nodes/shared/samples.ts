// A split, as plugins read it in batches.
import { chunks, range } from '../../common/collections.ts';
import { permutation, randomStream } from '../../common/random.ts';
import { collator } from '../../data/batching/collate.ts';
import type { Columns } from '../../data/columns.ts';
import type { Split } from '../../data/splits/split.ts';
import type { Samples } from '../../evaluation/evaluators/evaluator.ts';
import type { Model } from '../../evaluation/inference/trained-model.ts';

const BATCH_SIZE = 128;

/** What each model that a plugin was given expects of its batches. */
export const columnsOf = new WeakMap<Model, Columns>();

export function samplesIn(split: Split): Samples {
  const collatorFor = (model?: Model) => collator(split, (model && columnsOf.get(model)) ?? split);
  return {
    count: split.count,
    *batches({ size = BATCH_SIZE, model } = {}) {
      const collate = collatorFor(model);
      for (const samples of chunks(range(split.count), size)) yield collate(split, samples);
    },
    // Files are often sorted by class, so the first samples would all look alike.
    some: (count, { model } = {}) =>
      collatorFor(model)(split, permutation(randomStream('some samples'), split.count).slice(0, count)),
  };
}
