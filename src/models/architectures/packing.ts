// Moves a sequence between [batch, length, width] and [1, tokens, width], which has no padding.
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';
import { withGradient } from '../../compute/trace/gradients.ts';

export interface Packing {
  pack(x: Tensor): Tensor;
  unpack(x: Tensor): Tensor;
}

export const NO_PACKING: Packing = { pack: (x) => x, unpack: (x) => x };

/** From the inputs that data/batching/packing.ts adds to a batch. Each move is the other's gradient, so nothing is scattered. */
export function packingIn({ packed, unpacked }: Tensors): Packing {
  if (!packed) return NO_PACKING;
  const rowsOf = (x: Tensor): Tensor => tf.reshape(x, [-1, x.shape[2] as number]);
  const pack = (x: Tensor): Tensor => tf.expandDims(tf.gather(rowsOf(x), packed), 0);
  const unpack = (x: Tensor): Tensor =>
    tf.gather(tf.concat([rowsOf(x), tf.zeros([1, x.shape[2] as number])]), unpacked);
  return {
    pack: (x) => withGradient(x, (input) => ({ value: pack(input), saved: [] }), unpack),
    unpack: (x) => withGradient(x, (input) => ({ value: unpack(input), saved: [] }), pack),
  };
}
