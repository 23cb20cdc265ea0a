// Lin et al.'s focal loss: a cross entropy that counts for less where the model is already right.
import { nonNegative, share } from '../../common/schema.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { isByToken } from '../../data/columns.ts';
import { paddingMaskOf } from '../../models/layers/modules.ts';
import { binaryCrossEntropies, binaryLoss } from './binary.ts';
import { classWeightsOption, weighted, weightedSize } from './class-weights.ts';
import { lastAxis, losses, oneHot } from './loss.ts';

const gammaOption = nonNegative
  .default(2)
  .describe('Each term is scaled by (1 − p) to this power, where p is the probability of the right answer.');

/** At a doubt of exactly 0, a power below 1 has no gradient. */
const LEAST_DOUBT = 1e-12;

function focus(doubt: Tensor, gamma: number): Tensor {
  return tf.exp(tf.mul(tf.log(tf.maximum(doubt, LEAST_DOUBT)), gamma));
}

losses.define({
  type: 'focal',
  version: 1,
  description: 'The focal loss over a softmax: a cross entropy that cares less about easy samples.',
  options: { gamma: gammaOption, classWeights: classWeightsOption },
  create: ({ gamma, classWeights }) => ({
    takes: ['classes', 'tags', 'masks'],
    isBySample: true,
    size: weightedSize(classWeights),
    sum(output, targets, { column }) {
      const classes = lastAxis(output);
      let wanted = targets.dtype === 'int32' ? oneHot(targets, classes) : targets;
      if (isByToken(column)) wanted = tf.mul(wanted, paddingMaskOf(tf.reshape(targets, [-1, 1]), column));
      const logs = tf.logSoftmax(tf.reshape(output, [-1, classes]));
      const terms = tf.mul(focus(tf.sub(1, tf.exp(logs)), gamma), logs);
      return tf.neg(tf.sum(tf.mul(weighted(wanted, classWeights, column), terms)));
    },
  }),
});

losses.define({
  type: 'binaryFocal',
  version: 1,
  description: "torchvision's `sigmoid_focal_loss`, for the same targets as `binaryCrossEntropy`.",
  options: {
    gamma: gammaOption,
    alpha: share
      .optional()
      .describe('A target of 1 weighs this much, and one of 0 the rest. Default: both weigh 1.'),
    classWeights: classWeightsOption,
  },
  create: ({ gamma, alpha, classWeights }) =>
    binaryLoss(classWeights, (logits, wanted) => {
      const unwanted = tf.sub(1, wanted);
      const doubt = tf.add(tf.mul(wanted, tf.sigmoid(tf.neg(logits))), tf.mul(unwanted, tf.sigmoid(logits)));
      const terms = tf.mul(binaryCrossEntropies(logits, wanted), focus(doubt, gamma));
      return alpha === undefined
        ? terms
        : tf.mul(terms, tf.add(tf.mul(wanted, alpha), tf.mul(unwanted, 1 - alpha)));
    }),
});
