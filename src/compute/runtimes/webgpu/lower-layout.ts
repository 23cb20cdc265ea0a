// Moving, summing and convolving, where the standard lowering would leave the GPU, not repeat, or keep most of it idle.
import { range } from '../../../common/collections.ts';
import { ints, sameShape, sizeOf } from '../../../tensors/arrays.ts';
import type { Operation } from '../../ir/graph.ts';
import { applyLowering, type SomeLowerings } from '../../ir/lowering.ts';
import { forEachOp, paddingAfter } from '../../ir/ops.ts';
import type { Builder, Value } from '../onnx/builder.ts';
import { SMALL_TABLE } from '../onnx/lower-layout.ts';
import { columnsOf } from '../onnx/lower-windows.ts';
import { LOWERINGS } from '../onnx/lowerings.ts';

/** One workgroup computes each sum, so a longer one is taken in rows of this length. */
const LONGEST_SUM = 4096;
/** The rows that are added to a table at a time. Each is compared with all the others. */
const ROWS_AT_ONCE = 1024;
/** A filter's gradient is a sum over all pixels, and is taken in parts of at least this many. */
const FEWEST_PIXELS = 512;
/** The most numbers in all those parts together. */
const MOST_PARTIAL_SUMS = 2 ** 21;

const counting = (b: Builder, length: number): Value => b.constant(ints([length], range(length)));

/** The positions that a slice or a reversal takes along an axis. Nothing if that is all of them, in order. */
function positionsOf(target: Operation<'Slice' | 'Reverse'>, axis: number): number[] | undefined {
  const all = range(target.shape[axis]);
  if (target.op === 'Reverse') return target.attributes.axes.includes(axis) ? all.reverse() : undefined;
  if (all.length === target.inputs[0].shape[axis]) return undefined;
  return all.map((at) => at + target.attributes.offsets[axis]);
}

/** The provider slices only floats. */
function picked(b: Builder, [x]: Value[], target: Operation<'Slice' | 'Reverse'>): Value | undefined {
  if (target.dtype === 'float32') return undefined;
  return target.shape.reduce((value: Value, length, axis) => {
    const positions = positionsOf(target, axis);
    return positions ? b.node('Gather', [value, b.constant(ints([length], positions))], { axis }) : value;
  }, x);
}

/** Truth values and bytes are moved as integers. */
function widened(b: Builder, values: Value[], target: Operation): Value | undefined {
  if (target.dtype === 'float32' || target.dtype === 'int32') return undefined;
  const integers = values.map((x) => b.cast(x, 'int32'));
  return b.cast(applyLowering(LOWERINGS, b, integers, { ...target, dtype: 'int32' }) as Value, target.dtype);
}

/**
 * A scatter adds in no fixed order. So the first row with each id gets the sum of all that have it, by a matrix product,
 * and the others get zeros.
 */
function addRows(b: Builder, table: Value, terms: Value, ids: Value, [count, width]: number[]): Value {
  const column = b.reshape(ids, [count, 1]);
  const isSame = b.node('Equal', [column, ids]);
  const places = b.node('Where', [isSame, counting(b, count), b.scalar(count, 'int32')]);
  const firsts = b.node('ReduceMin', [places, b.integers([1])]);
  const owners = b.cast(b.node('Equal', [firsts, counting(b, count)]), 'float32');
  const sums = b.node('Gemm', [owners, terms], { transA: 1 });
  const rows = b.node('Expand', [column, b.integers([count, width])]);
  return b.node('ScatterElements', [table, rows, sums], { axis: 0, reduction: 'add' });
}

/** Whether the provider's own convolution is right for it. The others become matrix products. */
function suitsConv({ inputs, attributes: { window } }: Operation<'Conv2D'>): boolean {
  const { input, kernel, stride, padding } = window;
  // It can neither crop the image nor stop early.
  const fits = paddingAfter(window).every((after, axis) => padding[axis] >= 0 && after > -stride[axis]);
  // It reads such channels three at a time, and misplaces all but the first three.
  const channels = inputs[0].shape[3];
  const isByThrees = channels > 3 && channels % 3 === 0 && channels % 4 !== 0;
  // For an image of the filter's size, it overlooks dilation and the padding after the last row.
  return fits && !isByThrees && !sameShape(input, kernel) && sizeOf(kernel) > 1;
}

export const LAYOUT = {
  ...forEachOp(['Transpose', 'Concat', 'Tile', 'PadV2'], () => widened),
  Slice: picked,
  Reverse: picked,

  // The provider's own gives int64, which it cannot cast.
  ArgMax(b, [x], { inputs: [{ shape }], attributes: { axes } }) {
    const length = shape[axes[0]];
    const positions = b.reshape(
      counting(b, length),
      shape.map((_, axis) => (axis === axes[0] ? length : 1)),
    );
    const isLess = b.node('Less', [x, b.node('ReduceMax', [x, b.integers(axes)])]);
    const candidates = b.node('Where', [isLess, b.scalar(length - 1, 'int32'), positions]);
    return b.node('ReduceMin', [candidates, b.integers(axes)]);
  },

  Sum(b, [x], { inputs, shape, dtype }) {
    const size = sizeOf(inputs[0].shape);
    if (sizeOf(shape) > 1 || size <= 4 * LONGEST_SUM) return undefined;
    const rows = Math.ceil(size / LONGEST_SUM);
    const [flat, missing] = [b.reshape(x, [size]), rows * LONGEST_SUM - size];
    const whole = missing ? b.node('Pad', [flat, b.integers([0, missing]), b.scalar(0, dtype)]) : flat;
    const byRow = b.node('ReduceSum', [b.reshape(whole, [rows, LONGEST_SUM]), b.integers([1])]);
    return b.reshape(b.node('ReduceSum', [byRow]), shape);
  },

  UnsortedSegmentSum(b, [x, ids], { inputs, shape }) {
    if (shape[0] <= SMALL_TABLE) return undefined;
    const [count, width] = [sizeOf(inputs[1].shape), sizeOf(shape.slice(1))];
    // A negative id counts from the end.
    const given = b.reshape(ids, [count]);
    const wrapped = b.node('Add', [given, b.scalar(shape[0], 'int32')]);
    const rows = b.node('Where', [b.node('Less', [given, b.scalar(0, 'int32')]), wrapped, given]);
    let table = b.node('Expand', [b.scalar(0), b.integers([shape[0], width])]);
    for (let start = 0; start < count; start += ROWS_AT_ONCE) {
      const length = Math.min(ROWS_AT_ONCE, count - start);
      const positions = b.constant(
        ints(
          [length],
          range(length).map((at) => start + at),
        ),
      );
      const part = (whole: Value): Value => (length === count ? whole : b.node('Gather', [whole, positions]));
      table = addRows(b, table, part(b.reshape(x, [count, width])), part(rows), [length, width]);
    }
    return b.reshape(table, shape);
  },

  Conv2D(b, [x, filter, ...bias], target) {
    if (!suitsConv(target)) return undefined;
    const { window } = target.attributes;
    const { stride, dilation, padding } = window;
    const pads = [...padding, ...paddingAfter(window).map((rows) => Math.max(rows, 0))];
    const inputs = [x, b.node('Transpose', [filter], { perm: [3, 2, 0, 1] }), ...bias];
    return b.node('com.ms.internal.nhwc.Conv', inputs, { pads, strides: stride, dilations: dilation });
  },

  Conv2DBackpropFilter(b, [x, dy], { inputs, shape, attributes: { window } }) {
    const [pixels, filters] = [sizeOf(inputs[1].shape.slice(0, -1)), shape[3]];
    const most = Math.floor(Math.min(pixels / FEWEST_PIXELS, MOST_PARTIAL_SUMS / sizeOf(shape)));
    const parts = range(most + 1).findLast((count) => count > 1 && pixels % count === 0);
    if (!parts) return undefined;
    const columns = b.reshape(columnsOf(b, x, inputs[0].shape, window), [parts, pixels / parts, -1]);
    const byFilter = b.node('Transpose', [b.reshape(dy, [parts, -1, filters])], { perm: [0, 2, 1] });
    const total = b.node('ReduceSum', [b.node('MatMul', [byFilter, columns]), b.integers([0])], {
      keepdims: 0,
    });
    return b.reshape(b.node('Transpose', [total], { perm: [1, 0] }), shape);
  },
} satisfies SomeLowerings<Builder, Value | undefined>;
