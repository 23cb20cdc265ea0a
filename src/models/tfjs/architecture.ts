// A `tf.layers` model as an architecture. pipe walks its graph itself, since its batchNorm and dropout cannot be compiled.
import type * as TensorFlow from '@tensorflow/tfjs';
import { remember } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { shapeText } from '../../common/format.ts';
import type { Pair } from '../../compute/ir/ops.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { vocabularySize } from '../../data/columns.ts';
import { type Shape, sizeOf } from '../../tensors/arrays.ts';
import {
  type Architecture,
  type Blueprint,
  type Body,
  type Module,
  onlyInput,
  type Pass,
  type WeightSpec,
} from '../blueprint.ts';
import { applyBatchNorm } from '../layers/modules.ts';
import {
  type Built,
  buildLayers,
  isModel,
  type KerasLayer,
  type LayersModel,
  layerNamesOf,
  leafLayers,
  type Variable,
  weightNamesOf,
} from './building.ts';

export interface LayersPurpose {
  /** Of one sample. A text's length is null. */
  inputShape: (number | null)[];
  /** One for each class or target. */
  outputs: number;
  /** For tokens: how many different ones there are. */
  tokens: number;
}

type Symbolic = TensorFlow.SymbolicTensor;
type Apply = (inputs: Tensor[], pass: Pass) => Tensor[];

interface ConvolutionConfig {
  strides: Pair;
  dilationRate: Pair;
  padding: 'same' | 'valid';
  dataFormat: string;
  useBias: boolean;
}

function sampleShape(shape: TensorFlow.Shape): Shape {
  return shape.slice(1).map((length) => length ?? -1);
}

function batchNorm(layer: KerasLayer, name: string): Apply {
  const { axis, epsilon, momentum, center, scale } = layer.getConfig() as Record<string, number>;
  const norm = {
    runningMean: `${name}.running_mean`,
    runningVariance: `${name}.running_var`,
    eps: epsilon,
    momentum: 1 - momentum,
  };
  return ([x], pass) => {
    const last = x.rank - 1;
    if (![-1, last].includes([axis].flat()[0])) throw new UserError(`${name} must normalise the last axis.`);
    const gain = scale ? pass.weight(`${name}.weight`) : tf.ones([x.shape[last]]);
    const shift = center ? pass.weight(`${name}.bias`) : tf.zeros([x.shape[last]]);
    return [applyBatchNorm(x, gain, shift, norm, pass)];
  };
}

function isDilated(layer: KerasLayer): boolean {
  return [layer.getConfig().dilationRate].flat().some((rate) => rate !== 1);
}

/** The layer's own code calls a fused kernel, which refuses the gradient of a dilation. */
function dilatedConvolution(layer: KerasLayer, name: string): Apply {
  const { strides, padding, dataFormat, dilationRate, useBias } =
    layer.getConfig() as never as ConvolutionConfig;
  return ([x], pass) => {
    const isTurned = dataFormat === 'channelsFirst';
    const picture = (isTurned ? tf.transpose(x, [0, 2, 3, 1]) : x) as TensorFlow.Tensor4D;
    const filters = pass.weight(`${name}.weight`) as TensorFlow.Tensor4D;
    const product = tf.conv2d(picture, filters, strides, padding, 'NHWC', dilationRate);
    const shifted = useBias ? tf.add(product, pass.weight(`${name}.bias`)) : product;
    const { activation } = layer as never as { activation: { apply(x: Tensor): Tensor } };
    return [activation.apply(isTurned ? tf.transpose(shifted, [0, 3, 1, 2]) : shifted)];
  };
}

function dropout(layer: KerasLayer): Apply {
  const { rate, noiseShape } = layer.getConfig() as { rate: number; noiseShape?: (number | null)[] };
  const shared = layer.getClassName() === 'SpatialDropout1D' ? [null, 1, null] : (noiseShape ?? []);
  return ([x], pass) => {
    const shape = x.shape.map((length, axis) => shared[axis] ?? length);
    return [pass.training && rate > 0 ? tf.mul(x, pass.mask(shape, 1 - rate, 1 / (1 - rate))) : x];
  };
}

/** The layer's own code, reading the pass's weights in place of its variables. */
function asWritten(layer: KerasLayer, weights: Map<Variable, string>): Apply {
  return (inputs, pass) => {
    for (const [variable, name] of weights) variable.read = () => pass.weight(name);
    // Clones, since a layer may dispose of what it was given.
    const given = inputs.map((input) => tf.clone(input));
    return [layer.call(given.length === 1 ? given[0] : given, { training: pass.training })].flat();
  };
}

const REARRANGING = ['Reshape', 'Flatten', 'Dropout'];

function finalActivationOf(layer: KerasLayer): string | undefined {
  const activation = layer.getClassName() === 'Softmax' ? 'softmax' : layer.getConfig().activation;
  return ['softmax', 'sigmoid'].find((name) => name === activation);
}

/** pipe's losses take logits, so a last softmax or sigmoid is left to them. */
function withoutActivation(layer: KerasLayer, apply: Apply): Apply {
  if (layer.getClassName() === 'Softmax') return (inputs) => inputs;
  Object.assign(layer, {
    activation: { apply: (x: Tensor): Tensor => x, getClassName: (): string => 'linear' },
  });
  return apply;
}

function traitsOf(layer: KerasLayer, variable: Variable, name: string): Partial<WeightSpec> {
  const isTable = layer.getClassName() === 'Embedding';
  if (/\.running_/.test(name)) return { role: layer.trainable ? 'statistic' : 'fixed' };
  if (!layer.trainable || !variable.trainable) {
    const parameters = sizeOf(variable.shape as number[]);
    return { role: 'fixed', parameters, vocabularyOf: isTable ? 'tokens' : undefined };
  }
  if (isTable) return { form: 'table', vocabularyOf: 'tokens' };
  return /^(Dense|Conv2D)$/.test(layer.getClassName()) && name.endsWith('.weight') ? { form: 'matrix' } : {};
}

/** Sends tensors, or their shapes, through the model's layers. */
function evaluate<Value>(
  model: LayersModel,
  inputs: Value[],
  apply: (layer: KerasLayer, operands: Value[]) => Value[],
): Value[] {
  const values = new Map<Symbolic, Value>(model.inputs.map((input, at) => [input, inputs[at]]));
  const tensorOf = (wanted: Symbolic): Value =>
    remember(values, wanted, () => {
      const layer = wanted.sourceLayer;
      const { inputTensors, outputTensors } = layer.inboundNodes[wanted.nodeIndex];
      const operands = inputTensors.map(tensorOf);
      const results = isModel(layer) ? evaluate(layer, operands, apply) : apply(layer, operands);
      for (const [at, output] of outputTensors.entries()) values.set(output, results[at]);
      return results[wanted.tensorIndex];
    });
  return model.outputs.map(tensorOf);
}

type Shapes = Map<KerasLayer, Record<'input' | 'output', Shape>>;

/** The shapes of each layer's first call, and of the output. Where the model leaves a length free, the data's is followed. */
function shapesOf(model: LayersModel, inputShape: TensorFlow.Shape): { layers: Shapes; output: Shape } {
  const layers: Shapes = new Map();
  const note = (layer: KerasLayer, input: TensorFlow.Shape, output: TensorFlow.Shape): void =>
    void remember(layers, layer, () => ({ input: sampleShape(input), output: sampleShape(output) }));
  const isFree = model.inputs[0].shape.slice(1).some((length, axis) => length !== inputShape[axis]);
  const [output] = !isFree
    ? [model.outputs[0].shape]
    : evaluate(model, [[null, ...inputShape]], (layer, given) => {
        const found = layer.computeOutputShape(given.length === 1 ? given[0] : given);
        const outputs = (Array.isArray(found[0]) ? found : [found]) as TensorFlow.Shape[];
        if (outputs[0].some((length) => length !== null && length < 1))
          throw new UserError(
            `Inputs of ${shapeText(sampleShape([null, ...inputShape]))} are too small for ${layer.name}.`,
          );
        note(layer, given[0], outputs[0]);
        return outputs;
      });
  for (const layer of leafLayers(model)) {
    const [{ inputTensors, outputTensors }] = layer.inboundNodes;
    note(layer, inputTensors[0].shape, outputTensors[0].shape);
  }
  return { layers, output: sampleShape(output) };
}

function declareLayers(
  blueprint: Blueprint,
  { model, initialisers, regularized }: Built,
  port: string,
  inputShape: TensorFlow.Shape,
  givesLogits: boolean,
): Body {
  const shapes = shapesOf(model, inputShape);
  const layers = leafLayers(model);
  const lastWithWeights = layers.findLast(({ weights }) => weights.length > 0);
  // Keras's MobileNet has a reshape after its softmax.
  const last = layers.findLast((layer) => !REARRANGING.includes(layer.getClassName()));
  const activation = last && finalActivationOf(last);
  const applies = new Map<KerasLayer, Apply>();
  const names = layerNamesOf(layers);
  const firstWeightOf = (layer: KerasLayer): string | undefined =>
    [...weightNamesOf(layer, names.get(layer) as string).values()][0];
  let latestWeight = '';
  for (const [layer, name] of names) {
    const kind = layer.getClassName();
    if (kind === 'Masking' || layer.getConfig().maskZero)
      throw new UserError(`${name} makes a mask, which pipe does not pass on. Remove it.`);
    const weights = weightNamesOf(layer, name);
    if (weights.size > 0 && !/Normalization/.test(kind))
      blueprint.startBlock(layer === lastWithWeights ? 'head' : 'trunk');
    for (const [variable, weight] of weights) {
      blueprint.weight(weight, variable.shape as number[], initialisers.get(variable) ?? (() => 0), {
        ...traitsOf(layer, variable, weight),
        regularized: regularized.has(variable),
        frozenWith: kind === 'BatchNormalization' ? [...weights.values()] : undefined,
      });
    }

    let apply = asWritten(layer, weights);
    if (kind === 'BatchNormalization') apply = batchNorm(layer, name);
    if (kind === 'Conv2D' && isDilated(layer)) apply = dilatedConvolution(layer, name);
    const drops = kind === 'Dropout' || kind === 'SpatialDropout1D';
    if (drops) apply = dropout(layer);
    if (givesLogits && activation && layer === last) apply = withoutActivation(layer, apply);
    const { input, output } = shapes.layers.get(layer) as Record<'input' | 'output', Shape>;
    const before: Module = layer === lastWithWeights ? blueprint.features(input) : (x) => x;
    const after = blueprint.layer(name, output);
    // For `evalMode`, a layer goes with the last weights before it. A dropout of the head's input goes with the head.
    latestWeight = firstWeightOf(layer) ?? latestWeight;
    const next = layers[layers.indexOf(layer) + 1];
    const owner = (drops && next && next === lastWithWeights && firstWeightOf(next)) || latestWeight;
    applies.set(layer, ([first, ...others], pass) => {
      pass.enter(owner);
      const [result, ...more] = apply([before(first, pass), ...others], pass);
      return [after(result, pass), ...more];
    });
  }
  return {
    shape: shapes.output,
    finalActivation: givesLogits ? undefined : activation,
    revision: givesLogits && activation && last !== layers.at(-1) ? 2 : undefined,
    forward: (batch, pass) =>
      evaluate(model, [batch[port]], (layer, inputs) => (applies.get(layer) as Apply)(inputs, pass))[0],
  };
}

export function layersArchitecture(
  make: (purpose: LayersPurpose) => LayersModel,
  isStrict: boolean,
): Architecture {
  return (blueprint, purpose) => {
    const [port, input] = onlyInput(purpose);
    const inputShape = 'shape' in input ? input.shape : [null];
    const wanted = { inputShape, outputs: purpose.outputs ?? 0, tokens: vocabularySize(input) };
    const built = buildLayers(() => make(wanted), isStrict);
    const taken = built.model.inputs[0].shape.slice(1);
    const fits = taken.every((length, axis) => length === null || length === inputShape[axis]);
    if (taken.length !== inputShape.length || !fits) {
      const shown = (shape: (number | null)[]): string => shapeText(shape.map((length) => length ?? -1));
      throw new UserError(
        `The tf.layers model takes ${shown(taken)} for each sample, but the data has ${shown(inputShape)}.`,
      );
    }
    return declareLayers(
      blueprint,
      built,
      port,
      inputShape,
      ['classes', 'masks'].includes(purpose.targets?.kind ?? ''),
    );
  };
}

/** An architecture from a function that makes a `tf.sequential()` or a `tf.model()`. */
export function fromLayers(make: (purpose: LayersPurpose) => LayersModel): Architecture {
  return layersArchitecture(make, true);
}
