// The pieces that architectures are made of. Each computes the same as its PyTorch namesake, and is initialised alike.
import { range } from '../../common/collections.ts';
import type { FusedOp, Pair } from '../../compute/ir/ops.ts';
import { normaliseBatch, standardise } from '../../compute/normalisation.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { fused } from '../../compute/trace/tracer.ts';
import { type Column, hasOwnIds, paddingOf } from '../../data/columns.ts';
import { sizeOf } from '../../tensors/arrays.ts';
import {
  type Blueprint,
  constantInit,
  type Initialiser,
  type Module,
  normalInit,
  type Pass,
  uniformInit,
  type WeightSpec,
} from '../blueprint.ts';

type Images = Parameters<typeof tf.maxPool>[0];

export interface LinearOptions {
  bias?: boolean;
  initialiser?: Initialiser;
  biasInitialiser?: Initialiser;
}

function declareLinear(
  blueprint: Blueprint,
  name: string,
  shape: number[],
  options: LinearOptions,
  outputs = shape[shape.length - 1],
): [string, Module] {
  const standard = uniformInit(1 / Math.sqrt(sizeOf(shape.slice(0, -1))));
  const weight = blueprint.weight(`${name}.weight`, shape, options.initialiser ?? standard, {
    form: 'matrix',
  });
  if (options.bias === false) return [weight, (x) => x];
  const bias = blueprint.weight(`${name}.bias`, [outputs], options.biasInitialiser ?? standard);
  return [weight, (x, pass) => tf.add(x, pass.weight(bias))];
}

/** Applies a function of matrices to the last axis. TensorFlow.js has no gradient for a batch times a matrix. */
export function onRows(x: Tensor, transform: (rows: Tensor) => Tensor): Tensor {
  const rows = transform(tf.reshape(x, [-1, x.shape[x.rank - 1]]));
  return tf.reshape(rows, [...x.shape.slice(0, -1), -1]);
}

export function dense(
  blueprint: Blueprint,
  name: string,
  inputs: number,
  units: number,
  options: LinearOptions = {},
): Module {
  const [weight, addBias] = declareLinear(blueprint, name, [inputs, units], options);
  return (x, pass) => onRows(x, (rows) => addBias(pass.multiply(rows, weight), pass));
}

export interface WindowOptions {
  kernel: number;
  stride: number;
  padding: number;
  /** The distance between the pixels that the window reads. Default: 1. */
  dilation?: number;
}

/** How many pixels a window spans. */
export function reachOf({ kernel, dilation = 1 }: WindowOptions): number {
  return dilation * (kernel - 1) + 1;
}

export function windowCount(length: number, window: WindowOptions): number {
  return Math.floor((length + 2 * window.padding - reachOf(window)) / window.stride) + 1;
}

export function conv2d(
  blueprint: Blueprint,
  name: string,
  channels: number,
  filters: number,
  options: WindowOptions & LinearOptions,
): Module {
  const { kernel, stride, padding, dilation = 1 } = options;
  const [weight, addBias] = declareLinear(blueprint, name, [kernel, kernel, channels, filters], options);
  return (x, pass) => {
    const filter = pass.weight(weight) as Parameters<typeof tf.conv2d>[1];
    const convolve = (step: number): Tensor =>
      tf.conv2d(x as Images, filter, step, padding, 'NHWC', dilation, 'floor');
    if (stride === 1 || dilation === 1) return addBias(convolve(stride), pass);
    // TensorFlow.js takes a stride or a dilation, but not both. A pool of one pixel does the stride.
    return addBias(tf.avgPool(convolve(1) as Images, 1, stride, 'valid'), pass);
  };
}

export interface TransposedOptions extends Omit<WindowOptions, 'dilation'> {
  /** Rows and columns that are added after the last. It is less than the stride. */
  outputPadding?: number;
}

export function transposedLength(length: number, options: TransposedOptions): number {
  const { kernel, stride, padding, outputPadding = 0 } = options;
  return (length - 1) * stride - 2 * padding + kernel + outputPadding;
}

/** Its weight is that of the convolution that it undoes: [height, width, out, in]. */
export function conv2dTranspose(
  blueprint: Blueprint,
  name: string,
  channels: number,
  filters: number,
  options: TransposedOptions & LinearOptions,
): Module {
  const { kernel, stride, padding } = options;
  const shape = [kernel, kernel, filters, channels];
  const [weight, addBias] = declareLinear(blueprint, name, shape, options, filters);
  return (x, pass) => {
    const filter = pass.weight(weight) as Parameters<typeof tf.conv2dTranspose>[1];
    const [height, width] = x.shape.slice(1, 3).map((length) => transposedLength(length, options));
    const grown = tf.conv2dTranspose(
      x as Images,
      filter,
      [x.shape[0], height, width, filters],
      stride,
      padding,
    );
    return addBias(grown, pass);
  };
}

export interface UpsampleOptions {
  /** Default: 2. */
  scale?: number;
  /** The height and width to reach, in place of a `scale`. */
  size?: readonly number[];
  mode?: 'nearest' | 'bilinear';
  alignCorners?: boolean;
}

export function upsampledSize(from: readonly number[], { scale = 2, size }: UpsampleOptions): Pair {
  return [size?.[0] ?? Math.floor(from[0] * scale), size?.[1] ?? Math.floor(from[1] * scale)];
}

export function upsample(options: UpsampleOptions = {}): Module {
  const { mode = 'nearest', alignCorners = false } = options;
  return (x) => {
    const [batch, height, width, channels] = x.shape;
    const size = upsampledSize([height, width], options);
    if (mode === 'bilinear') return tf.image.resizeBilinear(x as Images, size, alignCorners, !alignCorners);
    const [down, across] = [size[0] / height, size[1] / width];
    if (!Number.isInteger(down) || !Number.isInteger(across))
      return tf.image.resizeNearestNeighbor(x as Images, size);
    // Copying pixels is cheaper than the matrix products that a resize is compiled to.
    const rows = tf.reshape(tf.concat(Array(across).fill(x), 3), [batch, height, -1]);
    return tf.reshape(tf.concat(Array(down).fill(rows), 2), [batch, ...size, channels]);
  };
}

export function maxPool({ kernel, stride, padding }: WindowOptions): Module {
  return (x) => tf.maxPool(x as Images, kernel, stride, padding, 'floor');
}

/** The zeros of the padding count in the mean, which they do not in `tf.avgPool`. */
export function avgPool({ kernel, stride, padding }: WindowOptions): Module {
  const margins = [0, padding, padding, 0].map((margin): Pair => [margin, margin]);
  return (x) => tf.avgPool((padding > 0 ? tf.pad(x, margins) : x) as Images, kernel, stride, 0, 'floor');
}

/** The mean over every axis between the batch and the channels, leaving padding out. */
export const globalAvgPool: Module = (x, { paddingMask }) => {
  if (x.rank <= 2) return x;
  if (!paddingMask || x.rank > 3) return tf.mean(x, range(x.rank - 1).slice(1));
  return tf.div(tf.sum(tf.mul(x, tf.expandDims(paddingMask, 2)), 1), tf.sum(paddingMask, 1, true));
};

/** 1 for each token or tag of a column's batch, and 0 for its padding. */
export function paddingMaskOf(tokens: Tensor, column: Column | undefined): Tensor {
  return tf.cast(tf.notEqual(tokens, tf.scalar(paddingOf(column), 'int32')), 'float32');
}

/** Padding that is no token has no row in a table, so it takes the first. */
export function asRows(tokens: Tensor, column: Column): Tensor {
  return hasOwnIds(column) ? tf.maximum(tokens, tf.scalar(0, 'int32')) : tokens;
}

/** `plain`, or where the pass and the runtime allow it, what their kernel makes of the operands. */
export function withKernel(
  pass: Pass,
  kernel: FusedOp,
  operands: Tensor[],
  plain: Tensor,
  settings: number[] = [],
): Tensor {
  return pass.takesShortcuts ? fused(kernel, operands, settings, [plain])[0] : plain;
}

export const flatten: Module = (x) => tf.reshape(x, [x.shape[0], -1]);

export const ACTIVATIONS = {
  relu: (x) => tf.relu(x),
  gelu: (x, pass) =>
    withKernel(pass, 'Gelu', [x], tf.mul(tf.mul(x, 0.5), tf.add(tf.erf(tf.mul(x, Math.SQRT1_2)), 1))),
  tanh: (x) => tf.tanh(x),
  sigmoid: (x) => tf.sigmoid(x),
} satisfies Record<string, Module>;

/** `maskShape` may have axes of length 1, along which elements are dropped together. */
export function dropout(rate: number, maskShape = (shape: number[]): number[] => shape): Module {
  return (x, pass) =>
    pass.training && rate > 0 ? tf.mul(x, pass.mask(maskShape(x.shape), 1 - rate, 1 / (1 - rate))) : x;
}

export function embedding(
  blueprint: Blueprint,
  name: string,
  rows: number,
  size: number,
  { deviation = 1, vocabularyOf = 'tokens' }: Pick<WeightSpec, 'vocabularyOf'> & { deviation?: number } = {},
): Module {
  const table = blueprint.weight(`${name}.weight`, [rows, size], normalInit(deviation), {
    form: 'table',
    vocabularyOf,
  });
  return (ids, pass) =>
    tf.reshape(tf.gather(pass.weight(table), tf.reshape(ids, [-1])), [...ids.shape, size]);
}

/** The names of a norm's scale and shift. */
function declareAffine(blueprint: Blueprint, name: string, size: number, gain = 1): [string, string] {
  return [
    blueprint.weight(`${name}.weight`, [size], constantInit(gain)),
    blueprint.weight(`${name}.bias`, [size], constantInit(0)),
  ];
}

export function layerNorm(blueprint: Blueprint, name: string, size: number, eps = 1e-5): Module {
  const [weight, bias] = declareAffine(blueprint, name, size);
  return (x, pass) => {
    const plain = tf.add(tf.mul(standardise(x, eps), pass.weight(weight)), pass.weight(bias));
    return withKernel(pass, 'LayerNorm', [x, pass.weight(weight), pass.weight(bias)], plain, [eps]);
  };
}

export function rmsNorm(blueprint: Blueprint, name: string, size: number, eps: number): Module {
  const weight = blueprint.weight(`${name}.weight`, [size], constantInit(1));
  return (x, pass) => {
    const scale = tf.rsqrt(tf.add(tf.mean(tf.square(x), -1, true), eps));
    return tf.mul(tf.mul(x, scale), pass.weight(weight));
  };
}

interface BatchNorm {
  /** The names of its statistics. */
  runningMean: string;
  runningVariance: string;
  eps: number;
  /** The share of a batch's statistics in the stored ones, as in PyTorch. */
  momentum: number;
}

export function applyBatchNorm(x: Tensor, gain: Tensor, shift: Tensor, norm: BatchNorm, pass: Pass): Tensor {
  const { runningMean, runningVariance, eps, momentum } = norm;
  if (!pass.isLive(runningMean)) {
    const scale = tf.mul(tf.rsqrt(tf.add(pass.weight(runningVariance), eps)), gain);
    return tf.add(tf.mul(tf.sub(x, pass.weight(runningMean)), scale), shift);
  }
  const { value, mean, unbiasedVariance } = normaliseBatch(x, gain, shift, eps, pass.share);
  pass.observe(runningMean, mean, momentum);
  if (unbiasedVariance) pass.observe(runningVariance, unbiasedVariance, momentum);
  return value;
}

export function batchNorm(
  blueprint: Blueprint,
  name: string,
  size: number,
  { eps = 1e-5, momentum = 0.1, gain = 1 } = {},
): Module {
  const [weight, bias] = declareAffine(blueprint, name, size, gain);
  const statistic = { role: 'statistic', frozenWith: [weight, bias] } as const;
  const runningMean = blueprint.weight(`${name}.running_mean`, [size], constantInit(0), statistic);
  const runningVariance = blueprint.weight(`${name}.running_var`, [size], constantInit(1), statistic);
  const norm = { runningMean, runningVariance, eps, momentum };
  return (x, pass) => applyBatchNorm(x, pass.weight(weight), pass.weight(bias), norm, pass);
}
