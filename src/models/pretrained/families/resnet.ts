// ResNets, as transformers and as timm publish them.
import * as z from 'zod';
import { UserError } from '../../../common/errors.ts';
import { count } from '../../../common/schema.ts';
import {
  type ResidualLayout,
  type ResidualOptions,
  residualTrunk,
  TORCHVISION_LAYOUT,
  usualStages,
} from '../../architectures/residual.ts';
import { RESNET_BLOCKS } from '../../architectures/resnet.ts';
import { blockCount, chain, onlyImage } from '../../blueprint.ts';
import { only } from '../config.ts';
import { type Family, families } from '../family.ts';
import { outputLayer } from '../text.ts';
import { TIMM_CLASSES, TIMM_FAMILY } from '../timm.ts';

/** Of a fresh classifier. */
const DEVIATION = 0.01;

interface ResNet extends Pick<Family, 'classes' | 'prefix'> {
  layout(prefix: string): ResidualLayout;
  trunk: ResidualOptions;
  classifier: string;
}

function resnetFamily({ classes, prefix, layout, trunk, classifier }: ResNet): Family {
  return {
    reads: 'pictures',
    classes,
    prefix,
    optional: ['*.num_batches_tracked'],
    build(blueprint, purpose, task) {
      const names = layout(task === 'embedding' ? '' : prefix);
      const { width, apply } = residualTrunk(blueprint, onlyImage(purpose, 'ResNet'), names, trunk);
      const top =
        task === 'embedding' ? [] : [outputLayer(blueprint, purpose, classifier, [width], DEVIATION)];
      return {
        shape: [purpose.outputs ?? width],
        forward: ({ image }, pass) => chain([apply, ...top])(image, pass),
      };
    },
  };
}

function transformersLayout(prefix: string): ResidualLayout {
  const within = (name: string): [string, string] => [`${name}.convolution`, `${name}.normalization`];
  return {
    stem: { layer: `${prefix}embedder`, names: within(`${prefix}embedder.embedder`) },
    stage: (stage) => `${prefix}encoder.stages.${stage}`,
    block: (stage, index) => `${stage}.layers.${index}`,
    convolution: (block, index) => within(`${block}.layer.${index}`),
    shortcut: (block) => within(`${block}.shortcut`),
    pool: `${prefix}pooler`,
  };
}

families.define({
  type: 'resnet',
  version: 1,
  description: "transformers' ResNet.",
  options: {
    embedding_size: count.default(64).describe('The channels of the stem.'),
    hidden_sizes: z
      .array(count)
      .min(1)
      .default([256, 512, 1024, 2048])
      .describe('The channels of each stage.'),
    depths: z.array(blockCount).min(1).default([3, 4, 6, 3]).describe('The blocks of each stage.'),
    layer_type: z.enum(['basic', 'bottleneck']).default('bottleneck').describe('The kind of block.'),
    downsample_in_first_stage: z.boolean().default(false).describe('The first stage halves the image too.'),
    downsample_in_bottleneck: z
      .boolean()
      .default(false)
      .describe("A bottleneck's stride is in its first convolution."),
    hidden_act: only('relu'),
  },
  create(config) {
    const { hidden_sizes: widths, depths } = config;
    if (widths.length !== depths.length)
      throw new UserError(`There are ${widths.length} hidden_sizes for ${depths.length} depths.`, ['depths']);
    const stages = widths.map((width, place) => ({
      width,
      blocks: depths[place],
      stride: place > 0 || config.downsample_in_first_stage ? 2 : 1,
      bottleneck: config.layer_type === 'bottleneck' ? Math.max(1, Math.floor(width / 4)) : undefined,
    }));
    return resnetFamily({
      classes: { classification: 'ResNetForImageClassification', embedding: 'ResNetModel' },
      prefix: 'resnet.',
      layout: transformersLayout,
      trunk: {
        stem: { width: config.embedding_size, isLarge: true },
        stages,
        stridesFirst: config.downsample_in_bottleneck,
      },
      classifier: 'classifier.1',
    });
  },
});

const TIMM_ARCHITECTURES = Object.keys(RESNET_BLOCKS).map((depth) => `resnet${depth}`);

families.define({
  type: TIMM_FAMILY,
  version: 1,
  description: "timm's ResNets. Their config.json has an `architecture`, and needs no `model_type`.",
  options: {
    architecture: z.enum(TIMM_ARCHITECTURES).describe("timm's name for the model."),
    model_args: z
      .strictObject({
        layers: z.array(blockCount).length(4).optional().describe('The blocks of each stage.'),
        channels: z.array(count).length(4).optional().describe('The channels within each stage.'),
      })
      .nullable()
      .default(null)
      .describe('Changes to that architecture.'),
    global_pool: only('avg'),
  },
  create({ architecture, model_args: changes }) {
    const depth = Number(architecture.replace('resnet', ''));
    const { layers = RESNET_BLOCKS[depth] ?? [], channels = [64, 128, 256, 512] } = changes ?? {};
    return resnetFamily({
      classes: TIMM_CLASSES,
      prefix: '',
      layout: () => TORCHVISION_LAYOUT,
      trunk: {
        stem: { width: 64, isLarge: true },
        stages: usualStages(channels, layers, depth >= 50),
        zeroInitResidual: true,
      },
      classifier: 'fc',
    });
  },
});
