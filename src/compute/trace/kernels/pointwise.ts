// Kernels that work on each element alone.

import type { DType } from '../../../tensors/arrays.ts';
import { cast, elementwise, fill, operation } from '../../ir/operations.ts';
import {
  ARITHMETIC,
  type BinaryOp,
  COMPARISONS,
  FLOAT_FUNCTIONS,
  forEachOp,
  LOGIC,
  type Op,
} from '../../ir/ops.ts';
import { tf } from '../../tf.ts';
import type { Composite, Kernel } from './kernel.ts';

const KEEPS_INTEGERS: Op[] = ['Abs', 'Neg', 'Square', 'Sign'];
const SELU = { scale: 1.0507009873554805, alpha: 1.6732632423543772 };

function binary(op: BinaryOp, dtype?: DType): Kernel {
  return ({ a, b }) => elementwise(op, [a, b], dtype ?? a.dtype);
}

export const pointwiseKernels: Record<string, Kernel> = {
  ...forEachOp(
    FLOAT_FUNCTIONS,
    (op): Kernel =>
      ({ x }) => {
        const input = KEEPS_INTEGERS.includes(op) ? x : cast(x, 'float32');
        return operation(op, [input], input);
      },
  ),
  ...forEachOp(ARITHMETIC, (op) => binary(op)),
  ...forEachOp([...COMPARISONS, ...LOGIC], (op) => binary(op, 'bool')),
  Identity: ({ x }) => x,
  Cast: ({ x }, { dtype }) => cast(x, dtype),
  LogicalNot: ({ x }) => operation('LogicalNot', [x], x),
  Step: ({ x }, { alpha }) => operation('Step', [x], x, { alpha }),
  LeakyRelu: ({ x }, { alpha }) => operation('LeakyRelu', [x], x, { alpha }),
  ClipByValue: ({ x }, { clipValueMin, clipValueMax }) =>
    operation('ClipByValue', [x], x, { min: clipValueMin, max: clipValueMax }),
  Select: ({ condition, t, e }) => elementwise('Select', [condition, t, cast(e, t.dtype)], t.dtype),
  AddN: (terms) =>
    Object.values(terms).reduce((total, term) => elementwise('Add', [total, term], total.dtype)),
  Fill: (_, { shape, value, dtype }) => fill({ shape, dtype: dtype ?? 'float32' }, value),
  ZerosLike: ({ x }) => fill(x, 0),
  OnesLike: ({ x }) => fill(x, 1),
};

export const pointwiseComposites: Record<string, Composite> = {
  Ceil: ({ x }) => tf.neg(tf.floor(tf.neg(x))),
  // Unlike exp(x) - 1, this keeps a small x.
  Expm1: ({ x }) => tf.mul(tf.tanh(tf.mul(x, 0.5)), tf.add(tf.exp(x), 1)),
  Tan: ({ x }) => tf.div(tf.sin(x), tf.cos(x)),
  Sinh: ({ x }) => tf.mul(tf.sub(tf.expm1(x), tf.expm1(tf.neg(x))), 0.5),
  Cosh: ({ x }) => tf.mul(tf.add(tf.exp(x), tf.exp(tf.neg(x))), 0.5),
  Atan2({ a, b }) {
    const turn = tf.mul(tf.where(tf.less(a, 0), -Math.PI, Math.PI), tf.less(b, 0));
    return tf.add(tf.atan(tf.where(tf.equal(a, 0), 0, tf.div(a, b))), turn);
  },
  Relu6: ({ x }) => tf.clipByValue(x, 0, 6),
  Prelu: ({ x, alpha }) => tf.where(tf.less(x, 0), tf.mul(x, alpha), x),
  Elu: ({ x }) => tf.add(tf.relu(x), tf.expm1(tf.minimum(x, 0))),
  EluGrad: ({ dy, y }) => tf.mul(dy, tf.add(tf.minimum(y, 0), 1)),
  Selu: ({ x }) => tf.mul(tf.add(tf.relu(x), tf.mul(tf.expm1(tf.minimum(x, 0)), SELU.alpha)), SELU.scale),
  SquaredDifference: ({ a, b }) => tf.square(tf.sub(a, b)),
  FloorDiv: ({ a, b }) => tf.cast(tf.floor(tf.div(tf.cast(a, 'float32'), b)), 'int32'),
  Mod: ({ a, b }) => tf.sub(a, tf.mul(tf.floorDiv(a, b), b)),
  IsNan: ({ x }) => tf.notEqual(x, x),
  IsInf: ({ x }) => tf.equal(tf.abs(x), Number.POSITIVE_INFINITY),
  IsFinite: ({ x }) => tf.less(tf.abs(x), Number.POSITIVE_INFINITY),
};
