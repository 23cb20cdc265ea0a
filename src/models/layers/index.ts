// The layers of a `sequential` model.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { shapeText } from '../../common/format.ts';
import { createRegistry } from '../../common/registry.ts';
import { count, countFromZero, positive, share, shareBelowOne } from '../../common/schema.ts';
import { tf } from '../../compute/tf.ts';
import { type Shape, sizeOf } from '../../tensors/arrays.ts';
import type { Blueprint, Module } from '../blueprint.ts';
import * as modules from './modules.ts';

/** What a layer is built from. */
export interface LayerContext {
  blueprint: Blueprint;
  name: string;
  /** The shape of one sample of its input. An axis of varying length is -1. */
  shape: Shape;
  /** The number of distinct tokens, while the input is still token numbers. */
  tokens?: number;
  /** How many outputs the model needs: one for each class or target. */
  outputs?: number;
}

export interface Layer {
  /** For a layer with weights: whether it `opens` a new block, or `joins` that of the layer before it. */
  weights?: 'opens' | 'joins';
  takesTokens?: boolean;
  build(context: LayerContext): { shape: Shape; apply: Module };
}

const layerName = z.string().regex(/^[\p{L}\p{N}_.-]+$/u, 'A layer name is letters, digits, _, - and dots.');

export const layers = createRegistry<Layer, { name: z.ZodOptional<z.ZodString> }>('layer', {
  name: layerName
    .optional()
    .describe('The names of its weights start with this. Default: its type and count, such as `dense2`.'),
});

const bias = z.boolean().default(true).describe('A learned bias is added to each output.');
const eps = positive
  .default(1e-5)
  .describe('This is added to the variance, so that nothing is divided by 0.');

function lastOf(shape: Shape): number {
  return shape[shape.length - 1];
}

/** A layer with a sliding window. An image without a channel axis is taken to have one channel. */
function sliding(
  { name, shape }: LayerContext,
  window: modules.WindowOptions,
  make: (channels: number) => [channels: number, Module],
): ReturnType<Layer['build']> {
  if (shape.length < 2 || shape.length > 3 || shape.includes(-1)) {
    throw new UserError(
      `${name} needs images of height × width × channels, but gets the shape ${shapeText(shape)}.`,
    );
  }
  const [height, width] = shape.slice(0, 2).map((length) => modules.windowCount(length, window));
  if (height < 1 || width < 1) {
    throw new UserError(
      `${name} has a window of ${window.kernel}, but its input is only ${shape[0]} × ${shape[1]}. Pool less, or pad more.`,
    );
  }
  const [channels, apply] = make(shape[2] ?? 1);
  return {
    shape: [height, width, channels],
    apply: (x, pass) => apply(x.rank === 3 ? tf.expandDims(x, 3) : x, pass),
  };
}

layers.define({
  type: 'dense',
  version: 1,
  description: 'A linear map of the last axis. Its weight is [in, out].',
  options: {
    units: count
      .optional()
      .describe('The layer has this many outputs. Default: one for each class or target.'),
    bias,
  },
  create: (options) => ({
    weights: 'opens',
    build({ blueprint, name, shape, outputs }) {
      const units = options.units ?? outputs;
      if (units === undefined)
        throw new UserError(`${name} needs \`units\`, since the model has no targets to count them from.`);
      const apply = modules.dense(blueprint, name, lastOf(shape), units, options);
      return { shape: shape.with(-1, units), apply };
    },
  }),
});

layers.define({
  type: 'conv2d',
  version: 1,
  description: 'A convolution. Its weight is [height, width, in, out].',
  options: {
    filters: count.describe('The output has this many channels.'),
    kernel: count.describe('The window is a square of this many pixels a side.'),
    stride: count.default(1).describe('The window moves by this many pixels.'),
    padding: countFromZero
      .optional()
      .describe('This many zeros are added on each side. Default: half the kernel, rounded down.'),
    bias,
  },
  derive: (options) => ({ padding: options.padding ?? Math.floor(options.kernel / 2) }),
  create: ({ filters, padding = 0, ...options }) => ({
    weights: 'opens',
    build(context) {
      const window = { ...options, padding };
      return sliding(context, window, (channels) => [
        filters,
        modules.conv2d(context.blueprint, context.name, channels, filters, window),
      ]);
    },
  }),
});

for (const [type, pool] of [
  ['maxPool', modules.maxPool],
  ['avgPool', modules.avgPool],
] as const) {
  layers.define({
    type,
    version: 1,
    description: `The ${type === 'maxPool' ? 'largest value' : 'mean'} of each window.`,
    options: {
      size: count.default(2).describe('The window is a square of this many pixels a side.'),
      stride: count.optional().describe('The window moves by this many pixels. Default: `size`.'),
    },
    derive: ({ size, stride = size }) => ({ stride }),
    create: ({ size, stride = size }) => ({
      build(context) {
        const window = { kernel: size, stride, padding: 0 };
        return sliding(context, window, (channels) => [channels, pool(window)]);
      },
    }),
  });
}

layers.define({
  type: 'batchNorm',
  version: 1,
  description:
    'Normalises each channel over the batch. When frozen or evaluated, it uses its stored statistics.',
  options: {
    eps,
    momentum: share.default(0.1).describe('The newest batch has this share in the stored statistics.'),
  },
  create: (options) => ({
    weights: 'joins',
    build: ({ blueprint, name, shape }) => ({
      shape,
      apply: modules.batchNorm(blueprint, name, lastOf(shape), options),
    }),
  }),
});

layers.define({
  type: 'layerNorm',
  version: 1,
  description: 'Normalises over the last axis.',
  options: { eps },
  create: (options) => ({
    weights: 'joins',
    build: ({ blueprint, name, shape }) => ({
      shape,
      apply: modules.layerNorm(blueprint, name, lastOf(shape), options.eps),
    }),
  }),
});

for (const [type, apply] of Object.entries(modules.ACTIVATIONS)) {
  layers.define({
    type,
    version: 1,
    description: type === 'gelu' ? 'The exact GELU, with erf.' : `The ${type} function.`,
    options: {},
    create: () => ({ build: ({ shape }) => ({ shape, apply }) }),
  });
}

layers.define({
  type: 'globalAvgPool',
  version: 1,
  description: 'The mean of each channel over all positions. Padding after a text does not count.',
  options: {},
  create: () => ({
    build({ name, shape }) {
      if (shape.length < 2)
        throw new UserError(
          `${name} has no positions to average: its input is ${shapeText(shape)}. Remove it.`,
        );
      return { shape: shape.slice(-1), apply: modules.globalAvgPool };
    },
  }),
});

layers.define({
  type: 'flatten',
  version: 1,
  description: 'Makes one axis of all, in the order height, width, channels.',
  options: {},
  create: () => ({
    build({ name, shape }) {
      if (shape.includes(-1))
        throw new UserError(`${name} cannot take texts of varying length. Use globalAvgPool.`);
      return { shape: [sizeOf(shape)], apply: modules.flatten };
    },
  }),
});

layers.define({
  type: 'dropout',
  version: 1,
  description: 'While training, zeroes a share of the values and scales the rest up.',
  options: { rate: shareBelowOne.default(0.5).describe('This share of the values is zeroed.') },
  create: ({ rate }) => ({ build: ({ shape }) => ({ shape, apply: modules.dropout(rate) }) }),
});

layers.define({
  type: 'embedding',
  version: 1,
  description: 'A learned vector for each token. Its weight is [tokens, size].',
  options: { size: count.describe('Each token becomes a vector of this size.') },
  create: ({ size }) => ({
    weights: 'opens',
    takesTokens: true,
    build({ blueprint, name, shape, tokens }) {
      if (!tokens)
        throw new UserError(`${name} needs tokens, so it must be the first layer, on text or whole numbers.`);
      return { shape: [...shape, size], apply: modules.embedding(blueprint, name, tokens, size) };
    },
  }),
});
