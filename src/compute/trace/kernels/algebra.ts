// Kernels that reduce axes or multiply matrices.

import { range } from '../../../common/collections.ts';
import { broadcastShape, cast, operation, reshape } from '../../ir/operations.ts';
import { forEachOp, REDUCTIONS, type ReductionOp } from '../../ir/ops.ts';
import { type Tensor, type Tensors, tf } from '../../tf.ts';
import { axesOf, type Composite, type Kernel, type KernelAttributes } from './kernel.ts';

function reduction(op: ReductionOp): Kernel {
  return ({ x }, { axis, reductionIndices, keepDims }) => {
    const axes = axesOf(op === 'Max' ? reductionIndices : axis, x.shape);
    const input = op === 'Mean' ? cast(x, 'float32') : x;
    const kept = x.shape.map((length, index) => (axes.includes(index) ? 1 : length));
    const spec = { shape: kept, dtype: op === 'ArgMax' ? 'int32' : input.dtype } as const;
    const reduced = axes.length === 0 ? input : operation(op, [input], spec, { axes });
    const dropped = x.shape.filter((_, index) => !axes.includes(index));
    return keepDims ? reduced : reshape(reduced, dropped);
  };
}

/** Multiplies one axis by a matrix, which has a row for each entry of that axis. */
export function alongAxis(x: Tensor, axis: number, matrix: number[][]): Tensor {
  const last = x.rank - 1;
  const swap = range(x.rank).with(axis, last).with(last, axis);
  const moved = tf.transpose(x, swap);
  const product = tf.matMul(tf.reshape(moved, [-1, matrix.length]), tf.tensor2d(matrix));
  return tf.transpose(tf.reshape(product, moved.shape.with(last, -1)), swap);
}

/** The bias and the activation that `tf.layers` asks of a product in the same kernel. */
export function withEpilogue(
  product: Tensor,
  { bias, preluActivationWeights }: Tensors,
  attributes: KernelAttributes,
): Tensor {
  const { activation = 'linear', leakyreluAlpha } = attributes;
  const name = activation as Parameters<typeof tf.backend_util.applyActivation>[1];
  return tf.backend_util.applyActivation(
    bias ? tf.add(product, bias) : product,
    name,
    preluActivationWeights,
    leakyreluAlpha,
  );
}

export const algebraKernels: Record<string, Kernel> = {
  ...forEachOp(REDUCTIONS, reduction),
  Softmax: ({ logits }) => operation('Softmax', [logits], logits),
  BatchMatMul: ({ a, b }, { transposeA, transposeB }) => {
    const [rows, inner] = transposeA ? a.shape.slice(-2).reverse() : a.shape.slice(-2);
    const [depth, columns] = transposeB ? b.shape.slice(-2).reverse() : b.shape.slice(-2);
    if (inner !== depth) throw new Error(`The shapes [${a.shape}] and [${b.shape}] cannot be multiplied.`);
    const shape = [...broadcastShape([a.shape.slice(0, -2), b.shape.slice(0, -2)]), rows, columns];
    const transpose = [transposeA, transposeB] as const;
    return operation(
      'BatchMatMul',
      [a, b].map((each) => cast(each, 'float32')),
      { shape, dtype: 'float32' },
      { transpose },
    );
  },
};

export const algebraComposites: Record<string, Composite> = {
  ArgMin: ({ x }, { axis }) => tf.argMax(tf.neg(x), axis),
  All: ({ x }, { axis, keepDims }) => tf.greater(tf.min(tf.cast(x, 'float32'), axis, keepDims), 0),
  Any: ({ x }, { axis, keepDims }) => tf.greater(tf.max(tf.cast(x, 'float32'), axis, keepDims), 0),
  Cumsum({ x }, attributes) {
    const [axis] = axesOf(attributes.axis, x.shape);
    const counts = (from: number, to: number): boolean =>
      from === to ? !attributes.exclusive : from > to === attributes.reverse;
    const positions = range(x.shape[axis]);
    const matrix = positions.map((from) => positions.map((to) => +counts(from, to)));
    return tf.cast(alongAxis(tf.cast(x, 'float32'), axis, matrix), x.dtype);
  },
  _FusedMatMul: (inputs, attributes) =>
    withEpilogue(
      tf.matMul(inputs.a, inputs.b, attributes.transposeA, attributes.transposeB),
      inputs,
      attributes,
    ),
  FusedBatchNorm({ x, mean, variance, scale, offset }, { varianceEpsilon = 1e-3 }) {
    const factor = tf.mul(tf.rsqrt(tf.add(variance, varianceEpsilon)), scale ?? 1);
    return tf.add(tf.mul(tf.sub(x, mean), factor), offset ?? 0);
  },
};
