// Classy Vision's models and heads.
import * as z from 'zod';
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

function resnet(model: Section): Trunk {
  const blocks = model.get('num_blocks', z.array(count).min(1));
  const isSmall = model.get('small_input', flag);
  const isBottleneck = !(model.get('basic_layer', flag) || isSmall);
  const planes = model.get('init_planes', count.default(64));
  const reduction = model.get('reduction', count.default(4));
  if (isBottleneck && reduction !== 4) model.note('reduction', 'A bottleneck always reduces by 4.');
  if (!isBottleneck && reduction !== 1)
    model.note(
      'reduction',
      `The stem has the first stage's ${planes * reduction} channels, and not ${planes}.`,
    );
  if (model.has('base_width_and_cardinality')) model.note('base_width_and_cardinality', NO_GROUPS);
  if (!model.get('final_bn_relu', z.boolean().default(true)))
    model.note('final_bn_relu', 'The last block keeps its batchNorm and relu.');

  const depths = isBottleneck ? [50, 101, 152] : [18, 34];
  const depth = depths.find((each) => String(RESNET_BLOCKS[each]) === String(blocks)) ?? depths[0];
  const widths = blocks.map((_, stage) => planes * 2 ** stage * (isBottleneck ? 1 : reduction));
  const arch = {
    depth,
    stem: isSmall ? 'small' : undefined,
    widths: unless([64, 128, 256, 512], widths),
    blocks: unless(RESNET_BLOCKS[depth], blocks),
    zeroInitResidual: unless(false, model.get('zero_init_bn_residuals', flag)),
  };
  return resnetTrunk(arch, blocks, isBottleneck);
}

function vit(model: Section): Trunk {
  model.skip('image_size');
  if (model.get('classifier', z.string().default('token')) !== 'token')
    model.note('classifier', 'The head reads the class token.');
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
  if (name === 'vision_transformer') return vit(model);
  if (name === 'mlp') return mlp(model);
  const [, kind, depth] = /^(resnet|resnext)(\d+)(?:_\d+x\d+d)?$/.exec(name) ?? [];
  const blocks = RESNET_BLOCKS[depth];
  if (!blocks) return undefined;
  if (kind === 'resnext') model.note('name', NO_GROUPS);
  return resnetTrunk({ depth: Number(depth), zeroInitResidual: true }, blocks, Number(depth) >= 50);
}

/** The layer that the head reads. Nothing if that is the top. */
function forkOf(head: Section, { blocks }: Trunk): string | undefined {
  const fork = head.get('fork_block', z.string().default('trunk_output'));
  if (fork === 'trunk_output') return undefined;
  const [stage, index] = /^block(\d+)-(\d+)$/.exec(fork)?.slice(1).map(Number) ?? [];
  if (!blocks || !(index < blocks[stage])) {
    head.note('fork_block', `The model has no block "${fork}". The head reads its top.`);
    return undefined;
  }
  return stage === blocks.length - 1 && index === blocks[stage] - 1
    ? undefined
    : `layer${stage + 1}.${index}`;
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
  if (!['fully_connected', 'vision_transformer_head'].includes(nameOf(head)))
    head.note('name', `pipe has no head "${nameOf(head)}". A dense layer stands in.`);
  // Both sizes follow from the trunk and the data.
  head.skip('unique_id', 'in_plane', 'num_classes');
  const layer = forkOf(head, trunk);
  return layer ? { ...trunk, heads: { main: { data: 'data', layer } }, head: 'heads.main.*' } : trunk;
}
