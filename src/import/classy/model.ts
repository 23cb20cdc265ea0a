// Classy Vision's models and heads.
import * as z from 'zod';
import { sameValue } from '../../common/identity.ts';
import { count, oneOrMany, shareBelowOne } from '../../common/schema.ts';
import { RESNET_BLOCKS } from '../../models/architectures/resnet.ts';
import { flag, nameOf, type Options, type Section, unless } from '../section.ts';

interface Trunk {
  arch: Options;
  /** The pattern of its own output layer's weights. */
  head: string;
  /** The patterns of its batchNorms' weights, if it has any. */
  batchNorms?: string[];
  /** For a resnet: the blocks of each stage. */
  blocks?: number[];
}

export interface Model extends Trunk {
  /** For a head that does not sit at the top. */
  heads?: Options;
}

const NO_GROUPS = 'pipe has no grouped convolutions, so a plain ResNet stands in.';

function resnetTrunk(arch: Options, blocks: number[], isBottleneck: boolean): Trunk {
  const hasShortcuts = isBottleneck || blocks.length > 1;
  const batchNorms = hasShortcuts ? ['*bn*', '*downsample.1.*'] : ['*bn*'];
  return { arch: { type: 'resnet', ...arch }, head: 'fc.*', batchNorms, blocks };
}

/** The `resnet` with these stages. */
function stagedTrunk(blocks: number[], widths: number[], isBottleneck: boolean, more: Options): Trunk {
  const depths = isBottleneck ? [50, 101, 152] : [18, 34];
  const depth = depths.find((each) => String(RESNET_BLOCKS[each]) === String(blocks)) ?? depths[0];
  const arch = {
    depth,
    widths: unless([64, 128, 256, 512], widths),
    blocks: unless(RESNET_BLOCKS[depth], blocks),
    ...more,
  };
  return resnetTrunk(arch, blocks, isBottleneck);
}

function resnet(model: Section): Trunk {
  // The head has the outputs, and the data says how many.
  model.skip('num_classes');
  const blocks = model.get('num_blocks', z.array(count).min(1));
  const isSmall = model.get('small_input', flag);
  const isBottleneck = !(model.get('basic_layer', flag) || isSmall);
  const planes = model.get('init_planes', count.default(64));
  const reduction = model.get('reduction', count.default(4));
  if (isBottleneck && reduction !== 4) model.lack('reduction', 'A bottleneck always reduces by 4.');
  if (!isBottleneck && reduction !== 1)
    model.lack(
      'reduction',
      `The stem has the first stage's ${planes * reduction} channels, and not ${planes}.`,
    );
  if (model.has('base_width_and_cardinality')) model.lack('base_width_and_cardinality', NO_GROUPS);
  if (!model.get('final_bn_relu', z.boolean().default(true)))
    model.lack('final_bn_relu', 'The last block keeps its batchNorm and relu.');

  const widths = blocks.map((_, stage) => planes * 2 ** stage * (isBottleneck ? 1 : reduction));
  return stagedTrunk(blocks, widths, isBottleneck, {
    stem: isSmall ? 'small' : undefined,
    zeroInitResidual: unless(false, model.get('zero_init_bn_residuals', flag)),
  });
}

/** Over single frames, and with its activations after the convolutions, this is an ordinary ResNet. */
function resnext3d(model: Section): Trunk {
  const counts = z.array(count).min(1);
  const needs = (key: string, usual: unknown, had: unknown, says: string): void => {
    if (!sameValue(model.get(key, z.unknown()) ?? usual, had)) model.lack(key, says);
  };
  // The data gives the first three, and the others mean nothing for one frame.
  model.skip('input_planes', 'clip_crop_size', 'num_classes', 'temporal_conv_1x1', 'stage_temporal_stride');
  const kernels = [
    model.get('stem_temporal_kernel', count.default(3)),
    ...model.get('stage_temporal_kernel_basis', z.array(counts).default([[3]])).flat(),
  ];
  if (model.get('frames_per_clip', count) > 1 || kernels.some((kernel) => kernel > 1))
    model.lack('frames_per_clip', 'pipe has no convolutions over time.');

  const blocks = model.get('num_blocks', counts);
  const residual = model.get('residual_transformation_type', z.string());
  const isBottleneck = residual.includes('bottleneck');
  if (!['basic_transformation', 'postactivated_bottleneck_transformation'].includes(residual))
    model.lack('residual_transformation_type', `pipe's ResNet has no blocks of the kind "${residual}".`);
  const activated = "pipe's ResNet has the batchNorm of a shortcut after its convolution.";
  needs('skip_transformation_type', undefined, 'postactivated_shortcut', activated);
  needs('num_groups', 1, 1, NO_GROUPS);
  const strides = blocks.map((_, stage) => (stage > 0 ? 2 : 1));
  needs('stage_spatial_stride', [1, 2, 2, 2], strides, 'Each stage but the first halves the picture.');

  const planes = model.get('stage_planes', count.default(256));
  const width = isBottleneck ? model.get('width_per_group', count.default(64)) : planes;
  if (!isBottleneck) model.skip('width_per_group');
  else if (planes !== 4 * width) model.lack('stage_planes', 'A bottleneck always reduces by 4.');
  needs('stem_name', 'resnext3d_stem', 'resnext3d_stem', 'The stem is one convolution.');
  needs('stem_planes', 64, width, `The stem has the first stage's ${width} channels.`);
  needs('stem_spatial_kernel', 7, 7, "The stem's kernel is 7 × 7.");
  needs('stem_maxpool', false, true, 'The stem always ends in a pool.');
  const widths = blocks.map((_, stage) => width * 2 ** stage);
  const zeroInitResidual = unless(false, model.get('zero_init_residual_transform', flag));
  return stagedTrunk(blocks, widths, isBottleneck, { zeroInitResidual });
}

function vit(model: Section): Trunk {
  model.skip('image_size');
  if (model.get('classifier', z.string().default('token')) !== 'token')
    model.lack('classifier', 'The head reads the class token.');
  const arch = {
    type: 'vit',
    patch: model.get('patch_size', count),
    width: model.get('hidden_dim', count),
    layers: model.get('num_layers', count),
    heads: model.get('num_heads', count),
    feedForward: model.get('mlp_dim', count),
    dropout: unless(0, model.get('dropout_rate', shareBelowOne.default(0))),
    attentionDropout: unless(0, model.get('attention_dropout_rate', shareBelowOne.default(0))),
  };
  return { arch, head: 'head.*' };
}

function mlp(model: Section): Trunk {
  model.skip('input_dim', 'output_dim');
  const hidden = model.get('hidden_dims', oneOrMany(count, 0));
  const hasNorms = model.get('use_batchnorm', flag) && hidden.length > 0;
  const dropout = unless(0, model.get('dropout', shareBelowOne.default(0)));
  const arch = { type: 'mlp', hidden, norm: hasNorms ? 'batchNorm' : undefined, dropout };
  return { arch, head: 'head.*', batchNorms: hasNorms ? ['norm*'] : undefined };
}

function trunkOf(model: Section): Trunk | undefined {
  const name = nameOf(model);
  if (name === 'resnet' || name === 'resnext') return resnet(model);
  if (name === 'resnext3d') return resnext3d(model);
  if (name === 'vision_transformer') return vit(model);
  if (name === 'mlp') return mlp(model);
  const [, kind, depth] = /^(resnet|resnext)(\d+)(?:_\d+x\d+d)?$/.exec(name) ?? [];
  const blocks = RESNET_BLOCKS[depth];
  if (!blocks) return undefined;
  if (kind === 'resnext') model.lack('name', NO_GROUPS);
  return resnetTrunk({ depth: Number(depth), zeroInitResidual: true }, blocks, Number(depth) >= 50);
}

/** The layer that the head reads. Nothing if that is the top. */
function forkOf(head: Section, { blocks }: Trunk): string | undefined {
  const fork = head.get('fork_block', z.string().default('trunk_output'));
  if (fork === 'trunk_output') return undefined;
  // A resnext3d counts its stages from 1.
  const [, plain, counted, block] =
    /^(?:block(\d+)-|pathway0-stage(\d+)-block)(\d+)(?:-relu)?$/.exec(fork) ?? [];
  const [stage, index] = [plain ? Number(plain) : Number(counted) - 1, Number(block)];
  if (!blocks || !(index < blocks[stage])) {
    head.note('fork_block', `The model has no block "${fork}". The head reads its top.`);
    return undefined;
  }
  return stage === blocks.length - 1 && index === blocks[stage] - 1
    ? undefined
    : `layer${stage + 1}.${index}`;
}

/** Says how the head differs from a dense layer on the mean of its input. */
function noteHead(head: Section): void {
  const name = nameOf(head);
  if (name === 'fully_convolutional_linear') {
    if (head.has('pool_size')) head.note('pool_size', 'The head averages over all of its input.');
    if (head.get('use_dropout', flag)) head.lack('use_dropout', 'Left out: a head has no dropout.');
    if (head.get('activation_func', z.string().default('softmax')) !== 'identity')
      head.note('activation_func', 'The test loss is computed before it, as the training loss is.');
  } else if (name === 'vision_transformer_head') {
    if (head.has('hidden_dim')) head.lack('hidden_dim', 'Left out: a head has no hidden layer with tanh.');
  } else if (name !== 'fully_connected')
    head.lack('name', `pipe has no head "${name}". A dense layer stands in.`);
  for (const key of ['conv_planes', 'normalize_inputs'].filter((each) => head.has(each)))
    head.lack(key, 'Left out: a head is a dense layer, with nothing before it.');
}

export function modelOf(model: Section): Model {
  const trunk = trunkOf(model);
  if (!trunk) {
    model.leaveOut(
      `pipe has no model "${nameOf(model)}". A ResNet-18 stands in, until a plugin gives yours.`,
    );
    return resnetTrunk({ depth: 18 }, [2, 2, 2, 2], false);
  }
  const [head, ...others] = model.children('heads');
  for (const other of others) other.leaveOut('Left out: a batch trains one head, and that is the first.');
  if (!head) return trunk;
  noteHead(head);
  // Both sizes follow from the trunk and the data.
  head.skip('unique_id', 'in_plane', 'num_classes');
  const layer = forkOf(head, trunk);
  return layer ? { ...trunk, heads: { main: { data: 'data', layer } }, head: 'heads.main.*' } : trunk;
}
