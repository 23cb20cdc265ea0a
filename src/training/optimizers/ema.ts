// The exponential moving average of a model's weights and statistics, as fairseq keeps it.
import * as z from 'zod';
import { count, countFromZero, shareBelowOne, withShorthand } from '../../common/schema.ts';
import { type Tensor, tf } from '../../compute/tf.ts';

export const emaOptions = withShorthand(
  'decay',
  z.strictObject({
    decay: shareBelowOne.default(0.9999).describe('The share of the old average that each step keeps.'),
    startUpdate: countFromZero
      .default(0)
      .describe('Before this update, the average is a copy of the weights.'),
    every: count.default(1).describe('The average moves once in this many updates.'),
  }),
);

export type Ema = z.output<typeof emaOptions>;

/** The decay after update number `completed`, from 1. Nothing if the average is left alone then. */
export function emaDecay({ decay, startUpdate, every }: Ema, completed: number): number | undefined {
  if (completed % every !== 0) return undefined;
  return completed < startUpdate ? 0 : decay;
}

/** Written so that a weight which never changes, or a decay of 0, gives exactly the weight. */
export function averaged(average: Tensor, weight: Tensor, decay: Tensor): Tensor {
  return tf.add(weight, tf.mul(tf.sub(average, weight), decay));
}
