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
export function augmenterFor({ augment, views }: BatchOptions, columns: Columns): Augment {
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

/** The same samples and key always give the same batch. `truncated` gets the samples that lose tokens. */
export function batchMaker(
  split: Split,
  output: Output,
  options: BatchOptions,
  truncated?: Set<number>,
): (samples: readonly number[], key: RandomKey) => Batch {
  const { loss, frames } = options;
  const columns = columnsFor(output, loss);
  const collate = collator(split, columns, truncated);
  const augment = augmenterFor(options, { ...columns, inputs: split.inputs });
  const { draw } = losses.create(loss).videos ?? {};
  return (samples, key) => {
    const plain = frames
      ? collateFrames(split, columns, samples, frameDraws(frames, columns, key))
      : collate(split, samples, key);
    const batch = augment(plain, key);
    return { ...batch, ...draw?.(randomStream(...key, 'loss'), sampleCount(batch), batch.array.shape[1]) };
  };
}
