// The soft Dice loss of masks, alone or added to their cross entropy.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { nonNegative, positive } from '../../common/schema.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { paddingMaskOf } from '../../models/layers/modules.ts';
import { classWeightsOption, weighted, weightedSize } from './class-weights.ts';
import { lastAxis, losses, oneHot } from './loss.ts';

/** For each group of [groups, pixels, classes]: one minus the mean of the classes' overlaps. */
function diceLosses(shares: Tensor, wanted: Tensor, smooth: number, background: boolean): Tensor {
  const common = tf.add(tf.mul(tf.sum(tf.mul(shares, wanted), 1), 2), smooth);
  const overlaps = tf.div(common, tf.add(tf.sum(tf.add(shares, wanted), 1), smooth));
  return tf.sub(1, tf.mean(background ? overlaps : tf.slice(overlaps, [0, 1]), 1));
}

losses.define({
  type: 'dice',
  version: 1,
  description:
    'For masks: one minus the mean Dice overlap of each class with its softmax. A small class counts as much as a large one.',
  options: {
    crossEntropy: nonNegative.default(0).describe('The cross entropy of the pixels is added, times this.'),
    classWeights: classWeightsOption,
    over: z
      .enum(['batch', 'sample'])
      .default('batch')
      .describe('An overlap is measured over all pixels of the `batch`, or in each `sample` on its own.'),
    background: z.boolean().default(true).describe('The overlap of the first class counts too.'),
    smooth: positive.default(1e-5).describe("This is added to each overlap's numerator and denominator."),
  },
  create({ crossEntropy, classWeights, over, background, smooth }) {
    if (classWeights && crossEntropy === 0)
      throw new UserError('These weigh the cross entropy, so they need `crossEntropy: 1`.', ['classWeights']);
    return {
      takes: ['masks'],
      isBySample: over === 'sample',
      size: weightedSize(classWeights),
      sum(output, targets, { column }) {
        const classes = lastAxis(output);
        const groups = [over === 'sample' ? output.shape[0] : 1, -1, classes];
        const counts = paddingMaskOf(tf.reshape(targets, [-1, 1]), column);
        const wanted = tf.mul(oneHot(targets, classes), counts);
        const logs = tf.logSoftmax(tf.reshape(output, [-1, classes]));
        const shares = tf.mul(tf.exp(logs), counts);
        const dice = diceLosses(tf.reshape(shares, groups), tf.reshape(wanted, groups), smooth, background);
        // The caller divides by the pixels, or by their weights. So each group's loss stands for all of its own.
        const weights = weighted(wanted, classWeights, column);
        const total = tf.sum(tf.mul(dice, tf.sum(tf.reshape(weights, groups), [1, 2])));
        return crossEntropy === 0
          ? total
          : tf.sub(total, tf.mul(tf.sum(tf.mul(weights, logs)), crossEntropy));
      },
    };
  },
});
