// Residual networks, with torchvision's structure, initialisation and parameter names.
import * as z from 'zod';
import { range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { count } from '../../common/schema.ts';
import { tf } from '../../compute/tf.ts';
import {
  architectures,
  type Blueprint,
  blockCount,
  chain,
  type Module,
  normalInit,
  onlyImage,
} from '../blueprint.ts';
import {
  ACTIVATIONS,
  batchNorm,
  conv2d,
  dense,
  globalAvgPool,
  maxPool,
  windowCount,
} from '../layers/modules.ts';

/** The blocks of each stage, for the depths of the ImageNet networks. */
export const RESNET_BLOCKS: Record<string, number[] | undefined> = {
  18: [2, 2, 2, 2],
  34: [3, 4, 6, 3],
  50: [3, 4, 6, 3],
  101: [3, 4, 23, 3],
  152: [3, 8, 36, 3],
};

/** Depths of 6n + 2 are the small networks that the ResNet paper made for CIFAR-10. */
function defaultsFor(depth: number): { stem: 'large' | 'small'; widths: number[]; blocks: number[] } {
  const blocks = RESNET_BLOCKS[depth];
  if (blocks) return { stem: 'large', widths: [64, 128, 256, 512], blocks: [...blocks] };
  return { stem: 'small', widths: [16, 32, 64], blocks: Array(3).fill((depth - 2) / 6) };
}

type Size = [height: number, width: number, channels: number];

/** A module, and the size of its output. */
interface SizedModule {
  size: Size;
  apply: Module;
}

interface Convolution {
  names: [convolution: string, norm: string];
  filters: number;
  kernel: number;
  stride?: number;
  gain?: number;
}

function convolveAndNorm(
  blueprint: Blueprint,
  [height, width, channels]: Size,
  options: Convolution,
): SizedModule {
  const { names, filters, kernel, stride = 1, gain } = options;
  const window = { kernel, stride, padding: Math.floor(kernel / 2) };
  const initialiser = normalInit(Math.sqrt(2 / (kernel * kernel * filters)));
  const convolve = conv2d(blueprint, names[0], channels, filters, { ...window, bias: false, initialiser });
  const size: Size = [windowCount(height, window), windowCount(width, window), filters];
  return { size, apply: chain([convolve, batchNorm(blueprint, names[1], filters, { gain })]) };
}

interface BlockOptions {
  name: string;
  width: number;
  stride: number;
  bottleneck: boolean;
  zeroInitResidual: boolean;
}

function residualBlock(
  blueprint: Blueprint,
  input: Size,
  { name, width, stride, bottleneck, zeroInitResidual }: BlockOptions,
): SizedModule {
  blueprint.startBlock();
  const steps = bottleneck
    ? [
        { filters: width, kernel: 1 },
        { filters: width, kernel: 3, stride },
        { filters: 4 * width, kernel: 1 },
      ]
    : [
        { filters: width, kernel: 3, stride },
        { filters: width, kernel: 3 },
      ];
  let size = input;
  const branch = steps.flatMap((step, index) => {
    const isLast = index === steps.length - 1;
    const names: Convolution['names'] = [`${name}.conv${index + 1}`, `${name}.bn${index + 1}`];
    const gain = isLast && zeroInitResidual ? 0 : 1;
    const layer = convolveAndNorm(blueprint, size, { ...step, names, gain });
    size = layer.size;
    return isLast ? [layer.apply] : [layer.apply, ACTIVATIONS.relu];
  });
  const names: Convolution['names'] = [`${name}.downsample.0`, `${name}.downsample.1`];
  const needsProjection = stride > 1 || size[2] !== input[2];
  const shortcut = needsProjection
    ? convolveAndNorm(blueprint, input, { names, filters: size[2], kernel: 1, stride }).apply
    : chain([]);
  const record = blueprint.layer(name, size);
  return {
    size,
    apply: (x, pass) => record(tf.relu(tf.add(chain(branch)(x, pass), shortcut(x, pass))), pass),
  };
}

function stemOf(blueprint: Blueprint, input: Size, filters: number, isLarge: boolean): SizedModule {
  blueprint.startBlock();
  const window = isLarge ? { kernel: 7, stride: 2 } : { kernel: 3 };
  const { size, apply } = convolveAndNorm(blueprint, input, { names: ['conv1', 'bn1'], filters, ...window });
  if (!isLarge) return { size, apply: chain([apply, ACTIVATIONS.relu]) };
  const pool = { kernel: 3, stride: 2, padding: 1 };
  return {
    size: [windowCount(size[0], pool), windowCount(size[1], pool), filters],
    apply: chain([apply, ACTIVATIONS.relu, maxPool(pool)]),
  };
}

architectures.define({
  type: 'resnet',
  version: 1,
  description:
    "A residual network with torchvision's parameter names. Its layers are `stem`, `layer1`, `layer1.0`, …, `avgpool` and `fc`.",
  options: {
    depth: z
      .literal([8, 14, 20, 32, 44, 56, 110, 18, 34, 50, 101, 152])
      .default(18)
      .describe(
        '18, 34, 50, 101 and 152 are the ImageNet networks, and the others the small ones for CIFAR.',
      ),
    stem: z
      .enum(['large', 'small'])
      .optional()
      .describe(
        '`large` is a 7×7 convolution of stride 2 and a pool, `small` one 3×3 convolution. Default: by depth.',
      ),
    widths: z
      .array(count)
      .min(1)
      .optional()
      .describe('Each stage has this many channels. Default: by depth.'),
    blocks: z
      .array(blockCount)
      .min(1)
      .optional()
      .describe('Each stage has this many blocks. Default: by depth.'),
    zeroInitResidual: z
      .boolean()
      .default(false)
      .describe("Starts each block's last batchNorm at 0, so that the block starts as the identity."),
  },
  derive({ depth, stem, widths, blocks }) {
    const usual = defaultsFor(depth);
    return { stem: stem ?? usual.stem, widths: widths ?? usual.widths, blocks: blocks ?? usual.blocks };
  },
  create({ depth, stem, widths = [], blocks = [], zeroInitResidual }) {
    if (widths.length !== blocks.length) {
      throw new UserError(
        `There are ${widths.length} widths for ${blocks.length} stages. Give \`widths\` and \`blocks\` one entry a stage.`,
        ['widths'],
      );
    }
    const bottleneck = depth in RESNET_BLOCKS && depth >= 50;
    return (blueprint, purpose) => {
      const image = onlyImage(purpose, 'resnet');
      const first = stemOf(blueprint, image as Size, widths[0], stem === 'large');
      let { size } = first;
      const modules = [first.apply, blueprint.layer('stem', size)];
      for (const [stage, width] of widths.entries()) {
        for (const index of range(blocks[stage])) {
          const [name, stride] = [`layer${stage + 1}.${index}`, stage > 0 && index === 0 ? 2 : 1];
          const block = residualBlock(blueprint, size, { name, width, stride, bottleneck, zeroInitResidual });
          modules.push(block.apply);
          size = block.size;
        }
        modules.push(blueprint.layer(`layer${stage + 1}`, size));
      }
      modules.push(globalAvgPool, blueprint.layer('avgpool', [size[2]]), blueprint.features([size[2]]));
      const { outputs } = purpose;
      if (outputs !== undefined) {
        blueprint.startBlock('head');
        modules.push(dense(blueprint, 'fc', size[2], outputs), blueprint.layer('fc', [outputs]));
      }
      return { shape: [outputs ?? size[2]], forward: (batch, pass) => chain(modules)(batch.image, pass) };
    };
  },
});
