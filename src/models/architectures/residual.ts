// The stem and the residual blocks that every ResNet shares. A model describes its own by their sizes and names.
import { range } from '../../common/collections.ts';
import { tf } from '../../compute/tf.ts';
import type { Shape } from '../../tensors/arrays.ts';
import { type Blueprint, chain, type Module, normalInit } from '../blueprint.ts';
import { ACTIVATIONS, batchNorm, conv2d, globalAvgPool, maxPool, windowCount } from '../layers/modules.ts';

type Size = [height: number, width: number, channels: number];

/** A module, and the size of its output. */
interface SizedModule {
  size: Size;
  apply: Module;
}

type Names = [convolution: string, norm: string];

interface Convolution {
  names: Names;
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

/** Stages, blocks and convolutions count from 0. */
export interface ResidualLayout {
  stem: { layer: string; names: Names };
  stage(stage: number): string;
  block(stage: string, index: number): string;
  convolution(block: string, index: number): Names;
  shortcut(block: string): Names;
  pool: string;
}

/** timm has these names too. */
export const TORCHVISION_LAYOUT: ResidualLayout = {
  stem: { layer: 'stem', names: ['conv1', 'bn1'] },
  stage: (stage) => `layer${stage + 1}`,
  block: (stage, index) => `${stage}.${index}`,
  convolution: (block, index) => [`${block}.conv${index + 1}`, `${block}.bn${index + 1}`],
  shortcut: (block) => [`${block}.downsample.0`, `${block}.downsample.1`],
  pool: 'avgpool',
};

interface Stage {
  blocks: number;
  /** Of its first block. */
  stride: number;
  /** The channels of each block's output. */
  width: number;
  /** For bottleneck blocks: the channels within. */
  bottleneck?: number;
}

export interface ResidualOptions {
  stem: { width: number; isLarge: boolean };
  stages: readonly Stage[];
  /** A bottleneck's stride is in its first convolution, as in the paper, and not in its second. */
  stridesFirst?: boolean;
  zeroInitResidual?: boolean;
}

function stepsOf({ width, bottleneck, stride }: Stage, stridesFirst = false): Omit<Convolution, 'names'>[] {
  if (!bottleneck) {
    return [
      { filters: width, kernel: 3, stride },
      { filters: width, kernel: 3 },
    ];
  }
  return [
    { filters: bottleneck, kernel: 1, stride: stridesFirst ? stride : 1 },
    { filters: bottleneck, kernel: 3, stride: stridesFirst ? 1 : stride },
    { filters: width, kernel: 1 },
  ];
}

function residualBlock(
  blueprint: Blueprint,
  input: Size,
  { name, ...stage }: Stage & { name: string },
  layout: ResidualLayout,
  { stridesFirst, zeroInitResidual }: ResidualOptions,
): SizedModule {
  blueprint.startBlock();
  const steps = stepsOf(stage, stridesFirst);
  let size = input;
  const branch = steps.flatMap((step, index) => {
    const isLast = index === steps.length - 1;
    const gain = isLast && zeroInitResidual ? 0 : 1;
    const layer = convolveAndNorm(blueprint, size, { ...step, names: layout.convolution(name, index), gain });
    size = layer.size;
    return isLast ? [layer.apply] : [layer.apply, ACTIVATIONS.relu];
  });
  const { stride, width } = stage;
  const projection = { names: layout.shortcut(name), filters: width, kernel: 1, stride };
  const needsProjection = stride > 1 || width !== input[2];
  const shortcut = needsProjection ? convolveAndNorm(blueprint, input, projection).apply : chain([]);
  const record = blueprint.layer(name, size);
  return {
    size,
    apply: (x, pass) => record(tf.relu(tf.add(chain(branch)(x, pass), shortcut(x, pass))), pass),
  };
}

function stemOf(blueprint: Blueprint, input: Size, names: Names, stem: ResidualOptions['stem']): SizedModule {
  blueprint.startBlock();
  const window = stem.isLarge ? { kernel: 7, stride: 2 } : { kernel: 3 };
  const { size, apply } = convolveAndNorm(blueprint, input, { names, filters: stem.width, ...window });
  if (!stem.isLarge) return { size, apply: chain([apply, ACTIVATIONS.relu]) };
  const pool = { kernel: 3, stride: 2, padding: 1 };
  return {
    size: [windowCount(size[0], pool), windowCount(size[1], pool), stem.width],
    apply: chain([apply, ACTIVATIONS.relu, maxPool(pool)]),
  };
}

/** From an image to one vector of `width` numbers. */
export function residualTrunk(
  blueprint: Blueprint,
  image: Shape,
  layout: ResidualLayout,
  options: ResidualOptions,
): { width: number; apply: Module } {
  const first = stemOf(blueprint, image as Size, layout.stem.names, options.stem);
  let { size } = first;
  const modules = [first.apply, blueprint.layer(layout.stem.layer, size)];
  for (const [place, stage] of options.stages.entries()) {
    for (const index of range(stage.blocks)) {
      const [name, stride] = [layout.block(layout.stage(place), index), index === 0 ? stage.stride : 1];
      const block = residualBlock(blueprint, size, { ...stage, name, stride }, layout, options);
      modules.push(block.apply);
      size = block.size;
    }
    modules.push(blueprint.layer(layout.stage(place), size));
  }
  modules.push(globalAvgPool, blueprint.layer(layout.pool, [size[2]]));
  return { width: size[2], apply: chain(modules) };
}

/** As torchvision lays them out: each stage but the first halves the image, and a bottleneck widens four times. */
export function usualStages(
  widths: readonly number[],
  blocks: readonly number[],
  isBottleneck: boolean,
): Stage[] {
  return widths.map((width, place) => ({
    blocks: blocks[place],
    stride: place > 0 ? 2 : 1,
    ...(isBottleneck ? { width: 4 * width, bottleneck: width } : { width }),
  }));
}
