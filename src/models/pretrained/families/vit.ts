// ViT and DINOv2: a class token and the patches of a picture go through blocks with a norm before each branch.
import * as z from 'zod';
import { range } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { count, positive } from '../../../common/schema.ts';
import { type Tensor, tf } from '../../../compute/tf.ts';
import { cubic } from '../../../data/modalities/resize.ts';
import {
  type BlockLayout,
  blockStack,
  checkHeads,
  repeatForBatch,
  type StackOptions,
} from '../../architectures/blocks.ts';
import {
  type Blueprint,
  blockCount,
  chain,
  constantInit,
  type Module,
  normalInit,
  onlyImage,
  type Purpose,
} from '../../blueprint.ts';
import { conv2d } from '../../layers/modules.ts';
import {
  activationOption,
  dropoutOption,
  epsOption,
  HIDDEN_ACTIVATIONS,
  initializerRange,
} from '../config.ts';
import { type Family, families } from '../family.ts';
import { outputLayer, POOLINGS } from '../text.ts';

const sharedOptions = {
  hidden_size: count.default(768).describe('Each position is a vector of this size.'),
  num_hidden_layers: blockCount.default(12).describe('The number of blocks.'),
  num_attention_heads: count.default(12).describe('The number of heads.'),
  hidden_act: activationOption('gelu'),
  image_size: count.default(224).describe('Positions are learned for a square of this many pixels a side.'),
  patch_size: count.default(16).describe('A patch is a square of this many pixels a side.'),
  qkv_bias: z.boolean().default(true).describe('Queries, keys and values have biases.'),
  layer_norm_eps: epsOption(1e-12),
  hidden_dropout_prob: dropoutOption(0, "the embeddings and of each sublayer's output"),
  attention_probs_dropout_prob: dropoutOption(0, 'the attention weights'),
  initializer_range: initializerRange,
};

type Config = z.output<z.ZodObject<typeof sharedOptions>>;

/** What the two families do differently. */
interface Variant {
  /** As in `ViTModel`. */
  className: string;
  prefix: string;
  attention: Pick<BlockLayout['attention'], 'norm' | 'layerScale'>;
  feedForward: BlockLayout['feedForward'];
  stack: Partial<StackOptions>;
  /** It takes pictures of any size, by resizing its positions. */
  interpolates?: boolean;
  /** Only its pretraining reads this token. It is kept, so that an export is whole. */
  hasMaskToken?: boolean;
  /** Its classifier reads the mean of the patches beside the class token. */
  readsPatches?: boolean;
}

/** The [to, from] matrix that resizes one axis as PyTorch's bicubic `interpolate` does. It repeats the edges. */
function resizingMatrix(from: number, to: number): number[][] {
  return range(to).map((index) => {
    const centre = ((index + 0.5) * from) / to - 0.5;
    const row: number[] = Array(from).fill(0);
    for (let tap = Math.floor(centre) - 1; tap <= Math.floor(centre) + 2; tap++)
      row[Math.min(Math.max(tap, 0), from - 1)] += cubic(Math.abs(tap - centre), -0.75);
    return row;
  });
}

/** `positions` has the class token's, and then those of a square of patches. */
function resizedPositions(positions: Tensor, side: number, [rows, columns]: number[]): Tensor {
  if (rows === side && columns === side) return positions;
  const [first, grid] = tf.split(positions, [1, side * side], 1);
  // Each turn resizes the first axis, and then swaps it with the second.
  const resized = [rows, columns].reduce(
    (x, length) => {
      const product = tf.matMul(tf.tensor2d(resizingMatrix(side, length)), tf.reshape(x, [side, -1]));
      return tf.transpose(tf.reshape(product, [length, ...x.shape.slice(1)]), [1, 0, 2]);
    },
    tf.reshape(grid, [side, side, -1]),
  );
  return tf.concat([first, tf.reshape(resized, [1, rows * columns, -1])], 1);
}

function embeddings(blueprint: Blueprint, purpose: Purpose, name: string, config: Config & Variant): Module {
  const { hidden_size: width, image_size: size, patch_size: patch } = config;
  const [height, across, channels] = onlyImage(purpose, config.className);
  const pictures = `The pictures are ${height} × ${across}`;
  if (!config.interpolates && (height !== size || across !== size))
    throw new UserError(`${pictures}, and the model's image_size is ${size}. Change one of them.`);
  if (Math.min(height, across, size) < patch)
    throw new UserError(
      `${pictures}, and the image_size is ${size}. A patch of ${patch} must fit into both.`,
    );
  const [side, ...grid] = [size, height, across].map((length) => Math.floor(length / patch));

  blueprint.startBlock('projection');
  const initialiser = normalInit(config.initializer_range);
  const token = blueprint.weight(`${name}.cls_token`, [1, 1, width], initialiser);
  if (config.hasMaskToken)
    blueprint.weight(`${name}.mask_token`, [1, width], constantInit(0), { role: 'fixed', parameters: width });
  const positions = blueprint.weight(`${name}.position_embeddings`, [1, 1 + side * side, width], initialiser);
  const project = conv2d(blueprint, `${name}.patch_embeddings.projection`, channels, width, {
    kernel: patch,
    stride: patch,
    padding: 0,
    initialiser,
    biasInitialiser: constantInit(0),
  });
  return (image, pass) => {
    const patches = tf.reshape(project(image, pass), [image.shape[0], -1, width]);
    const sequence = tf.concat([repeatForBatch(pass.weight(token), image.shape[0]), patches], 1);
    return tf.add(sequence, resizedPositions(pass.weight(positions), side, grid));
  };
}

function trunkOf(blueprint: Blueprint, purpose: Purpose, prefix: string, config: Config & Variant): Module {
  const embed = embeddings(blueprint, purpose, `${prefix}embeddings`, config);
  const layout: BlockLayout = {
    name: `${prefix}encoder.layer`,
    attention: {
      ...config.attention,
      inputs: ['attention.attention.query', 'attention.attention.key', 'attention.attention.value'],
      output: 'attention.output.dense',
      biases: [config.qkv_bias, true],
    },
    feedForward: config.feedForward,
    finalNorm: `${prefix}layernorm`,
  };
  const blocks = blockStack(blueprint, layout, {
    width: config.hidden_size,
    heads: config.num_attention_heads,
    layers: config.num_hidden_layers,
    norm: 'pre',
    eps: config.layer_norm_eps,
    activation: HIDDEN_ACTIVATIONS[config.hidden_act],
    dropout: config.hidden_dropout_prob,
    attentionDropout: config.attention_probs_dropout_prob,
    initialiser: () => normalInit(config.initializer_range),
    ...config.stack,
  });
  return (image, pass) => blocks({ states: embed(image, pass) }, pass);
}

const withMeanPatch: Module = (x) =>
  tf.concat([POOLINGS.firstToken(x), tf.mean(tf.slice(x, [0, 1, 0]), 1)], 1);

function patchFamily(config: Config & Variant): Family {
  const { className, prefix, hidden_size: width, readsPatches } = config;
  checkHeads({ width, heads: config.num_attention_heads }, 'num_attention_heads');
  const classifier = (blueprint: Blueprint, purpose: Purpose): Module[] => [
    readsPatches ? withMeanPatch : POOLINGS.firstToken,
    outputLayer(
      blueprint,
      purpose,
      'classifier',
      [readsPatches ? 2 * width : width],
      config.initializer_range,
    ),
  ];
  return {
    reads: 'pictures',
    classes: { classification: `${className}ForImageClassification`, embedding: `${className}Model` },
    prefix,
    optional: ['*pooler.*', '*embeddings.mask_token'],
    build(blueprint, purpose, task) {
      const trunk = trunkOf(blueprint, purpose, task === 'embedding' ? '' : prefix, config);
      const top = task === 'embedding' ? [POOLINGS.firstToken] : classifier(blueprint, purpose);
      return {
        shape: [purpose.outputs ?? width],
        forward: ({ image }, pass) => chain([trunk, ...top])(image, pass),
      };
    },
  };
}

families.define({
  type: 'vit',
  version: 1,
  description: 'The Vision Transformer.',
  options: {
    ...sharedOptions,
    intermediate_size: count.default(3072).describe('The units of each feed-forward layer.'),
  },
  create: (config) =>
    patchFamily({
      ...config,
      className: 'ViT',
      prefix: 'vit.',
      attention: { norm: 'layernorm_before' },
      feedForward: { norm: 'layernorm_after', inputs: ['intermediate.dense'], output: 'output.dense' },
      stack: { feedForward: config.intermediate_size },
    }),
});

families.define({
  type: 'dinov2',
  version: 1,
  description: 'DINOv2, without registers.',
  options: {
    ...sharedOptions,
    patch_size: count.default(14).describe('A patch is a square of this many pixels a side.'),
    layer_norm_eps: epsOption(1e-6),
    hidden_dropout_prob: dropoutOption(0, "the embeddings and of attention's output"),
    drop_path_rate: dropoutOption(0, "each block's branches"),
    mlp_ratio: positive.default(4).describe('A feed-forward layer has this many units for each channel.'),
    use_swiglu_ffn: z
      .boolean()
      .default(false)
      .describe('The feed-forward layers are gated, and a third smaller.'),
    layerscale_value: z.number().default(1).describe("Each branch's fresh scales have this value."),
    use_mask_token: z.boolean().default(true).describe('The weights include the token that masks a patch.'),
  },
  create(config) {
    const layerScale = (branch: number) => ({
      name: `layer_scale${branch}.lambda1`,
      initial: config.layerscale_value,
    });
    const units = Math.floor(config.hidden_size * config.mlp_ratio);
    const gatedUnits = 8 * Math.ceil(Math.floor((2 * units) / 3) / 8);
    const matrices = config.use_swiglu_ffn
      ? { inputs: ['mlp.weights_in'], isFused: true, output: 'mlp.weights_out' }
      : { inputs: ['mlp.fc1'], output: 'mlp.fc2' };
    return patchFamily({
      ...config,
      className: 'Dinov2',
      prefix: 'dinov2.',
      attention: { norm: 'norm1', layerScale: layerScale(1) },
      feedForward: { ...matrices, norm: 'norm2', layerScale: layerScale(2), dropout: 0 },
      stack: {
        feedForward: config.use_swiglu_ffn ? gatedUnits : units,
        activation: HIDDEN_ACTIVATIONS[config.use_swiglu_ffn ? 'silu' : config.hidden_act],
        dropPath: config.drop_path_rate,
      },
      interpolates: true,
      hasMaskToken: config.use_mask_token,
      readsPatches: true,
    });
  },
});
