// Residual networks, with torchvision's structure, initialisation and parameter names.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { count } from '../../common/schema.ts';
import { architectures, blockCount, chain, onlyImage } from '../blueprint.ts';
import { dense } from '../layers/modules.ts';
import { residualTrunk, TORCHVISION_LAYOUT, usualStages } from './residual.ts';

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
      const { width, apply } = residualTrunk(blueprint, onlyImage(purpose, 'resnet'), TORCHVISION_LAYOUT, {
        stem: { width: widths[0], isLarge: stem === 'large' },
        stages: usualStages(widths, blocks, bottleneck),
        zeroInitResidual,
      });
      const modules = [apply, blueprint.features([width])];
      const { outputs } = purpose;
      if (outputs !== undefined) {
        blueprint.startBlock('head');
        modules.push(dense(blueprint, 'fc', width, outputs), blueprint.layer('fc', [outputs]));
      }
      return { shape: [outputs ?? width], forward: (batch, pass) => chain(modules)(batch.image, pass) };
    };
  },
});
