// The losses that take each output as a logit of its own.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import { either, positive } from '../../common/schema.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { type ClassWeights, classWeightsOption, weighted, weightedSize } from './class-weights.ts';
import { type Loss, lastAxis, losses, oneHot, softplus, sumOfMeans } from './loss.ts';

/** The mean of `terms` over a sample's outputs. `wanted` has the shape of the logits, and goes from 0 to 1. */
export function binaryLoss(
  classWeights: ClassWeights | undefined,
  terms: (logits: Tensor, wanted: Tensor) => Tensor,
): Loss {
  return {
    takes: ['values', 'classes'],
    singleLogit: true,
    isBySample: true,
    size: weightedSize(classWeights),
    sum(output, targets, { column }) {
      if (column?.kind !== 'classes') return sumOfMeans(terms(output, targets));
      const classes = targets.dtype === 'int32' ? oneHot(targets, column.names.length) : targets;
      const wanted = lastAxis(output) < column.names.length ? tf.slice(classes, [0, 1], [-1, 1]) : classes;
      const plain = terms(output, wanted);
      if (!classWeights) return sumOfMeans(plain);
      return sumOfMeans(tf.mul(plain, tf.sum(weighted(classes, classWeights, column), 1, true)));
    },
  };
}

export function binaryCrossEntropies(logits: Tensor, wanted: Tensor): Tensor {
  return tf.sub(softplus(logits), tf.mul(logits, wanted));
}

losses.define({
  type: 'binaryCrossEntropy',
  version: 1,
  description:
    "PyTorch's `BCEWithLogitsLoss`: for targets from 0 to 1, for classes one against the rest, or for two classes with one output.",
  options: {
    classWeights: classWeightsOption,
    positiveWeight: either<number | number[]>((value) =>
      Array.isArray(value) ? z.array(positive).min(1) : positive,
    )
      .optional()
      .describe("PyTorch's `pos_weight`: what a target of 1 weighs, for all outputs or as a list for each."),
  },
  create: ({ classWeights, positiveWeight }) => ({
    ...binaryLoss(classWeights, (logits, wanted) => {
      const plain = binaryCrossEntropies(logits, wanted);
      if (positiveWeight === undefined) return plain;
      const extra = tf.tensor1d([positiveWeight].flat().map((weight) => weight - 1));
      return tf.add(plain, tf.mul(tf.mul(wanted, extra), softplus(tf.neg(logits))));
    }),
    checkOutput(shape) {
      const outputs = shape[shape.length - 1];
      if (Array.isArray(positiveWeight) && positiveWeight.length !== outputs)
        throw new UserError(
          `The model has ${counted(outputs, 'output')}, and this list has ${positiveWeight.length}.`,
          ['positiveWeight'],
        );
    },
  }),
});
