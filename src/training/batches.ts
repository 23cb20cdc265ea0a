// Makes a training batch from samples. Their frames are picked,
// they are collated and augmented, and the loss adds its random draws.
import { type RandomKey, randomStream } from '../common/random.ts';
import { type Augment, augmenter } from '../data/augmentation/augmenter.ts';
import { type Batch, collator, sampleCount } from '../data/batching/collate.ts';
import { collateFrames, frameDraws, hasFrameTargets, overFrames } from '../data/batching/frames.ts';
import { type Columns, videoOf } from '../data/columns.ts';
import type { Split } from '../data/splits/split.ts';
import type { TrainingTask } from './epoch-spec.ts';
import { losses } from './losses/index.ts';
import { qualifiedAll, type TaskColumns } from './objectives/task.ts';

export type BatchOptions = Pick<TrainingTask, 'loss' | 'frames' | 'augment' | 'views'>;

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
export type Recipe = Omit<BatchOptions, 'loss'> & TaskColumns;

export function recipeOf(columns: TaskColumns, { frames, augment, views }: BatchOptions): Recipe {
  return { ...columns, frames, augment, views };
}

type MakeBatch = (samples: readonly number[], key: RandomKey) => Batch;

function preparerFor(columns: Columns, split: Split, recipe: Recipe, truncated?: Set<number>): MakeBatch {
  const { frames } = recipe;
  const collate = collator(split, columns, truncated);
  const augment = augmenterFor(recipe, { ...columns, inputs: split.inputs });
  return (samples, key) => {
    const plain = frames
      ? collateFrames(split, columns, samples, frameDraws(frames, columns, key))
      : collate(split, samples, key);
    return augment(plain, key);
  };
}

/** Makes batches that lack only the loss's draws. `truncated` gets the samples that lose tokens. */
export function batchPreparer(split: Split, recipe: Recipe, truncated?: Set<number>): MakeBatch {
  const prepare = preparerFor(recipe.columns, split, recipe, truncated);
  const others = Object.entries(recipe.others).map(([model, columns]): MakeBatch => {
    const prepareCopy = preparerFor(columns, split, recipe);
    return (samples, key) => qualifiedAll(model, prepareCopy(samples, key));
  });
  // With one key, every copy is augmented by the same draws.
  return (samples, key) => Object.assign(prepare(samples, key), ...others.map((copy) => copy(samples, key)));
}

export function drawAdder(loss: BatchOptions['loss']): (batch: Batch, key: RandomKey) => Batch {
  const draw = loss && losses.create(loss).videos?.draw;
  return (batch, key) =>
    draw
      ? { ...batch, ...draw(randomStream(...key, 'loss'), sampleCount(batch), batch.array.shape[1]) }
      : batch;
}

/** The same samples and key always give the same batch. */
export function batchMaker(
  split: Split,
  columns: TaskColumns,
  options: BatchOptions,
  truncated?: Set<number>,
): MakeBatch {
  const [prepare, addDraws] = [
    batchPreparer(split, recipeOf(columns, options), truncated),
    drawAdder(options.loss),
  ];
  return (samples, key) => addDraws(prepare(samples, key), key);
}
