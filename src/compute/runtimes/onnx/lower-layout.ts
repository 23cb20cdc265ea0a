// Operations that move elements about, reduce them, or multiply matrices.

import { range } from '../../../common/collections.ts';
import { ints, type Shape, sizeOf } from '../../../tensors/arrays.ts';
import type { Lowering, SomeLowerings } from '../../ir/lowering.ts';
import type { ReductionOp } from '../../ir/ops.ts';
import type { Builder, Value } from './builder.ts';

/** Up to this many rows, a product with a one-hot matrix is faster than a scatter. */
export const SMALL_TABLE = 256;

const BEFORE_FIRST = -(2 ** 31);

/** Joins neighbouring axes that are all reduced or all kept: ONNX Runtime has fast paths for up to three. */
function mergeAxes(shape: Shape, axes: readonly number[]): { shape: number[]; axes: number[] } {
  const merged: { shape: number[]; axes: number[] } = { shape: [], axes: [] };
  for (const [axis, length] of shape.entries()) {
    if (axis > 0 && axes.includes(axis) === axes.includes(axis - 1)) {
      merged.shape[merged.shape.length - 1] *= length;
      continue;
    }
    if (axes.includes(axis)) merged.axes.push(merged.shape.length);
    merged.shape.push(length);
  }
  return merged;
}

function reduction(name: string): Lowering<Builder, ReductionOp> {
  return (b, [x], { inputs, attributes, shape }) => {
    const merged = mergeAxes(inputs[0].shape, attributes.axes);
    return b.reshape(b.node(name, [b.reshape(x, merged.shape), b.integers(merged.axes)]), shape);
  };
}

/** [count, depth], true where the column is the row's index. An index out of range gives no column. */
function hotMask(b: Builder, indices: Value, depth: number): Value {
  return b.node('Equal', [b.reshape(indices, [-1, 1]), b.constant(ints([depth], range(depth)))]);
}

function swapLastAxes(b: Builder, x: Value, rank: number): Value {
  return b.node('Transpose', [x], { perm: [...range(rank - 2), rank - 1, rank - 2] });
}

export const LAYOUT = {
  Reshape: (b, [x], { shape }) => b.reshape(x, shape),
  Broadcast: (b, [x], { shape }) => b.node('Expand', [x, b.integers(shape)]),
  Transpose: (b, [x], { attributes }) => b.node('Transpose', [x], { perm: attributes.axes }),
  Concat: (b, parts, { attributes }) => b.node('Concat', parts, { axis: attributes.axis }),
  GatherV2: (b, inputs, { attributes }) => b.node('Gather', inputs, { axis: attributes.axis }),
  Tile: (b, [x], { inputs, shape }) =>
    b.node('Tile', [x, b.integers(shape.map((length, axis) => length / inputs[0].shape[axis]))]),
  Slice: (b, [x], { shape, attributes: { offsets } }) =>
    b.node('Slice', [x, b.integers(offsets), b.integers(offsets.map((start, axis) => start + shape[axis]))]),
  Reverse: (b, [x], { attributes: { axes } }) => {
    const forEachAxis = (value: number): Value => b.integers(axes.map(() => value));
    return b.node('Slice', [
      x,
      forEachAxis(-1),
      forEachAxis(BEFORE_FIRST),
      b.integers(axes),
      forEachAxis(-1),
    ]);
  },
  PadV2: (b, [x], { inputs, shape, dtype, attributes: { offsets, value } }) => {
    const after = shape.map((length, axis) => length - inputs[0].shape[axis] - offsets[axis]);
    return b.node('Pad', [x, b.integers([...offsets, ...after]), b.scalar(value, dtype)]);
  },
  OneHot: (b, [indices], { shape, dtype, attributes: { on, off } }) => {
    const mask = hotMask(b, indices, shape[shape.length - 1]);
    const isPlain = off === 0 && on === 1;
    const hot = isPlain
      ? b.cast(mask, dtype)
      : b.node('Where', [mask, b.scalar(on, dtype), b.scalar(off, dtype)]);
    return b.reshape(hot, shape);
  },
  UnsortedSegmentSum: (b, [x, ids], { inputs, shape }) => {
    const [count, width] = [sizeOf(inputs[1].shape), sizeOf(shape.slice(1))];
    const terms = b.reshape(x, [count, width]);
    if (shape[0] <= SMALL_TABLE) {
      const hot = b.cast(hotMask(b, ids, shape[0]), 'float32');
      return b.reshape(b.node('Gemm', [hot, terms], { transA: 1 }), shape);
    }
    // Not ScatterND: it adds from several threads at once, in no fixed order.
    const rows = b.node('Expand', [b.reshape(ids, [count, 1]), b.integers([count, width])]);
    const zeros = b.node('Expand', [b.scalar(0), b.integers([shape[0], width])]);
    return b.reshape(b.node('ScatterElements', [zeros, rows, terms], { axis: 0, reduction: 'add' }), shape);
  },
  Sum: reduction('ReduceSum'),
  Mean: reduction('ReduceMean'),
  Max: reduction('ReduceMax'),
  Min: reduction('ReduceMin'),
  ArgMax: (b, [x], { attributes: { axes } }) => b.cast(b.node('ArgMax', [x], { axis: axes[0] }), 'int32'),
  Softmax: (b, [x]) => b.node('Softmax', [x], { axis: -1 }),
  BatchMatMul: (b, values, { inputs, shape, attributes: { transpose } }) => {
    if (shape.length === 2) return b.node('Gemm', values, { transA: +transpose[0], transB: +transpose[1] });
    const operands = values.map((x, side) =>
      transpose[side] ? swapLastAxes(b, x, inputs[side].shape.length) : x,
    );
    return b.node('MatMul', operands);
  },
} satisfies SomeLowerings<Builder>;
