// The operations that TensorFlow has as they are, or nearly.

import { ints } from '../../../tensors/arrays.ts';
import type { Lowering, SomeLowerings } from '../../ir/lowering.ts';
import {
  ARITHMETIC,
  COMPARISONS,
  FLOAT_FUNCTIONS,
  forEachOp,
  LOGIC,
  type Op,
  type ReductionOp,
} from '../../ir/ops.ts';
import type { Builder, Value } from './builder.ts';
import type { ElementType } from './saved-model.ts';

const RENAMED: Partial<Record<Op, string>> = { Add: 'AddV2', Multiply: 'Mul' };
const INDEX = { type: 'int32' } as const;

const typed: Lowering<Builder, Op> = (b, values, { op, inputs }) =>
  b.typed(RENAMED[op] ?? op, values, inputs[0].dtype);

const logical: Lowering<Builder, Op> = (b, values, { op }) => b.node(op, values);

const reduction: Lowering<Builder, ReductionOp> = (b, [x], { op, dtype, attributes: { axes } }) =>
  b.typed(op, [x, b.integers(axes)], dtype, { keep_dims: true });

export function padded(
  b: Builder,
  x: Value,
  type: ElementType,
  paddings: readonly number[][],
  filler: Value,
): Value {
  return b.typed('PadV2', [x, b.constant(ints([paddings.length, 2], paddings.flat())), filler], type);
}

export const PLAIN = {
  ...forEachOp([...FLOAT_FUNCTIONS, ...ARITHMETIC, ...COMPARISONS, 'ReluGrad', 'Softmax'], () => typed),
  ...forEachOp([...LOGIC, 'LogicalNot'], () => logical),
  ...forEachOp(['Sum', 'Mean', 'Max', 'Min'], () => reduction),
  ArgMax(b, [x], { inputs, shape, attributes: { axes } }) {
    const positions = b.typed('ArgMax', [x, b.scalar(axes[0], 'int32')], inputs[0].dtype, {
      output_type: INDEX,
    });
    return b.reshape(positions, shape, 'int32');
  },
  Constant: (b, _, { shape, dtype, attributes: { values } }) => b.constant({ shape, dtype, values }),
  Fill(b, _, { shape, dtype, attributes }) {
    const value = b.scalar(attributes.value, dtype);
    return shape.length === 0 ? value : b.typed('Fill', [b.integers(shape), value], dtype);
  },
  Cast: (b, [x], { inputs, dtype }) => b.cast(x, inputs[0].dtype, dtype),
  Select: (b, values, { dtype }) => b.typed('SelectV2', values, dtype),
  LeakyRelu: (b, [x], { dtype, attributes }) =>
    b.typed('LeakyRelu', [x], dtype, { alpha: { float: attributes.alpha } }),
  ClipByValue: (b, [x], { dtype, attributes: { min, max } }) =>
    b.typed('Maximum', [b.typed('Minimum', [x, b.scalar(max, dtype)], dtype), b.scalar(min, dtype)], dtype),
  Step(b, [x], { dtype, attributes: { alpha } }) {
    const positive = b.typed('Greater', [x, b.scalar(0, dtype)], dtype);
    return b.typed('SelectV2', [positive, b.scalar(1, dtype), b.scalar(alpha, dtype)], dtype);
  },

  Reshape: (b, [x], { shape, dtype }) => b.reshape(x, shape, dtype),
  Broadcast: (b, [x], { shape, dtype }) => b.typed('BroadcastTo', [x, b.integers(shape)], dtype),
  Transpose: (b, [x], { dtype, attributes: { axes } }) => b.typed('Transpose', [x, b.integers(axes)], dtype),
  Reverse: (b, [x], { dtype, attributes: { axes } }) => b.typed('ReverseV2', [x, b.integers(axes)], dtype),
  Concat: (b, parts, { dtype, attributes: { axis } }) =>
    b.typed('ConcatV2', [...parts, b.scalar(axis, 'int32')], dtype, { N: parts.length }),
  GatherV2: (b, values, { dtype, attributes: { axis } }) =>
    b.node('GatherV2', [...values, b.scalar(axis, 'int32')], {
      Tparams: { type: dtype },
      Tindices: INDEX,
      Taxis: INDEX,
    }),
  Tile: (b, [x], { inputs, shape, dtype }) =>
    b.typed('Tile', [x, b.integers(shape.map((length, axis) => length / inputs[0].shape[axis]))], dtype),
  Slice: (b, [x], { shape, dtype, attributes: { offsets } }) =>
    b.typed('Slice', [x, b.integers(offsets), b.integers(shape)], dtype, { Index: INDEX }),
  PadV2(b, [x], { inputs, shape, dtype, attributes: { offsets, value } }) {
    const paddings = offsets.map((before, axis) => [before, shape[axis] - inputs[0].shape[axis] - before]);
    return padded(b, x, dtype, paddings, b.scalar(value, dtype));
  },
  OneHot(b, [indices], { shape, dtype, attributes: { on, off } }) {
    const depth = b.scalar(shape[shape.length - 1], 'int32');
    return b.typed('OneHot', [indices, depth, b.scalar(on, dtype), b.scalar(off, dtype)], dtype, {
      TI: INDEX,
    });
  },
  UnsortedSegmentSum: (b, values, { shape, dtype }) =>
    b.typed('UnsortedSegmentSum', [...values, b.scalar(shape[0], 'int32')], dtype, { Tindices: INDEX }),

  BatchMatMul(
    b,
    [left, right, bias],
    {
      shape,
      attributes: {
        transpose: [first, second],
      },
    },
  ) {
    const product = b.product([left, right], (operands, type) =>
      shape.length === 2
        ? b.typed('MatMul', operands, type, { transpose_a: first, transpose_b: second })
        : b.typed('BatchMatMulV2', operands, type, { adj_x: first, adj_y: second }),
    );
    return bias ? b.typed('BiasAdd', [product, bias], 'float32') : product;
  },
} satisfies SomeLowerings<Builder>;
