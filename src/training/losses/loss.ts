// What a loss is. It is summed over a batch. Its caller divides, once, by all the samples or tokens of an update.
import type { Random } from '../../common/random.ts';
import { createRegistry } from '../../common/registry.ts';
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';
import { withGradient } from '../../compute/trace/gradients.ts';
import { type Batch, tokenCount } from '../../data/batching/collate.ts';
import type { Column } from '../../data/columns.ts';
import type { NdArray, NdArrays, Shape } from '../../tensors/arrays.ts';

export interface LossContext {
  /** What the targets are. Mixed classes arrive as floats, one for each class. */
  column?: Column;
  views: number;
  /** The model's inputs. For a loss on videos also `frameNumbers`, `videoLengths` and what it drew. */
  batch: Tensors;
  /** The outputs of the layers that the loss lists. */
  layers: Tensors;
  /** The model scales each frame's vector to length 1. */
  unitLength?: boolean;
}

/** What a loss on [videos, frames, units] needs. */
export interface VideoNeeds {
  /** The frame sampler, unless the stage names another. */
  sampler: string;
  /** The loss relies on the order in which its sampler gives frames, so no other is accepted. */
  needsItsSampler?: boolean;
  /** The fewest videos in a batch, and the fewest frames of each, that it can work with. */
  leastVideos?: number;
  leastFrames?: number;
  /** The size of a frame's vector, if only one size will do. */
  units?: number;
  /** Throws a UserError if the loss cannot work with a model that has these layers. */
  check?(model: { layers: readonly string[] }): void;
  /** A compiled loss cannot draw, so this adds random arrays to each batch. */
  draw?(random: Random, videos: number, frames: number): NdArrays;
}

export interface Loss {
  /** The targets that it takes. None if it compares views of a sample, or frames of videos, instead. */
  takes: readonly Column['kind'][];
  /** For two classes, it can also work with a single output. */
  singleLogit?: boolean;
  /** Throws a UserError unless it can compare one sample's output with these targets. Default: they have one shape. */
  check?(output: Shape, targets: Column): void;
  /** @internal Throws a UserError for options that do not fit one sample's output. */
  checkOutput?(output: Shape): void;
  /** What a batch adds to the number that the summed loss is divided by. Default: its samples, or its tokens. */
  size?(targets: NdArray, column: Column): number;
  /** The layers that it reads besides the output. */
  layers?: readonly string[];
  videos?: VideoNeeds;
  /** @internal Each sample's term depends on that sample alone, so each replica can score its own. */
  isBySample?: boolean;
  sum(output: Tensor, targets: Tensor, context: LossContext): Tensor;
  /** For a loss that reads the output as a distribution over classes: the loss of each sample or token. */
  rows?: Loss['sum'];
}

export const losses = createRegistry<Loss>('loss');

/** What a batch adds to the number that its summed loss is divided by. */
export function sizeUnder(loss: Loss | undefined, batch: Batch, targets: Column | undefined): number {
  return loss?.size && targets ? loss.size(batch.targets, targets) : tokenCount(batch, targets);
}

export function oneHot(ids: Tensor, classes: number): Tensor {
  return tf.oneHot(tf.reshape(ids, [-1]), classes, 1, 0, 'float32');
}

export function lastAxis(x: Tensor): number {
  return x.shape[x.rank - 1];
}

/** The mean over each sample's numbers, summed over the samples. */
export function sumOfMeans(terms: Tensor): Tensor {
  return tf.mul(tf.sum(terms), terms.shape[0] / terms.size);
}

/** log(1 + eˣ), which neither overflows nor has a kink at 0. */
export function softplus(x: Tensor): Tensor {
  return withGradient(
    x,
    (input) => ({ value: tf.add(tf.relu(input), tf.log1p(tf.exp(tf.neg(tf.abs(input))))), saved: [input] }),
    (dy, [input]) => tf.mul(dy, tf.sigmoid(input)),
  );
}

export function huber(error: Tensor, delta: number): Tensor {
  const size = tf.abs(error);
  const near = tf.minimum(size, delta);
  return tf.mul(near, tf.sub(size, tf.mul(near, 0.5)));
}
