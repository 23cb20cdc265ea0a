// Builds a `tf.layers` model for its structure alone. Its weights are pipe's: named by rule, and drawn from pipe's seed.
import type * as TensorFlow from '@tensorflow/tfjs';
import { errorMessage, UserError } from '../../common/errors.ts';
import type { Random } from '../../common/random.ts';
import { tf } from '../../compute/tf.ts';
import { bytesFor, checkFileSize } from '../../tensors/memory.ts';
import type { Initialiser } from '../blueprint.ts';

export type LayersModel = TensorFlow.LayersModel;
export type KerasLayer = TensorFlow.layers.Layer;
export type Variable = TensorFlow.LayerVariable;

type KerasInitializer = { apply(shape: TensorFlow.Shape, dtype?: string): TensorFlow.Tensor };

/** TensorFlow.js's initializers seed themselves from Math.random. */
function drawnWith(random: Random, initializer: KerasInitializer, shape: TensorFlow.Shape): Iterator<number> {
  const original = Math.random;
  Math.random = random;
  try {
    return tf.tidy(() => initializer.apply(shape, 'float32').dataSync()).values();
  } finally {
    Math.random = original;
  }
}

function asInitialiser(initializer: KerasInitializer, shape: TensorFlow.Shape): Initialiser {
  const streams = new WeakMap<Random, Iterator<number>>();
  return (random) => {
    if (!streams.has(random)) streams.set(random, drawnWith(random, initializer, shape));
    return (streams.get(random) as Iterator<number>).next().value;
  };
}

export interface Built {
  model: LayersModel;
  initialisers: Map<Variable, Initialiser>;
  /** Those with a regularizer or a constraint. */
  regularized: Set<Variable>;
}

type AddWeight = (
  this: KerasLayer,
  name: string,
  shape: TensorFlow.Shape,
  dtype: string,
  initializer: KerasInitializer,
  ...rest: unknown[]
) => Variable;

/** `isStrict` refuses what only `model.fit` would apply. A saved model may have it, since it is not always trained. */
export function buildLayers(make: () => LayersModel, isStrict: boolean): Built {
  const prototype = tf.layers.Layer.prototype as unknown as { addWeight: AddWeight };
  const { addWeight } = prototype;
  const initialisers = new Map<Variable, Initialiser>();
  const regularized = new Set<Variable>();
  let bytes = 0;
  prototype.addWeight = function (name, shape, dtype, initializer, ...options) {
    const [regularizer, trainable, constraint, ...rest] = options;
    if (isStrict && (regularizer || constraint)) {
      throw new UserError(
        `${this.name} has a regularizer or a constraint, which pipe does not apply. Use the optimizer's \`weightDecay\`.`,
      );
    }
    bytes += bytesFor([{ shape: shape as number[], dtype: 'float32' }]);
    checkFileSize(bytes, `Up to ${this.name}, this model's weights take`, 'Make it smaller.');
    const plainOptions = [undefined, trainable, undefined, ...rest];
    const variable = addWeight.call(this, name, shape, dtype, tf.initializers.zeros(), ...plainOptions);
    initialisers.set(variable, asInitialiser(initializer, shape));
    if (regularizer || constraint) regularized.add(variable);
    return variable;
  };
  try {
    const model = make();
    if (!model?.outputs) throw new UserError('This must give a tf.sequential() or a tf.model().');
    if (model.inputs.length !== 1 || model.outputs.length !== 1)
      throw new UserError('A tf.layers model must have one input and one output.');
    return { model, initialisers, regularized };
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(`The tf.layers model cannot be built: ${errorMessage(error)}`);
  } finally {
    prototype.addWeight = addWeight;
    for (const variable of initialisers.keys()) variable.dispose();
  }
}

export function isModel(layer: KerasLayer): layer is LayersModel {
  return layer instanceof tf.LayersModel;
}

/** The layers that compute, with those of nested models in their place. */
export function leafLayers(model: LayersModel): KerasLayer[] {
  const leaves = model.layers.flatMap((layer) => (isModel(layer) ? leafLayers(layer) : [layer]));
  return [...new Set(leaves)].filter((layer) => layer.getClassName() !== 'InputLayer');
}

/** A generated name, such as dense_Dense7, counts all the layers that the process has ever made. */
export function layerNamesOf(layers: readonly KerasLayer[]): Map<KerasLayer, string> {
  const counts = new Map<string, number>();
  const names = layers.map((layer): [KerasLayer, string] => {
    const kind = layer.getClassName();
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    const isGenerated = new RegExp(`_${kind}\\d+$`).test(layer.name);
    const prefix = kind.replace(/^[A-Z]+/, (start) => start.toLowerCase());
    return [layer, isGenerated ? `${prefix}${counts.get(kind)}` : layer.name];
  });
  return new Map(names);
}

const WEIGHT_NAMES: Record<string, string> = {
  kernel: 'weight',
  embeddings: 'weight',
  gamma: 'weight',
  beta: 'bias',
  moving_mean: 'running_mean',
  moving_variance: 'running_var',
};

/** By the names that pipe's own layers use. A bidirectional layer has two of each, and the second get `_reverse`. */
export function weightNamesOf(layer: KerasLayer, layerName: string): Map<Variable, string> {
  const names = layer.weights.map((variable): [Variable, string] => {
    const own = variable.originalName.split('/').at(-1) as string;
    const direction = /(^|\/)backward_/.test(variable.originalName) ? '_reverse' : '';
    return [variable, `${layerName}.${WEIGHT_NAMES[own] ?? own}${direction}`];
  });
  return new Map(names);
}
