// The TensorFlow.js kernels that can be traced, and the graph operations that each one becomes.
import type { backend_util } from '@tensorflow/tfjs';
import { range } from '../common/collections.ts';
import type { DType, Shape } from './arrays.ts';
import type { Operation, Window } from './graph.ts';
import {
  broadcastShape,
  cast,
  concat,
  elementwise,
  fill,
  operation,
  reshape,
  slice,
  sliceAlong,
} from './operations.ts';
import { tf } from './tf.ts';

type Pair = [number, number];
type Shape4 = [number, number, number, number];

/** The attributes that TensorFlow.js passes to the kernels below. Each kernel gets only its own. */
export interface KernelAttributes {
  alpha: number;
  axis: number;
  batchDims: number;
  begin: number | number[];
  clipValueMax: number;
  clipValueMin: number;
  constantValue: number;
  dataFormat?: string;
  depth: number;
  dilations?: number | Pair;
  dim: number;
  dimRoundingMode?: 'floor' | 'round' | 'ceil';
  dims: number | number[];
  dtype: DType;
  filterShape: Shape4;
  filterSize: number | Pair;
  inputShape: Shape4;
  keepDims: boolean;
  numOrSizeSplits: number | number[];
  numSegments: number;
  offValue: number;
  onValue: number;
  pad: 'same' | 'valid' | number;
  paddings: Pair[];
  perm: number[];
  reps: number[];
  shape: number[];
  size: number | number[];
  strides: number | Pair;
  transposeA: boolean;
  transposeB: boolean;
  value: number;
}

type Kernel = (inputs: Record<string, Operation>, attributes: KernelAttributes) => Operation | Operation[];

export const FLOAT_FUNCTIONS: readonly string[] =
  'Abs Neg Exp Log Log1p Sqrt Rsqrt Square Reciprocal Tanh Sigmoid Erf Relu Softplus Sin Cos Floor Round Sign'.split(
    ' ',
  );
export const ARITHMETIC: readonly string[] = 'Add Sub Multiply RealDiv Maximum Minimum Pow'.split(' ');
export const COMPARISONS: readonly string[] =
  'Greater GreaterEqual Less LessEqual Equal NotEqual LogicalAnd LogicalOr'.split(' ');

const KEEPS_INTEGERS = ['Abs', 'Neg', 'Square', 'Sign'];

function each(names: readonly string[], make: (name: string) => Kernel): Record<string, Kernel> {
  return Object.fromEntries(names.map((name) => [name, make(name)]));
}

function axesOf(axis: number | number[] | undefined, shape: Shape): number[] {
  return tf.util.parseAxisParam(axis ?? range(shape.length), [...shape]).sort((a, b) => a - b);
}

function expandDims(x: Operation, axis: number): Operation {
  return reshape(x, x.shape.toSpliced(axis < 0 ? axis + x.shape.length + 1 : axis, 0, 1));
}

function reduction(op: string): Kernel {
  return ({ x }, { axis, keepDims }) => {
    const axes = axesOf(axis, x.shape);
    const input = op === 'Mean' ? cast(x, 'float32') : x;
    const kept = x.shape.map((length, index) => (axes.includes(index) ? 1 : length));
    const spec = { shape: kept, dtype: op === 'ArgMax' ? 'int32' : input.dtype } as const;
    const reduced = axes.length === 0 ? input : operation(op, [input], spec, { axes });
    return keepDims
      ? reduced
      : reshape(
          reduced,
          x.shape.filter((_, index) => !axes.includes(index)),
        );
  };
}

function windowOf(info: backend_util.Conv2DInfo): Window {
  return {
    input: [info.inHeight, info.inWidth],
    output: [info.outHeight, info.outWidth],
    kernel: [info.filterHeight, info.filterWidth],
    stride: [info.strideHeight, info.strideWidth],
    dilation: [info.dilationHeight, info.dilationWidth],
    padding: [info.padInfo.top, info.padInfo.left],
  };
}

function convolution(input: Shape, filter: Shape, attributes: KernelAttributes): Window {
  const { strides, dilations = 1, pad, dimRoundingMode, dataFormat = 'NHWC' } = attributes;
  if (dataFormat !== 'NHWC') throw new Error('Convolutions take images as height × width × channels (NHWC).');
  const shapes = [input as Shape4, filter as Shape4] as const;
  return windowOf(tf.backend_util.computeConv2DInfo(...shapes, strides, dilations, pad, dimRoundingMode));
}

function pooling(input: Shape, { filterSize, strides, pad, dimRoundingMode }: KernelAttributes): Window {
  return windowOf(
    tf.backend_util.computePool2DInfo(input as Shape4, filterSize, strides, 1, pad, dimRoundingMode),
  );
}

function windowed(op: string, inputs: Operation[], shape: Shape, window: Window): Operation {
  return operation(op, inputs, { shape, dtype: 'float32' }, { window });
}

function pool(op: string, x: Operation, attributes: KernelAttributes): Operation {
  const window = pooling(x.shape, attributes);
  return windowed(op, [x], [x.shape[0], ...window.output, x.shape[3]], window);
}

const pointwiseKernels: Record<string, Kernel> = {
  ...each(FLOAT_FUNCTIONS, (op) => ({ x }) => {
    const input = KEEPS_INTEGERS.includes(op) ? x : cast(x, 'float32');
    return operation(op, [input], input);
  }),
  ...each(
    ARITHMETIC,
    (op) =>
      ({ a, b }) =>
        elementwise(op, [a, b], a.dtype),
  ),
  ...each(
    COMPARISONS,
    (op) =>
      ({ a, b }) =>
        elementwise(op, [a, b], 'bool'),
  ),
  Identity: ({ x }) => x,
  Cast: ({ x }, { dtype }) => cast(x, dtype),
  LogicalNot: ({ x }) => operation('LogicalNot', [x], x),
  Step: ({ x }, { alpha }) => operation('Step', [x], x, { value: alpha }),
  LeakyRelu: ({ x }, { alpha }) => operation('LeakyRelu', [x], x, { value: alpha }),
  ClipByValue: ({ x }, { clipValueMin, clipValueMax }) =>
    operation('ClipByValue', [x], x, { bounds: [clipValueMin, clipValueMax] }),
  Select: ({ condition, t, e }) => elementwise('Select', [condition, t, cast(e, t.dtype)], t.dtype),
  AddN: (terms) =>
    Object.values(terms).reduce((total, term) => elementwise('Add', [total, term], total.dtype)),
  Fill: (_, { shape, value, dtype }) => fill({ shape, dtype: dtype ?? 'float32' }, value),
  ZerosLike: ({ x }) => fill(x, 0),
  OnesLike: ({ x }) => fill(x, 1),
};

const layoutKernels: Record<string, Kernel> = {
  Reshape: ({ x }, { shape }) => reshape(x, shape),
  ExpandDims: ({ input }, { dim }) => expandDims(input, dim),
  Transpose: ({ x }, { perm }) =>
    operation('Transpose', [x], { shape: perm.map((axis) => x.shape[axis]), dtype: x.dtype }, { axes: perm }),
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
    return operation('PadV2', [x], { shape, dtype: x.dtype }, { offsets, value: constantValue });
  },
  GatherV2: ({ x, indices }, attributes) => {
    if (attributes.batchDims)
      throw new Error('gather cannot be compiled with batchDims. Flatten the batch first.');
    const [axis] = axesOf(attributes.axis, x.shape);
    const shape = x.shape.toSpliced(axis, 1, ...indices.shape);
    return operation('GatherV2', [x, indices], { shape, dtype: x.dtype }, { axis });
  },
  UnsortedSegmentSum: ({ x, segmentIds }, { numSegments }) => {
    const shape = [numSegments, ...x.shape.slice(segmentIds.shape.length)];
    return operation('UnsortedSegmentSum', [x, segmentIds], { shape, dtype: x.dtype });
  },
  OneHot: ({ indices }, { depth, onValue, offValue, dtype }) =>
    operation(
      'OneHot',
      [indices],
      { shape: [...indices.shape, depth], dtype },
      { bounds: [offValue, onValue] },
    ),
};

const networkKernels: Record<string, Kernel> = {
  ...each(['Sum', 'Mean', 'Max', 'Min', 'ArgMax'], reduction),
  Softmax: ({ logits }) => operation('Softmax', [logits], logits),
  BatchMatMul: ({ a, b }, { transposeA, transposeB }) => {
    const [rows, inner] = transposeA ? a.shape.slice(-2).reverse() : a.shape.slice(-2);
    const [depth, columns] = transposeB ? b.shape.slice(-2).reverse() : b.shape.slice(-2);
    if (inner !== depth) throw new Error(`The shapes [${a.shape}] and [${b.shape}] cannot be multiplied.`);
    const shape = [...broadcastShape([a.shape.slice(0, -2), b.shape.slice(0, -2)]), rows, columns];
    return operation(
      'BatchMatMul',
      [a, b],
      { shape, dtype: 'float32' },
      { transpose: [transposeA, transposeB] },
    );
  },
  Conv2D: ({ x, filter }, attributes) => {
    const window = convolution(x.shape, filter.shape, attributes);
    return windowed('Conv2D', [x, filter], [x.shape[0], ...window.output, filter.shape[3]], window);
  },
  Conv2DBackpropFilter: ({ x, dy }, attributes) => {
    const window = convolution(x.shape, attributes.filterShape, attributes);
    return windowed('Conv2DBackpropFilter', [x, dy], attributes.filterShape, window);
  },
  Conv2DBackpropInput: ({ dy, filter }, attributes) => {
    const window = convolution(attributes.inputShape, filter.shape, attributes);
    return windowed('Conv2DBackpropInput', [dy, filter], attributes.inputShape, window);
  },
  MaxPool: ({ x }, attributes) => pool('MaxPool', x, attributes),
  AvgPool: ({ x }, attributes) => pool('AvgPool', x, attributes),
  MaxPoolGrad: ({ dy, input, output }, attributes) =>
    windowed('MaxPoolGrad', [dy, input, output], input.shape, pooling(input.shape, attributes)),
  AvgPoolGrad: ({ dy, input }, attributes) =>
    windowed('AvgPoolGrad', [dy], input.shape, pooling(input.shape, attributes)),
};

export const KERNELS: Readonly<Record<string, Kernel>> = {
  ...pointwiseKernels,
  ...layoutKernels,
  ...networkKernels,
};
