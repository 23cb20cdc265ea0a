// UnIVAL's two changes to a cross entropy while it trains: R-Drop, and leaving out the tokens that are learned worst.
import * as z from 'zod';
import { range } from '../../common/collections.ts';
import { countFromZero, positive, withShorthand } from '../../common/schema.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { withGradient } from '../../compute/trace/gradients.ts';
import { isByToken } from '../../data/columns.ts';
import { paddingMaskOf } from '../../models/layers/modules.ts';
import type { LossContext } from './loss.ts';

export const dropWorstOptions = withShorthand(
  'ratio',
  z.strictObject({
    ratio: positive.lt(1).describe("The share of each batch's tokens or samples that is left out."),
    afterUpdate: countFromZero
      .default(0)
      .describe('Nothing is left out until more updates than this are done.'),
  }),
);

export interface Regularisers {
  /** The weight of the divergence between a batch's halves, which hold the same samples. */
  rDrop?: number;
  dropWorst?: z.output<typeof dropWorstOptions>;
}

/** How many of a batch's `count` samples or tokens go into the loss, after `completed` updates. */
export function keptCount({ rDrop, dropWorst }: Regularisers, count: number, completed: number): number {
  if (!dropWorst || completed <= dropWorst.afterUpdate) return count;
  const copies = rDrop ? 2 : 1;
  return copies * Math.max(1, Math.floor((count / copies) * (1 - dropWorst.ratio)));
}

/** Above any real loss, so that padding ranks last. */
const PADDING_LOSS = 1e30;

/** 1 for the `kept` lowest of the losses, of equal ones the earlier, and 0 for the others. It has no gradient. */
function lowest(losses: Tensor, kept: Tensor): Tensor {
  const choose = (row: Tensor): Tensor => {
    const positions = tf.tensor1d(range(row.size));
    const [own, ownPosition] = [row, positions].map((x) => tf.expandDims(x, 1));
    const isAhead = tf.logicalOr(
      tf.less(row, own),
      tf.logicalAnd(tf.equal(row, own), tf.less(positions, ownPosition)),
    );
    return tf.cast(tf.less(tf.sum(tf.cast(isAhead, 'float32'), 1), kept), 'float32');
  };
  return withGradient(losses, (row) => ({ value: choose(row), saved: [] }), tf.zerosLike);
}

/** For each row of the first half, the mean of the two Kullback-Leibler divergences from its twin in the second. */
function divergences(output: Tensor): Tensor {
  const [p, q] = tf.split(tf.logSoftmax(tf.reshape(output, [-1, output.shape[output.rank - 1]])), 2);
  return tf.mul(tf.sum(tf.mul(tf.sub(tf.exp(p), tf.exp(q)), tf.sub(p, q)), 1), 0.5);
}

/** `rows` is the loss of each sample or token. The batch's `kept` comes from `keptCount`. */
export function regularisedSum(
  { rDrop, dropWorst }: Regularisers,
  rows: Tensor,
  output: Tensor,
  { column, batch: { targets, kept } }: LossContext,
): Tensor {
  const copies = rDrop ? 2 : 1;
  const firstCopy = (x: Tensor): Tensor => tf.slice(tf.reshape(x, [-1]), 0, rows.size / copies);
  let counts = isByToken(column) ? firstCopy(paddingMaskOf(targets, column)) : tf.ones([rows.size / copies]);
  if (dropWorst)
    counts = lowest(tf.add(firstCopy(rows), tf.mul(tf.sub(1, counts), PADDING_LOSS)), tf.div(kept, copies));
  const total = tf.sum(tf.mul(tf.reshape(rows, [copies, -1]), counts));
  return rDrop ? tf.add(total, tf.mul(tf.sum(tf.mul(divergences(output), counts)), rDrop)) : total;
}
