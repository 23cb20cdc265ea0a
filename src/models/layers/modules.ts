// The pieces that architectures are made of. Each computes the same as its PyTorch namesake, and is initialised alike.
import { range } from '../../common/collections.ts';
import type { FusedOp } from '../../compute/ir/ops.ts';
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
): [string, Module] {
  const standard = uniformInit(1 / Math.sqrt(sizeOf(shape.slice(0, -1))));
  const weight = blueprint.weight(`${name}.weight`, shape, options.initialiser ?? standard, {
    form: 'matrix',
  });
  if (options.bias === false) return [weight, (x) => x];
  const bias = blueprint.weight(`${name}.bias`, shape.slice(-1), options.biasInitialiser ?? standard);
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
}

export function windowCount(length: number, { kernel, stride, padding }: WindowOptions): number {
  return Math.floor((length + 2 * padding - kernel) / stride) + 1;
}

export function conv2d(
  blueprint: Blueprint,
  name: string,
  channels: number,
  filters: number,
  options: WindowOptions & LinearOptions,
): Module {
  const { kernel, stride, padding } = options;
  const [weight, addBias] = declareLinear(blueprint, name, [kernel, kernel, channels, filters], options);
  return (x, pass) => {
    const filter = pass.weight(weight) as Parameters<typeof tf.conv2d>[1];
    return addBias(tf.conv2d(x as Images, filter, stride, padding, 'NHWC', 1, 'floor'), pass);
  };
}

export function maxPool({ kernel, stride, padding }: WindowOptions): Module {
  return (x) => tf.maxPool(x as Images, kernel, stride, padding, 'floor');
}

export function avgPool({ kernel, stride }: WindowOptions): Module {
  return (x) => tf.avgPool(x as Images, kernel, stride, 0, 'floor');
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
  const statistic = { role: 'statistic' } as const;
  const runningMean = blueprint.weight(`${name}.running_mean`, [size], constantInit(0), statistic);
  const runningVariance = blueprint.weight(`${name}.running_var`, [size], constantInit(1), statistic);
  const norm = { runningMean, runningVariance, eps, momentum };
  return (x, pass) => applyBatchNorm(x, pass.weight(weight), pass.weight(bias), norm, pass);
}
