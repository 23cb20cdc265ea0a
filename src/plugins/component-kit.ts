// The part of kit.ts that components are written with. src/xirl imports it at every start, so it may import only
// what a run with nothing to do loads anyway.
import { below, normal, type Random, shuffled } from '../common/random.ts';
import type { Registry } from '../common/registry.ts';
import { stopGradient } from '../compute/trace/gradients.ts';
import { augmentations } from '../data/augmentation/index.ts';
import { frameSamplers } from '../data/batching/frames.ts';
import { readers } from '../data/formats/index.ts';
import { evaluators } from '../evaluation/evaluators/index.ts';
import { metrics } from '../evaluation/metrics/index.ts';
import { blockStack } from '../models/architectures/blocks.ts';
import { architectures as registry } from '../models/architectures/index.ts';
import { type Architecture, constantInit, normalInit, uniformInit } from '../models/blueprint.ts';
import { layers } from '../models/layers/index.ts';
import {
  avgPool,
  batchNorm,
  conv2d,
  conv2dTranspose,
  dense,
  dropout,
  embedding,
  layerNorm,
  maxPool,
  upsample,
} from '../models/layers/modules.ts';
import { HIDDEN_ACTIVATIONS } from '../models/pretrained/config.ts';
import { families } from '../models/pretrained/family.ts';
import { decoderOnly, tokenTable } from '../models/pretrained/text.ts';
import { floats, type NdArray, type Shape, sizeOf } from '../tensors/arrays.ts';
import { losses } from '../training/losses/index.ts';
import { huber, softplus, sumOfMeans } from '../training/losses/loss.ts';
import { objectives } from '../training/objectives/objective.ts';
import { optimizers } from '../training/optimizers/index.ts';
import { schedules } from '../training/schedules/index.ts';
import { definer } from './define.ts';

export { UserError } from '../common/errors.ts';
export type { Random } from '../common/random.ts';
export { type Tensor, tf } from '../compute/tf.ts';
export { matchClasses } from '../data/columns.ts';
export { png } from '../data/formats/png.ts';
export type { Video } from '../evaluation/evaluators/evaluator.ts';
export { type GridOptions, type Pictures, pictureGrid } from '../evaluation/showing/picture-grid.ts';
export { type ShownText, textList } from '../evaluation/showing/text-list.ts';
export type { Blueprint, Module, Pass } from '../models/blueprint.ts';
export { floats, ints, type NdArray, type NdArrays, rowOf, takeRows } from '../tensors/arrays.ts';

export type { ModelFacts, TurnContext } from '../training/objectives/objective.ts';

export const defineArchitecture = definer(registry);
export const defineFamily = definer(families);
export const defineLayer = definer(layers);
export const defineLoss = definer(losses);
export const defineObjective = definer(objectives);
export const defineOptimizer = definer(optimizers);
export const defineSchedule = definer(schedules);
export const defineReader = definer(readers);
export const defineAugmentation = definer(augmentations);
export const defineMetric = definer(metrics);
export const defineEvaluator = definer(evaluators);
export const defineFrameSampler = definer(frameSamplers);

/** The pieces of the built-in architectures. Each declares its weights, and gives the function that applies them. */
export const nn = {
  dense,
  conv2d,
  conv2dTranspose,
  upsample,
  maxPool,
  avgPool,
  embedding,
  layerNorm,
  batchNorm,
  dropout,
};

/** The pieces of the built-in families of pretrained models. */
export const transformer = { tokenTable, blockStack, decoderOnly, activations: HIDDEN_ACTIVATIONS };

/** The pieces of the built-in losses and objectives. */
export const functional = { huber, softplus, sumOfMeans, stopGradient };

/** For an architecture that wraps another. `schema` is the option that names the inner one, and `create` makes it. */
export const architectures: Pick<Registry<Architecture>, 'schema' | 'create'> = {
  schema: registry.schema,
  create: registry.create,
};

/** How a weight of one's own starts. */
export const init = { constant: constantInit, normal: normalInit, uniform: uniformInit };

/** An array of standard normal draws. */
function noise(random: Random, shape: Shape): NdArray {
  return floats(
    shape,
    Float32Array.from({ length: sizeOf(shape) }, () => normal(random)),
  );
}

/** Draws from a `Random`. */
export const draw = { below, normal, noise, shuffled };
