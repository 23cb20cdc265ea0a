// Makes a training batch from samples. Their frames are picked,
// they are collated and augmented, and the loss adds its random draws.
import { type RandomKey, randomStream } from '../common/random.ts';
import { type Augment, augmenter } from '../data/augmentation/augmenter.ts';
import { type Batch, collator, sampleCount } from '../data/batching/collate.ts';
import { collateFrames, frameDraws, hasFrameTargets, overFrames } from '../data/batching/frames.ts';
import { type Columns, videoOf } from '../data/columns.ts';
import type { Split } from '../data/splits/split.ts';
import type { Output } from '../models/network.ts';
import type { TrainingTask } from './epoch-spec.ts';
import { isContrastive, losses } from './losses/index.ts';

export type BatchOptions = Pick<TrainingTask, 'loss' | 'frames' | 'augment' | 'views'>;

/** What a model's output needs of the data under this loss. */
export function columnsFor({ columns }: Output, loss: TrainingTask['loss']): Columns {
  return isContrastive(loss) ? { inputs: columns.inputs } : columns;
}

/** Throws a UserError if the augmentations do not apply to such data. */
export function augmenterFor(
  { augment, views }: Pick<BatchOptions, 'augment' | 'views'>,
  columns: Columns,
): Augment {
  const video = videoOf(columns);
  if (!video || augment.length === 0) return augmenter(augment, views, columns);
  const { array: _, ...others } = columns.inputs;
  const inputs = { image: { ...video, shape: video.shape.slice(1) }, ...others };
  // Targets of [frames, features] would be taken for a picture, and moved with the frames.
  const targets =
    columns.targets?.kind === 'values' && columns.targets.shape.length === 2 && hasFrameTargets(columns)
      ? { ...columns.targets, shape: [1] }
      : columns.targets;
  const ofFrames = augmenter(augment, views, { inputs, targets });
  return Object.assign(overFrames(ofFrames), { movesTargets: ofFrames.movesTargets });
}

/** All that reading, collating and augmenting a batch depends on, besides the data. It is plain, so another thread can take it. */
export interface Recipe extends Omit<BatchOptions, 'loss'> {
  columns: Columns;
}

export function recipeOf(output: Output, { loss, frames, augment, views }: BatchOptions): Recipe {
  return { columns: columnsFor(output, loss), frames, augment, views };
}

type MakeBatch = (samples: readonly number[], key: RandomKey) => Batch;

/** Makes batches that lack only the loss's draws. `truncated` gets the samples that lose tokens. */
export function batchPreparer(split: Split, recipe: Recipe, truncated?: Set<number>): MakeBatch {
  const { columns, frames } = recipe;
  const collate = collator(split, columns, truncated);
  const augment = augmenterFor(recipe, { ...columns, inputs: split.inputs });
  return (samples, key) => {
    const plain = frames
      ? collateFrames(split, columns, samples, frameDraws(frames, columns, key))
      : collate(split, samples, key);
    return augment(plain, key);
  };
}

export function drawAdder(loss: BatchOptions['loss']): (batch: Batch, key: RandomKey) => Batch {
  const { draw } = losses.create(loss).videos ?? {};
  return (batch, key) =>
    draw
      ? { ...batch, ...draw(randomStream(...key, 'loss'), sampleCount(batch), batch.array.shape[1]) }
      : batch;
}

/** The same samples and key always give the same batch. */
export function batchMaker(
  split: Split,
  output: Output,
  options: BatchOptions,
  truncated?: Set<number>,
): MakeBatch {
  const [prepare, addDraws] = [
    batchPreparer(split, recipeOf(output, options), truncated),
    drawAdder(options.loss),
  ];
  return (samples, key) => addDraws(prepare(samples, key), key);
}
