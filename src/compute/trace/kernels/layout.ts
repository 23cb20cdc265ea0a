// Kernels that move elements about.
import { range } from '../../../common/collections.ts';
import { floats, ints, sameShape, sizeOf } from '../../../tensors/arrays.ts';
import type { Operation } from '../../ir/graph.ts';
import {
  concat,
  constant,
  elementwise,
  operation,
  pad,
  reshape,
  slice,
  sliceAlong,
  transpose,
} from '../../ir/operations.ts';
import { tf } from '../../tf.ts';
import { axesOf, type Composite, type Kernel } from './kernel.ts';

function expandDims(x: Operation, axis: number): Operation {
  return reshape(x, x.shape.toSpliced(axis < 0 ? axis + x.shape.length + 1 : axis, 0, 1));
}

function gather(x: Operation, indices: Operation, axis: number): Operation {
  const shape = x.shape.toSpliced(axis, 1, ...indices.shape);
  if (x.shape[axis] === 0 && sizeOf(shape) > 0)
    throw new Error('There is nothing to gather from an empty axis.');
  return operation('GatherV2', [x, indices], { shape, dtype: x.dtype }, { axis });
}

/** Each entry of the batch has indices of its own. Moved along by their entry's start, they index the flattened batch. */
function gatherByBatch(x: Operation, indices: Operation, axis: number): Operation {
  const entries = sizeOf(x.shape.slice(0, axis));
  const starts = ints(
    [entries, 1],
    range(entries).map((entry) => entry * x.shape[axis]),
  );
  const moved = elementwise('Add', [reshape(indices, [entries, -1]), constant(starts)], 'int32');
  return gather(reshape(x, [-1, ...x.shape.slice(axis + 1)]), reshape(moved, indices.shape), 0);
}

export const layoutKernels: Record<string, Kernel> = {
  Reshape: ({ x }, { shape }) => reshape(x, shape),
  ExpandDims: ({ input }, { dim }) => expandDims(input, dim),
  Transpose: ({ x }, { perm }) => transpose(x, perm),
  Reverse: ({ x }, { dims }) => operation('Reverse', [x], x, { axes: axesOf(dims, x.shape) }),
  Tile: ({ x }, { reps }) =>
    operation('Tile', [x], { shape: x.shape.map((length, axis) => length * reps[axis]), dtype: x.dtype }),
  Concat: (parts, { axis }) => concat(Object.values(parts), axesOf(axis, parts[0].shape)[0]),
  Pack: (parts, { axis }) => {
    const expanded = Object.values(parts).map((part) => expandDims(part, axis));
    return concat(expanded, axesOf(axis, expanded[0].shape)[0]);
  },
  Unpack: ({ value }, attributes) => {
    const [axis] = axesOf(attributes.axis, value.shape);
    const shape = value.shape.toSpliced(axis, 1);
    return range(value.shape[axis]).map((index) => reshape(sliceAlong(value, axis, index, 1), shape));
  },
  Slice: ({ x }, { begin, size }) => {
    const info = { dataId: x, shape: [...x.shape], dtype: 'float32' as const };
    const [offsets, shape] = tf.slice_util.parseSliceParams(info, begin, size);
    tf.slice_util.assertParamsValid(info, offsets, shape);
    return slice(x, offsets, shape);
  },
  SplitV: ({ x }, attributes) => {
    const [axis] = axesOf(attributes.axis, x.shape);
    const info = { dataId: x, shape: [...x.shape], dtype: 'float32' as const };
    let end = 0;
    return tf.backend_util.prepareSplitSize(info, attributes.numOrSizeSplits, axis).map((length) => {
      end += length;
      return sliceAlong(x, axis, end - length, length);
    });
  },
  PadV2: ({ x }, { paddings, constantValue }) => {
    const shape = x.shape.map((length, axis) => paddings[axis][0] + length + paddings[axis][1]);
    const offsets = paddings.map(([before]) => before);
    return pad(x, offsets, shape, constantValue);
  },
  GatherV2: ({ x, indices }, attributes) => {
    const [axis] = axesOf(attributes.axis, x.shape);
    if (!attributes.batchDims) return gather(x, indices, axis);
    if (attributes.batchDims !== axis)
      throw new Error('gather can be compiled with batchDims only on the axis after the batch.');
    return gatherByBatch(x, indices, axis);
  },
  Range(_, { start, stop, step, dtype }) {
    const stride = stop < start && step === 1 ? -1 : step;
    const values = range(Math.max(0, Math.ceil((stop - start) / stride))).map((at) => start + at * stride);
    return constant((dtype === 'int32' ? ints : floats)([values.length], values));
  },
  LinSpace: (_, { start, stop, num }) =>
    constant(
      floats(
        [num],
        range(num).map((at) => start + (at * (stop - start)) / Math.max(1, num - 1)),
      ),
    ),
  UnsortedSegmentSum: ({ x, segmentIds }, { numSegments }) => {
    if (!sameShape(segmentIds.shape, x.shape.slice(0, segmentIds.shape.length)))
      throw new Error(`Segment ids of the shape [${segmentIds.shape}] do not fit rows of [${x.shape}].`);
    const shape = [numSegments, ...x.shape.slice(segmentIds.shape.length)];
    return operation('UnsortedSegmentSum', [x, segmentIds], { shape, dtype: x.dtype });
  },
  OneHot: ({ indices }, { depth, onValue: on, offValue: off, dtype }) =>
    operation('OneHot', [indices], { shape: [...indices.shape, depth], dtype }, { on, off }),
};

export const layoutComposites: Record<string, Composite> = {
  SpaceToBatchND({ x }, { blockShape, paddings }) {
    const { getReshaped, getPermuted, getReshapedPermuted } = tf.backend_util;
    const padded = tf.pad(
      x,
      range(x.rank).map((axis) => paddings[axis - 1] ?? [0, 0]),
    );
    const split = getReshaped(padded.shape, blockShape, sizeOf(blockShape), false);
    const moved = tf.transpose(
      tf.reshape(padded, split),
      getPermuted(split.length, blockShape.length, false),
    );
    return tf.reshape(moved, getReshapedPermuted(padded.shape, blockShape, sizeOf(blockShape), false));
  },
  BatchToSpaceND({ x }, { blockShape, crops }) {
    const { getReshaped, getPermuted, getReshapedPermuted, getSliceBeginCoords, getSliceSize } =
      tf.backend_util;
    const split = getReshaped(x.shape, blockShape, sizeOf(blockShape));
    const moved = tf.transpose(tf.reshape(x, split), getPermuted(split.length, blockShape.length));
    const whole = tf.reshape(moved, getReshapedPermuted(x.shape, blockShape, sizeOf(blockShape)));
    const axes = blockShape.length;
    return tf.slice(whole, getSliceBeginCoords(crops, axes), getSliceSize(whole.shape, crops, axes));
  },
};
