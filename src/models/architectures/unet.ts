// A U-Net, with padded convolutions and batch normalisation. Its weights have the names of milesial/Pytorch-UNet.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { count } from '../../common/schema.ts';
import type { Pair } from '../../compute/ir/ops.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { architectures, type Blueprint, chain, type Module, onlyImage } from '../blueprint.ts';
import { ACTIVATIONS, batchNorm, conv2d, conv2dTranspose, maxPool, upsample } from '../layers/modules.ts';

const HALVING = { kernel: 2, stride: 2, padding: 0 };

/** `channels` are those of its input, of its middle and of its output. */
function doubleConvolution(blueprint: Blueprint, name: string, channels: readonly number[]): Module {
  const window = { kernel: 3, stride: 1, padding: 1, bias: false };
  return chain(
    [0, 1].flatMap((half) => [
      conv2d(blueprint, `${name}.double_conv.${3 * half}`, channels[half], channels[half + 1], window),
      batchNorm(blueprint, `${name}.double_conv.${3 * half + 1}`, channels[half + 1]),
      ACTIVATIONS.relu,
    ]),
  );
}

/** Halving a side of odd length lost a pixel, for which zeros are put back. */
function joined(skipped: Tensor, grown: Tensor): Tensor {
  const margins = [0, 1, 2, 3].map(
    (axis): Pair => [0, axis === 3 ? 0 : (skipped.shape[axis] as number) - (grown.shape[axis] as number)],
  );
  return tf.concat([skipped, margins.flat().some(Boolean) ? tf.pad(grown, margins) : grown], 3);
}

architectures.define({
  type: 'unet',
  version: 1,
  description:
    'A U-Net, which gives an output for each pixel. Its layers are `inc`, `down1`, `down2`, …, `up1`, `up2`, … and `outc`.',
  options: {
    widths: z
      .array(count)
      .min(2)
      .default([64, 128, 256, 512, 1024])
      .describe('Each level has this many channels. Each after the first halves the picture.'),
    upsample: z
      .enum(['transposed', 'bilinear'])
      .default('transposed')
      .describe(
        'The way up doubles the picture by a `transposed` convolution, or by `bilinear` resizing of half as many channels.',
      ),
    outputs: count
      .optional()
      .describe('Each pixel gets this many outputs. Default: one for each class or channel of the targets.'),
  },
  create: (options) => (blueprint, purpose) => {
    const { widths, outputs = purpose.outputs } = options;
    const [height, width, colours] = onlyImage(purpose, 'unet');
    const bottom = widths.length - 1;
    if (Math.min(height, width) < 2 ** bottom)
      throw new UserError(
        `${widths.length} levels need pictures of at least ${2 ** bottom} pixels a side, and these are ${height} × ${width}. Give fewer \`widths\`.`,
        ['widths'],
      );
    const isLearned = options.upsample === 'transposed';
    /** The channels that a level hands upwards. Resizing cannot halve them, so the convolutions before it do. */
    const handedUp = (level: number): number =>
      isLearned || level === 0 ? widths[level] : Math.ceil(widths[level] / 2);
    const layerAt = (name: string, level: number, channels: number): Module =>
      blueprint.layer(name, [height >> level, width >> level, channels]);

    const downs = widths.map((own, level) => {
      blueprint.startBlock();
      const channels = level === bottom ? handedUp(level) : own;
      const sizes = [widths[level - 1] ?? colours, channels, channels];
      if (level === 0)
        return chain([doubleConvolution(blueprint, 'inc', sizes), layerAt('inc', 0, channels)]);
      const convolve = doubleConvolution(blueprint, `down${level}.maxpool_conv.1`, sizes);
      return chain([maxPool(HALVING), convolve, layerAt(`down${level}`, level, channels)]);
    });

    const ups = widths.slice(1).map((_, index) => {
      blueprint.startBlock();
      const [name, level] = [`up${index + 1}`, bottom - 1 - index];
      const [own, below] = [widths[level], handedUp(level + 1)];
      const grow = isLearned
        ? conv2dTranspose(blueprint, `${name}.up`, below, own, HALVING)
        : upsample({ mode: 'bilinear', alignCorners: true });
      const sizes = [own + (isLearned ? own : below), own, handedUp(level)];
      const convolve = doubleConvolution(blueprint, `${name}.conv`, sizes);
      return { level, grow, finish: chain([convolve, layerAt(name, level, handedUp(level))]) };
    });

    const head = [blueprint.features([height, width, widths[0]])];
    if (outputs !== undefined) {
      blueprint.startBlock('head');
      const window = { kernel: 1, stride: 1, padding: 0 };
      head.push(conv2d(blueprint, 'outc.conv', widths[0], outputs, window), layerAt('outc', 0, outputs));
    }
    return {
      shape: [height, width, outputs ?? widths[0]],
      forward(batch, pass) {
        const levels: Tensor[] = [];
        for (const down of downs) levels.push(down(levels.at(-1) ?? batch.image, pass));
        let x = levels[bottom];
        for (const { level, grow, finish } of ups) x = finish(joined(levels[level], grow(x, pass)), pass);
        return chain(head)(x, pass);
      },
    };
  },
});
