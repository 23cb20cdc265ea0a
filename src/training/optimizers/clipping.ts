import { mapValues } from '../../common/collections.ts';
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';

/** The norm of all gradients together, before clipping, and the gradients scaled down to at most `limit`. */
export function clipByNorm(gradients: Tensors, limit?: number): { norm: Tensor; gradients: Tensors } {
  const squares = Object.values(gradients).map((gradient) => tf.sum(tf.square(gradient)));
  const norm = tf.sqrt(tf.addN([tf.scalar(0), ...squares]));
  if (!limit) return { norm, gradients };
  const factor = tf.minimum(tf.div(limit, tf.add(norm, 1e-6)), 1);
  return { norm, gradients: mapValues(gradients, (gradient) => tf.mul(gradient, factor)) };
}
