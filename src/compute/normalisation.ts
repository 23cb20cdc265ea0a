// Layer and batch normalisation. Their gradients, written by hand, take half the passes of the derived ones.
import { range } from '../common/collections.ts';
import { type Tensor, tf } from './tf.ts';
import { checkFirstDerivative, withGradient } from './trace/gradients.ts';
import { fused } from './trace/tracer.ts';

function moments(x: Tensor, axes: number[]): { mean: Tensor; centred: Tensor; variance: Tensor } {
  const mean = tf.mean(x, axes, true);
  const centred = tf.sub(x, mean);
  return { mean, centred, variance: tf.mean(tf.square(centred), axes, true) };
}

/** Brings `x` to zero mean and unit variance along the last axis. */
export function standardise(x: Tensor, eps: number): Tensor {
  const axes = [x.rank - 1];
  return withGradient(
    x,
    (input) => {
      const { centred, variance } = moments(input, axes);
      const scale = tf.rsqrt(tf.add(variance, eps));
      const value = tf.mul(centred, scale);
      return { value, saved: [value, scale] };
    },
    (dy, [y, scale]) => {
      const along = tf.mul(y, tf.mean(tf.mul(dy, y), axes, true));
      return tf.mul(tf.sub(tf.sub(dy, tf.mean(dy, axes, true)), along), scale);
    },
  );
}

/** The result, and each channel's mean and unbiased variance. */
function normaliseForward(x: Tensor, gain: Tensor, shift: Tensor, eps: number): Tensor[] {
  const { mean, centred, variance } = moments(x, range(x.rank - 1));
  const value = tf.add(tf.mul(centred, tf.mul(tf.rsqrt(tf.add(variance, eps)), gain)), shift);
  const count = x.size / gain.size;
  const unbiased = tf.mul(variance, count / Math.max(1, count - 1));
  const results = [value, tf.reshape(mean, [-1]), tf.reshape(unbiased, [-1])];
  return fused('BatchNorm', [x, gain, shift], [eps], results);
}

/** The part of a batch that this rank has. A rank that would have no row has a stand-in, which counts for nothing. */
export interface BatchShard {
  rows: number;
  total: number;
  sumOverRanks(value: Tensor): Tensor;
}

/** The gradients of the input, the gain and the shift. The last two are this rank's own, and are summed later. */
function normaliseBackward(
  dy: Tensor,
  [centred, gain, scale]: Tensor[],
  count: number,
  shard?: BatchShard,
): Tensor[] {
  checkFirstDerivative();
  const axes = range(dy.rank - 1);
  const overRanks = (own: Tensor): Tensor => shard?.sumOverRanks(own) ?? own;
  const byShift = tf.sum(dy, axes);
  const byGain = tf.mul(tf.sum(tf.mul(dy, centred), axes), scale);
  const along = tf.mul(centred, tf.div(tf.mul(overRanks(byGain), scale), count));
  const level = tf.div(overRanks(byShift), count);
  const factor = shard ? tf.mul(tf.mul(scale, gain), Math.sign(shard.rows)) : tf.mul(scale, gain);
  return [tf.mul(tf.sub(tf.sub(dy, level), along), factor), byGain, byShift];
}

export interface Normalised {
  value: Tensor;
  mean: Tensor;
  /** Nothing for a batch of one value, which says nothing of the variance. */
  unbiasedVariance?: Tensor;
}

type Saver = (tensors: Tensor[]) => void;

function normaliseShard(x: Tensor, gain: Tensor, shift: Tensor, eps: number, shard: BatchShard): Normalised {
  const { rows, total, sumOverRanks } = shard;
  const axes = range(x.rank - 1);
  const count = ((x.size / gain.size) * total) / Math.max(1, rows);
  const meanOfAll = (terms: Tensor): Tensor => sumOverRanks(tf.mul(tf.mean(terms, axes), rows / total));
  const mean = meanOfAll(x);
  const variance = meanOfAll(tf.square(tf.sub(x, mean)));
  const scale = tf.rsqrt(tf.add(variance, eps));
  const value = tf.customGrad((...all) => {
    const [input, weight, bias, save] = all as [Tensor, Tensor, Tensor, Saver];
    const centred = tf.sub(input, mean);
    save([centred, weight, scale]);
    return {
      value: tf.add(tf.mul(centred, tf.mul(scale, weight)), bias),
      gradFunc: (dy: Tensor, saved: Tensor[]) => normaliseBackward(dy, saved, count, shard),
    };
  })(x, gain, shift);
  return { value, mean, unbiasedVariance: count > 1 ? tf.mul(variance, count / (count - 1)) : undefined };
}

/** Standardises each channel over the batch, then scales and shifts it. The statistics have no gradient. */
export function normaliseBatch(
  x: Tensor,
  gain: Tensor,
  shift: Tensor,
  eps: number,
  shard?: BatchShard,
): Normalised {
  if (shard) return normaliseShard(x, gain, shift, eps, shard);
  const [, mean, unbiasedVariance] = normaliseForward(x, gain, shift, eps);
  const value = tf.customGrad((...all) => {
    const [input, weight, bias, save] = all as [Tensor, Tensor, Tensor, Saver];
    save([input, weight, bias]);
    return {
      value: normaliseForward(input, weight, bias, eps)[0],
      gradFunc(dy: Tensor, saved: Tensor[]) {
        const { centred, variance } = moments(saved[0], range(x.rank - 1));
        const scale = tf.reshape(tf.rsqrt(tf.add(variance, eps)), [-1]);
        const gradients = normaliseBackward(dy, [centred, saved[1], scale], x.size / gain.size);
        return fused('BatchNormGrad', [...saved, dy], [eps], gradients);
      },
    };
  })(x, gain, shift);
  return { value, mean, unbiasedVariance: x.size > gain.size ? unbiasedVariance : undefined };
}
