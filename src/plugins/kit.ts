// What a plugin can import from pipe-ml. All of it is a promise to later releases, so it is kept small.
import { normal, shuffled } from '../common/random.ts';
import { constantInit, normalInit, uniformInit } from '../models/blueprint.ts';
import { batchNorm, conv2d, dense, dropout, embedding, layerNorm } from '../models/layers/modules.ts';

export * as z from 'zod';
export { UserError } from '../common/errors.ts';
export type { Random } from '../common/random.ts';
export type { Tensor } from '../compute/tf.ts';
export { tf } from '../compute/tf.ts';
export { png } from '../data/modalities/png.ts';
export type { Video } from '../evaluation/evaluators/evaluator.ts';
export type { Prediction } from '../evaluation/inference/predictions.ts';
export type { Model, PredictOptions } from '../evaluation/inference/trained-model.ts';
export type { Blueprint, Module, Pass } from '../models/blueprint.ts';
export { fromLayers } from '../models/tfjs/architecture.ts';
export type { NdArray, NdArrays } from '../tensors/arrays.ts';
export { floats, ints, rowOf } from '../tensors/arrays.ts';
export {
  defineArchitecture,
  defineAugmentation,
  defineEvaluator,
  defineLayer,
  defineListener,
  defineLoss,
  defineMetric,
  defineOptimizer,
  defineReader,
  defineSchedule,
} from './define.ts';
export type { Dataset } from './node.ts';
export { defineNode, link } from './node.ts';
export { declareInputs } from './reads/watch.ts';

/** The pieces of the built-in architectures. Each declares its weights, and gives the function that applies them. */
export const nn = { dense, conv2d, embedding, layerNorm, batchNorm, dropout };

/** How a weight of one's own starts. */
export const init = { constant: constantInit, normal: normalInit, uniform: uniformInit };

/** Draws from a `Random`. */
export const draw = { normal, shuffled };
