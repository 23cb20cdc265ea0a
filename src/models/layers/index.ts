// The layers of a `sequential` model.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { counted, grouped, shapeText } from '../../common/format.ts';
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
  /** @internal The image that it makes of a vector. PyTorch fills one in another order. */
  unflattens?: Shape;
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

type Built = ReturnType<Layer['build']>;

/** An image without a channel axis is taken to have one channel. */
function onImages({ name, shape }: LayerContext, build: (image: Shape) => Built): Built {
  if (shape.length < 2 || shape.length > 3 || shape.includes(-1)) {
    throw new UserError(
      `${name} needs images of height × width × channels, but gets the shape ${shapeText(shape)}.`,
    );
  }
  const built = build([shape[0], shape[1], shape[2] ?? 1]);
  return { ...built, apply: (x, pass) => built.apply(x.rank === 3 ? tf.expandDims(x, 3) : x, pass) };
}

/** A layer with a sliding window. */
function sliding(
  context: LayerContext,
  window: modules.WindowOptions,
  make: (channels: number) => [channels: number, Module],
): Built {
  return onImages(context, (image) => {
    const [height, width] = image.slice(0, 2).map((length) => modules.windowCount(length, window));
    if (height < 1 || width < 1) {
      throw new UserError(
        `${context.name} has a window of ${modules.reachOf(window)}, but its input is only ${image[0]} × ${image[1]}. Pool less, or pad more.`,
      );
    }
    const [channels, apply] = make(image[2]);
    return { shape: [height, width, channels], apply };
  });
}

/** What an `option` gives, or else one for each class or target. */
function sizeOr(given: number | undefined, option: string, { name, outputs }: LayerContext): number {
  const size = given ?? outputs;
  if (size !== undefined) return size;
  throw new UserError(`${name} needs \`${option}\`, since the model has no targets to count them from.`);
}

const filters = count
  .optional()
  .describe('The output has this many channels. Default: one for each class or channel of the targets.');
const kernel = count.describe('The window is a square of this many pixels a side.');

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
    build(context) {
      const { blueprint, name, shape } = context;
      const units = sizeOr(options.units, 'units', context);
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
    filters,
    kernel,
    stride: count.default(1).describe('The window moves by this many pixels.'),
    padding: countFromZero
      .optional()
      .describe(
        'This many zeros are added on each side. Default: half the kernel, rounded down, times the dilation.',
      ),
    dilation: count.optional().describe('The pixels that the window reads lie this far apart. Default: 1.'),
    bias,
  },
  derive: ({ padding, kernel, dilation = 1 }) => ({
    padding: padding ?? Math.floor(kernel / 2) * dilation,
    dilation: dilation === 1 ? undefined : dilation,
  }),
  create: ({ padding = 0, ...options }) => ({
    weights: 'opens',
    build(context) {
      const [window, outputs] = [{ ...options, padding }, sizeOr(options.filters, 'filters', context)];
      return sliding(context, window, (channels) => [
        outputs,
        modules.conv2d(context.blueprint, context.name, channels, outputs, window),
      ]);
    },
  }),
});

layers.define({
  type: 'conv2dTranspose',
  version: 1,
  description:
    'A transposed convolution. A side of n pixels becomes (n - 1) × stride - 2 × padding + kernel + outputPadding. Its weight is [height, width, out, in].',
  options: {
    filters,
    kernel,
    stride: count.default(1).describe("The input's pixels are placed this far apart."),
    padding: countFromZero.default(0).describe('This many pixels are cut from each side of the output.'),
    outputPadding: countFromZero
      .default(0)
      .describe('This many pixels are added below and to the right. It must be less than `stride`.'),
    bias,
  },
  create(options) {
    if (options.outputPadding >= options.stride)
      throw new UserError('`outputPadding` must be less than `stride`.', ['outputPadding']);
    return {
      weights: 'opens',
      build: (context) =>
        onImages(context, ([rows, columns, channels]) => {
          const { blueprint, name } = context;
          const size = [rows, columns].map((length) => modules.transposedLength(length, options));
          if (size.some((length) => length < 1))
            throw new UserError(`The padding of ${name} leaves nothing of its output. Pad less.`);
          const outputs = sizeOr(options.filters, 'filters', context);
          const apply = modules.conv2dTranspose(blueprint, name, channels, outputs, options);
          return { shape: [...size, outputs], apply };
        }),
    };
  },
});

layers.define({
  type: 'upsample',
  version: 1,
  description: "Enlarges an image, as PyTorch's `Upsample` does.",
  options: {
    scale: count.optional().describe('Each side becomes this many times as long. Default: 2.'),
    size: z
      .tuple([count, count])
      .optional()
      .describe('The height and width to reach, in place of a `scale`.'),
    mode: z
      .enum(['nearest', 'bilinear'])
      .default('nearest')
      .describe('A new pixel copies the `nearest` old one, or blends the four around it.'),
    alignCorners: z
      .boolean()
      .default(false)
      .describe(
        'With `bilinear`, the centres of the corner pixels stay in place, and not their outer edges.',
      ),
  },
  derive: ({ scale, size }) => ({ scale: scale ?? (size ? undefined : 2) }),
  create(options) {
    if (options.scale && options.size) throw new UserError('Give `scale` or `size`, and not both.', ['size']);
    if (options.alignCorners && options.mode === 'nearest')
      throw new UserError('`alignCorners` needs `mode: bilinear`.', ['alignCorners']);
    return {
      build: (context) =>
        onImages(context, (image) => ({
          shape: [...modules.upsampledSize(image, options), image[2]],
          apply: modules.upsample(options),
        })),
    };
  },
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
      padding: countFromZero
        .optional()
        .describe(`This many ${type === 'maxPool' ? 'pixels' : 'zeros'} are added on each side. Default: 0.`),
    },
    derive: ({ size, stride = size, padding }) => ({ stride, padding: padding || undefined }),
    create({ size, stride = size, padding = 0 }) {
      if (2 * padding > size) throw new UserError('`padding` can be at most half of `size`.', ['padding']);
      const window = { kernel: size, stride, padding };
      return { build: (context) => sliding(context, window, (channels) => [channels, pool(window)]) };
    },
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
  type: 'leakyRelu',
  version: 1,
  description: 'A relu that lets a little of the negative values through.',
  options: { slope: z.number().default(0.01).describe('Negative values are multiplied by this.') },
  create: ({ slope }) => ({ build: ({ shape }) => ({ shape, apply: (x) => tf.leakyRelu(x, slope) }) }),
});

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
  type: 'reshape',
  version: 1,
  description: 'Gives each sample another shape. It undoes `flatten`.',
  options: {
    shape: z.array(count).min(1).describe('The new shape. That of an image is [height, width, channels].'),
  },
  create: (options) => ({
    unflattens: options.shape.length === 3 ? options.shape : undefined,
    build({ name, shape }) {
      if (shape.includes(-1)) throw new UserError(`${name} cannot take texts of varying length.`);
      if (sizeOf(shape) !== sizeOf(options.shape)) {
        throw new UserError(
          `${name} gets ${counted(sizeOf(shape), 'number')}, of shape ${shapeText(shape)}, and ${shapeText(options.shape)} holds ${grouped(sizeOf(options.shape))}.`,
          ['shape'],
        );
      }
      return { shape: options.shape, apply: (x) => tf.reshape(x, [x.shape[0], ...options.shape]) };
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
