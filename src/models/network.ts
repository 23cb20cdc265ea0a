// A definition made ready to compute: its weights' names and shapes, and its forward pass.
import { mapValues, remember, sum } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import { counted, grouped, listed, shapeText, suggestion } from '../common/format.ts';
import { matching } from '../common/patterns.ts';
import { randomStream } from '../common/random.ts';
import type { BatchShard } from '../compute/normalisation.ts';
import type { Effects } from '../compute/program.ts';
import { type Tensor, type Tensors, tf } from '../compute/tf.ts';
import { type Columns, outputCount } from '../data/columns.ts';
import { ints, type NdArray, type NdArrays, type Shape, sizeOf, zeros } from '../tensors/arrays.ts';
import { bytesFor, checkFileSize } from '../tensors/memory.ts';
import { architectures } from './architectures/index.ts';
import {
  type Blueprint,
  type Body,
  chain,
  constantInit,
  type Module,
  type Part,
  type Pass,
  parametersIn,
  readingFlattened,
  uniformInit,
  type WeightSpec,
} from './blueprint.ts';
import { type Definition, MAIN_OUTPUT } from './definition.ts';
import { ACTIVATIONS, dense, globalAvgPool } from './layers/modules.ts';
import { withNormalizedImages } from './layers/normalize.ts';
import { dequantize, quantizedSpecs } from './quantization/storage.ts';

/** The name under which a network shows what its last layer with weights reads. No layer can have it. */
export const FEATURES = '(features)';

const MOST_WEIGHTS = 100_000;

export interface Output extends Pick<Body, 'shape' | 'eachFrame' | 'finalActivation'> {
  /** The model's, for a loss that reads some. */
  layers: ReadonlyMap<string, Shape>;
  /** The model's inputs, and what this output predicts. */
  columns: Columns;
  forward(batch: Tensors, pass: Pass): Tensor;
}

export interface Mode {
  training?: boolean;
  /** The statistics that are being gathered. */
  live?: ReadonlySet<string>;
  observe?: Pass['observe'];
  share?: BatchShard;
  /** Changes a weight on its way into the layers, as quantization noise does. */
  addNoise?(weight: Tensor, spec: WeightSpec): Tensor;
}

export interface Network {
  definition: Definition;
  /** The tensors of its weights file. */
  weights: WeightSpec[];
  layers: ReadonlyMap<string, Shape>;
  body: Body;
  /** By head, or the only one under MAIN_OUTPUT. */
  outputs: Record<string, Output>;
  /** A pass that reads each weight from the variable of its name. */
  pass(effects: Effects, mode?: Mode): Pass;
}

interface Draft {
  blueprint: Blueprint;
  weights: Map<string, WeightSpec>;
  layers: Map<string, Shape>;
  additionsUsed: Set<string>;
}

function startDraft(definition: Definition): Draft {
  const [weights, layers, additionsUsed] = [
    new Map<string, WeightSpec>(),
    new Map<string, Shape>(),
    new Set<string>(),
  ];
  let current: { block: number; part: Part } = { block: 0, part: 'trunk' };
  const taken = (name: string): UserError =>
    new UserError(`The name "${name}" is taken. Give this layer another.`, ['name']);

  function layer(name: string, shape: Shape): Module {
    if (layers.has(name) || name === MAIN_OUTPUT) throw taken(name);
    layers.set(name, shape);
    return (x, pass) => {
      pass.activations[name] = x;
      return x;
    };
  }

  const blueprint: Blueprint = {
    layer,
    features(shape) {
      layers.delete(FEATURES);
      return layer(FEATURES, shape);
    },
    weight(name, shape, initialiser, traits) {
      if (weights.has(name)) throw taken(name.slice(0, name.lastIndexOf('.')));
      if (weights.size === MOST_WEIGHTS)
        throw new UserError(`This model has more than ${grouped(MOST_WEIGHTS)} tensors, which is the limit.`);
      weights.set(name, {
        name,
        shape,
        initialiser,
        dtype: 'float32',
        role: 'parameter',
        ...current,
        ...traits,
      });
      return name;
    },
    startBlock(part = 'trunk') {
      current = { block: current.block + 1, part };
    },
    addition(kind) {
      additionsUsed.add(kind);
      return kind === 'adapters' ? definition.adapters?.size : definition.prompts?.length;
    },
  };
  return { blueprint, weights, layers, additionsUsed };
}

function buildHeads(
  { blueprint, layers }: Draft,
  { heads = {}, inputs }: Definition,
  body: Body,
): Record<string, Output> {
  const showFeatures = blueprint.features(body.shape.slice(-1));
  blueprint.startBlock('head');
  return mapValues(heads, ({ targets, units = targets && outputCount(targets), hidden, layer }, name) => {
    const shape = layer === undefined ? body.shape : layers.get(layer);
    if (!shape)
      throw new UserError(`There is no layer "${layer}". ${suggestion(layer ?? '', layerNames(layers))}`, [
        'heads',
        name,
        'layer',
      ]);
    if (units === undefined)
      throw new UserError('This head needs `units`, or `data` with targets.', ['heads', name]);
    const sizes = [shape[shape.length - 1], ...hidden];
    const first = readingFlattened(blueprint, body.flattened?.get(layer ?? MAIN_OUTPUT));
    const modules = hidden.flatMap((size, index) => [
      dense(index === 0 ? first : blueprint, `heads.${name}.fc${index + 1}`, sizes[index], size),
      ACTIVATIONS.relu,
    ]);
    modules.push(
      dense(hidden.length === 0 ? first : blueprint, `heads.${name}`, sizes[hidden.length], units),
      blueprint.layer(`heads.${name}`, [units]),
    );
    return {
      shape: [units],
      eachFrame: body.eachFrame,
      layers,
      columns: { inputs, targets },
      forward(batch, pass) {
        const trunk = showFeatures(globalAvgPool(body.forward(batch, pass), pass), pass);
        return chain(modules)(
          layer === undefined ? trunk : globalAvgPool(pass.activations[layer], pass),
          pass,
        );
      },
    };
  });
}

/** Declares LoRA's two factors for each weight that it applies to, and gives those weights' names. */
function declareLora(
  { blueprint, weights }: Draft,
  { rank, weights: wanted }: NonNullable<Definition['lora']>,
): Set<string> {
  const matrices = [...weights.values()].filter(({ form }) => form);
  const inTrunk = matrices
    .filter(({ form, part }) => form === 'matrix' && part === 'trunk')
    .map(({ name }) => name);
  const names = wanted
    ? within(['lora', 'weights'], () =>
        matching(
          wanted,
          matrices.map(({ name }) => name),
        ),
      )
    : inTrunk;
  if (names.length === 0)
    throw new UserError('The trunk has no matrix for LoRA to adapt. Name some under `weights`.', ['lora']);
  for (const name of names) {
    const { shape, block } = weights.get(name) as WeightSpec;
    const [inputs, outputs] = [sizeOf(shape.slice(0, -1)), shape[shape.length - 1]];
    blueprint.weight(`${name}.lora_a`, [inputs, rank], uniformInit(1 / Math.sqrt(inputs)), {
      part: 'added',
      block,
    });
    blueprint.weight(`${name}.lora_b`, [rank, outputs], constantInit(0), { part: 'added', block });
  }
  return new Set(names);
}

function rescaled(output: Tensor, { outputScale }: Definition): Tensor {
  return outputScale ? tf.add(tf.mul(output, outputScale.std), outputScale.mean) : output;
}

function assemble(definition: Definition): Network {
  const { inputs, targets, heads, lora, normalize, packed = {} } = definition;
  const draft = startDraft(definition);
  const purpose = { inputs, targets, outputs: targets && !heads ? outputCount(targets) : undefined };
  const bare = within(['arch'], () => architectures.create(definition.arch)(draft.blueprint, purpose));
  const body = normalize
    ? within(['normalize'], () => withNormalizedImages(bare, { inputs }, normalize))
    : bare;
  for (const kind of ['adapters', 'prompts'] as const) {
    if (definition[kind] && !draft.additionsUsed.has(kind)) {
      throw new UserError(
        `A ${definition.arch.type} has no place for ${kind}: they go into a transformer or a vit. \`lora\` fits any model.`,
        [kind],
      );
    }
  }
  const outputs = heads
    ? buildHeads(draft, definition, body)
    : {
        [MAIN_OUTPUT]: {
          ...body,
          forward: (batch: Tensors, pass: Pass) => rescaled(body.forward(batch, pass), definition),
          layers: draft.layers,
          columns: { inputs, targets: body.eachFrame ? undefined : targets },
        },
      };
  const adapted = lora ? declareLora(draft, lora) : new Set<string>();

  function pass(effects: Effects, mode: Mode = {}): Pass {
    function compute(name: string): Tensor {
      const spec = draft.weights.get(name) as WeightSpec;
      const stored = packed[name]
        ? dequantize(spec, packed[name], (suffix) => effects.read(`${name}.${suffix}`))
        : effects.read(name);
      const weight = mode.addNoise && !packed[name] ? mode.addNoise(stored, spec) : stored;
      if (!lora || !adapted.has(name)) return weight;
      const change = tf.matMul(
        tf.mul(effects.read(`${name}.lora_a`), lora.alpha / lora.rank),
        effects.read(`${name}.lora_b`),
      );
      return tf.add(weight, tf.reshape(change, weight.shape));
    }
    const computed = new Map<string, Tensor>();
    return {
      training: mode.training ?? false,
      weight: (name) => remember(computed, name, () => compute(name)),
      isLive: (name) => mode.live?.has(name) ?? false,
      observe: mode.observe ?? (() => undefined),
      mask: effects.mask,
      share: mode.share,
      activations: {},
    };
  }

  const weights = [...draft.weights.values()].flatMap((spec) =>
    packed[spec.name] ? quantizedSpecs(spec, packed[spec.name]) : [spec],
  );
  return { definition, weights, layers: draft.layers, body, outputs, pass };
}

const networks = new WeakMap<Definition, Network>();

/** Needs no tensor library. Throws a UserError, placed among buildModel's options, if the parts do not fit. */
export function networkOf(definition: Definition): Network {
  if (!networks.has(definition)) networks.set(definition, assemble(definition));
  return networks.get(definition) as Network;
}

export function layerNames(layers: Network['layers']): string[] {
  return [...layers.keys()].filter((name) => name !== FEATURES);
}

/** The name of the output that `head` means. */
export function outputNamed({ outputs, definition }: Network, head?: string): string {
  const names = Object.keys(outputs);
  if (head === undefined && names.length === 1) return names[0];
  if (!definition.heads) throw new UserError('The model has no `heads`. Remove `head`.', ['head']);
  if (head === undefined)
    throw new UserError(`The model has several heads: ${listed(names)}. Say which with \`head\`.`);
  if (!names.includes(head))
    throw new UserError(`The model has no head "${head}". ${suggestion(head, names)}`, ['head']);
  return head;
}

/** For a loss or a metric that takes logits. */
export function checkGivesLogits({ finalActivation }: Output, reader: string): void {
  if (!finalActivation) return;
  throw new UserError(
    `${reader} takes logits, and this model ends in a ${finalActivation}. Remove that activation from its last layer.`,
  );
}

export function describeOutput({ shape }: Output): string {
  return shapeText(shape).replace('-1', 'length');
}

/** Each weight has a stream of its own, so that adding a layer changes no other layer's start. */
export function freshWeight({ name, shape, dtype, initialiser }: WeightSpec, seed: number): NdArray {
  const weight = zeros(shape, dtype);
  const random = randomStream(seed, 'weight', name);
  for (let at = 0; at < weight.values.length; at++) weight.values[at] = initialiser(random);
  return weight;
}

/** A quantized weight has as many as it had before. */
export function parameterCount(weights: readonly WeightSpec[]): number {
  return sum(weights.map(parametersIn));
}

export function checkSize(weights: readonly WeightSpec[]): void {
  const subject = `This model has ${counted(parameterCount(weights), 'parameter')}. Its weights take`;
  checkFileSize(bytesFor(weights), subject, 'Make it smaller.');
}

export function trainableShare(weights: readonly WeightSpec[], trainable: Record<string, number>): number {
  return parameterCount(weights.filter(({ name }) => name in trainable)) / parameterCount(weights);
}

/** For the key of a step that reports the count. Nothing for a model whose parameters are just its trainable tensors. */
export function countForKey(weights: readonly WeightSpec[]): number | undefined {
  return weights.some(({ parameters }) => parameters !== undefined) ? parameterCount(weights) : undefined;
}

/** Stored weights as a session takes them: the runtimes have no bytes. */
export function asVariables(weights: NdArrays): NdArrays {
  return mapValues(weights, (weight) =>
    weight.dtype === 'uint8' ? ints(weight.shape, weight.values) : weight,
  );
}
