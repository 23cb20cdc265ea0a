// Resizing and the rarer convolutions, made of gathers and products.
import { range } from '../../../common/collections.ts';
import type { Pair, Window } from '../../ir/ops.ts';
import { type Tensor, tf } from '../../tf.ts';
import { alongAxis, withEpilogue } from './algebra.ts';
import type { Composite, KernelAttributes, Shape4 } from './kernel.ts';
import { convolution } from './windows.ts';

type Images = Parameters<typeof tf.conv2d>[0];
type Filter = Parameters<typeof tf.conv2d>[1];

/** How much of one old pixel goes into one new pixel, along an axis of `from` pixels that becomes `to`. */
type Blend = (old: number, fresh: number, from: number, to: number, attributes: KernelAttributes) => number;

function ratio(from: number, to: number, { alignCorners }: KernelAttributes): number {
  return alignCorners && to > 1 ? (from - 1) / (to - 1) : from / to;
}

const bilinear: Blend = (old, fresh, from, to, attributes) => {
  const half = attributes.halfPixelCenters ? 0.5 : 0;
  const source = ratio(from, to, attributes) * (fresh + half) - half;
  return Math.max(0, 1 - Math.abs(Math.min(Math.max(source, 0), from - 1) - old));
};

const nearest: Blend = (old, fresh, from, to, attributes) => {
  const source = ratio(from, to, attributes) * (fresh + (attributes.halfPixelCenters ? 0.5 : 0));
  return +(old === Math.min(from - 1, attributes.alignCorners ? Math.round(source) : Math.floor(source)));
};

/** Resizes each axis by a matrix product. The gradient, which is given `dy`, takes the transposed matrices. */
function resize(blend: Blend): Composite {
  return ({ images, dy }, attributes) =>
    [1, 2].reduce((x, axis) => {
      const [from, to] = [images.shape[axis], dy?.shape[axis] ?? (attributes.size as Pair)[axis - 1]];
      const matrix = dy
        ? range(to).map((fresh) => range(from).map((old) => blend(old, fresh, from, to, attributes)))
        : range(from).map((old) => range(to).map((fresh) => blend(old, fresh, from, to, attributes)));
      return alongAxis(x, axis, matrix);
    }, dy ?? images);
}

/** For each tap of the window, and each axis: the input position under each output position. */
function tapsOf({ output, kernel, stride, dilation, padding }: Window): number[][][] {
  const along = (axis: number, tap: number): number[] =>
    range(output[axis]).map((position) => position * stride[axis] + tap * dilation[axis] - padding[axis]);
  return range(kernel[0]).flatMap((row) =>
    range(kernel[1]).map((column) => [along(0, row), along(1, column)]),
  );
}

/** The given rows and columns of each image, with zeros for those that lie outside it. */
function pick(images: Tensor, positions: number[][]): Tensor {
  return [1, 2].reduce((x, axis) => {
    const length = x.shape[axis];
    const inside = positions[axis - 1].map((at) => (at >= 0 && at < length ? at : length));
    const padded = tf.pad(
      x,
      range(4).map((each): Pair => [0, +(each === axis)]),
    );
    return tf.gather(inside.includes(length) ? padded : x, tf.tensor1d(inside, 'int32'), axis);
  }, images);
}

/** Each tap's weights, as [channels, multiplier]. */
function byTap(filter: Tensor): Tensor[] {
  return tf.unstack(tf.reshape(filter, [-1, ...filter.shape.slice(2)]));
}

function depthwise(x: Tensor, filter: Tensor, attributes: KernelAttributes): Tensor {
  const weights = byTap(filter);
  const terms = tapsOf(convolution(x.shape, filter.shape, attributes)).map((positions, tap) =>
    tf.mul(tf.expandDims(pick(x, positions), 4), weights[tap]),
  );
  return tf.reshape(tf.addN(terms), [...terms[0].shape.slice(0, 3), -1]);
}

function byChannel(dy: Tensor, channels: number): Tensor {
  return tf.reshape(dy, [...dy.shape.slice(0, 3), channels, -1]);
}

export const imageComposites: Record<string, Composite> = {
  ResizeBilinear: resize(bilinear),
  ResizeBilinearGrad: resize(bilinear),
  ResizeNearestNeighbor: resize(nearest),
  ResizeNearestNeighborGrad: resize(nearest),
  FusedConv2D(inputs, attributes) {
    const { strides, pad, dataFormat, dilations, dimRoundingMode } = attributes;
    const operands = [inputs.x as Images, inputs.filter as Filter] as const;
    const product = tf.conv2d(...operands, strides, pad, dataFormat as 'NHWC', dilations, dimRoundingMode);
    return withEpilogue(product, inputs, attributes);
  },
  DepthwiseConv2dNative: ({ x, filter }, attributes) => depthwise(x, filter, attributes),
  FusedDepthwiseConv2D: (inputs, attributes) =>
    withEpilogue(depthwise(inputs.x, inputs.filter, attributes), inputs, attributes),
  DepthwiseConv2dNativeBackpropFilter({ x, dy }, attributes) {
    const { filterShape } = attributes;
    const sums = tapsOf(convolution(x.shape, filterShape, attributes)).map((positions) =>
      tf.sum(tf.mul(tf.expandDims(pick(x, positions), 4), byChannel(dy, filterShape[2])), [0, 1, 2]),
    );
    return tf.reshape(tf.stack(sums), filterShape);
  },
  DepthwiseConv2dNativeBackpropInput({ dy, filter }, attributes) {
    const window = convolution(attributes.inputShape, filter.shape as Shape4, attributes);
    const weights = byTap(filter);
    const terms = tapsOf(window).map((positions, tap) => {
      const readers = positions.map((read, axis) => range(window.input[axis]).map((at) => read.indexOf(at)));
      return pick(tf.sum(tf.mul(byChannel(dy, attributes.inputShape[3]), weights[tap]), 4), readers);
    });
    return tf.addN(terms);
  },
};
