// A few samples of a split, prepared by the code that prepares them for training.
import { range } from '../common/collections.ts';
import type { RandomKey } from '../common/random.ts';
import { type Batch, sampleCount } from '../data/batching/collate.ts';
import { batchStream } from '../data/batching/stream.ts';
import { byLabel } from '../data/splits/holdout.ts';
import type { Split } from '../data/splits/split.ts';
import { batchPreparer, type Recipe } from './batches.ts';
import type { TrainingTask } from './epoch-spec.ts';

/** A row of a batch. */
export interface Previewed {
  /** Its sample's place in the split. */
  index: number;
  /** From 1, if a batch holds several views of each sample. */
  view?: number;
  batch: Batch;
  row: number;
  /** The same without augmentation, if there is any. */
  plain?: { batch: Batch; row: number };
  isTruncated: boolean;
}

function rowsOf(split: Split, recipe: Recipe, samples: readonly number[], key: RandomKey): Previewed[][] {
  const truncated = new Set<number>();
  const batch = batchPreparer(split, recipe, truncated)(samples, key);
  const unchanged = { ...recipe, augment: [], views: 1 };
  const plain = recipe.augment.length > 0 ? batchPreparer(split, unchanged)(samples, key) : undefined;
  const views = sampleCount(batch) / samples.length;
  return samples.map((index, row) =>
    range(views).map((view) => ({
      index,
      view: views > 1 ? view + 1 : undefined,
      batch,
      row: view * samples.length + row,
      plain: plain && { batch: plain, row },
      isTruncated: truncated.has(index),
    })),
  );
}

/** From each class in turn, or else from all over the split. */
function spreadOver({ count: all, labels }: Split, count: number): number[] {
  const groups = labels
    ? byLabel(range(all), labels.values).filter(({ length }) => length > 0)
    : [range(all)];
  const taken = groups.map(() => 0);
  for (let turn = 0, left = Math.min(count, all); left > 0; turn = (turn + 1) % groups.length) {
    if (taken[turn] === groups[turn].length) continue;
    taken[turn]++;
    left--;
  }
  return groups.flatMap((group, at) =>
    range(taken[at]).map((place) => group[Math.floor((place * group.length) / taken[at])]),
  );
}

/** As evaluation gets them. */
export function previewOfSplit(split: Split, columns: Recipe['columns'], count: number): Previewed[] {
  return rowsOf(split, { columns, others: {}, augment: [], views: 1 }, spreadOver(split, count), []).flat();
}

/** The first samples that the first epoch takes from the data set `source`, with the very draws that it makes. */
export function previewOfTraining(
  tasks: readonly (TrainingTask & { split: Split })[],
  source: number,
  recipe: Recipe,
  seed: number,
  count: number,
): Previewed[] {
  const { split } = tasks[source];
  const [stream, wanted] = [batchStream(tasks, seed, 0), Math.min(count, split.count)];
  const found: Previewed[][] = [];
  for (let position = 0; found.length < wanted; position++) {
    const draw = stream.next().value;
    if (draw.source === source) found.push(...rowsOf(split, recipe, draw.samples, [seed, 'batch', position]));
  }
  return found.slice(0, wanted).flat();
}
