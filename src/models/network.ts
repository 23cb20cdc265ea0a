// A definition made ready to compute: its weights' names and shapes, and its forward pass.
import { mapValues, remember } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import { grouped, listed, shapeText, suggestion } from '../common/format.ts';
import { matches } from '../common/patterns.ts';
import type { BatchShard } from '../compute/normalisation.ts';
import type { Effects } from '../compute/program.ts';
import { type Tensor, type Tensors, tf } from '../compute/tf.ts';
import { type Columns, outputCount } from '../data/columns.ts';
import { type Shape, sizeOf } from '../tensors/arrays.ts';
import { architectures } from './architectures/index.ts';
import {
  type Blueprint,
  type Body,
  chain,
  constantInit,
  type Module,
  type Part,
  type Pass,
  readingFlattened,
  uniformInit,
  type WeightSpec,
} from './blueprint.ts';
import { declare } from './declared.ts';
import { type Definition, MAIN_OUTPUT } from './definition.ts';
import { ACTIVATIONS, dense, globalAvgPool } from './layers/modules.ts';
import { withNormalizedImages } from './layers/normalize.ts';
import { dequantize, quantizedSpecs } from './quantization/storage.ts';
import { matchingSpecs } from './weights.ts';

/** The layer name of the features, which are the input of the last layer with weights. No real layer can have it. */
export const FEATURES = '(features)';

const MOST_WEIGHTS = 100_000;

export interface Output extends Pick<Body, 'shape' | 'eachFrame' | 'finalActivation'> {
  /** The model's layers, for a loss that reads some of them. */
  layers: ReadonlyMap<string, Shape>;
  /** The model's inputs, and what this output predicts. */
  columns: Columns;
  forward(batch: Tensors, pass: Pass): Tensor;
}

/** A place in a pass at which features may be taken. */
export interface Cut {
  /** A layer's name. If the pass comes by again, as for the second text of a pair, that is `NAME#2`. */
  name: string;
  /** It is [batch, length, width], and nothing reads the places of padding. */
  isSequence: boolean;
}

/** The name under which a batch has a cut's features. */
export function featureInput(cut: string): string {
  return `features ${cut}`;
}

export interface Mode {
  training?: boolean;
  /** The statistics that are being gathered. */
  live?: Pick<ReadonlySet<string>, 'has'>;
  observe?: Pass['observe'];
  share?: BatchShard;
  /** The blocks that run in evaluation mode although the pass trains. */
  evalBlocks?: readonly number[];
  /** Only the forms that training uses, and none that merely round otherwise. */
  isExact?: boolean;
  /** A batch. Where it has a cut's features, they stand in for all that comes before the cut. */
  stored?: Tensors;
  onCut?(cut: Cut, value: Tensor): void;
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

/** A blueprint, and what has been declared on it so far. */
interface Declarations {
  blueprint: Blueprint;
  weights: Map<string, WeightSpec>;
  layers: Map<string, Shape>;
  additionsUsed: Set<string>;
}

function newDeclarations(definition: Definition): Declarations {
  const weights = new Map<string, WeightSpec>();
  const layers = new Map<string, Shape>();
  const additionsUsed = new Set<string>();
  let current: { block: number; part: Part } = { block: 0, part: 'trunk' };
  const taken = (name: string): UserError =>
    new UserError(`The name "${name}" is taken. Give this layer another.`, ['name']);

  function layer(name: string, shape: Shape): Module {
    if (layers.has(name) || name === MAIN_OUTPUT) throw taken(name);
    layers.set(name, shape);
    return (x, pass) => {
      pass.activations[name] = shape.includes(-1) ? x : pass.cut(name, x);
      return pass.activations[name];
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
      const defaults = { dtype: 'float32', role: 'parameter', ...current } as const;
      weights.set(name, { name, shape, initialiser, ...defaults, ...traits });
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
  { blueprint, layers }: Declarations,
  { heads = {}, inputs }: Definition,
  body: Body,
): Record<string, Output> {
  const recordFeatures = blueprint.features(body.shape.slice(-1));
  blueprint.startBlock('head');
  return mapValues(heads, ({ targets, units = targets && outputCount(targets), hidden, layer }, name) => {
    const shape = layer === undefined ? body.shape : layers.get(layer);
    if (!shape) {
      const hint = suggestion(layer ?? '', layerNames(layers));
      throw new UserError(`There is no layer "${layer}". ${hint}`, ['heads', name, 'layer']);
    }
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
        const trunk = recordFeatures(globalAvgPool(body.forward(batch, pass), pass), pass);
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
  { blueprint, weights }: Declarations,
  { rank, weights: wanted }: NonNullable<Definition['lora']>,
): Set<string> {
  const matrices = [...weights.values()].filter(({ form }) => form);
  const inTrunk = matrices.filter(({ form, part }) => form === 'matrix' && part === 'trunk');
  // Papers and PEFT name the layers by how their names end, such as `q_proj`.
  const spelledOut = (pattern: string): string =>
    [pattern, `*.${pattern}.weight`, `${pattern}.weight`].find((each) =>
      matrices.some(({ name }) => matches(each, name)),
    ) ?? pattern;
  const adapted = wanted
    ? within(['lora', 'weights'], () => matchingSpecs(wanted.map(spelledOut), matrices))
    : inTrunk;
  if (adapted.length === 0)
    throw new UserError('The trunk has no matrix for LoRA to adapt. Name some under `weights`.', ['lora']);
  for (const { name, shape, block } of adapted) {
    const [inputs, outputs] = [sizeOf(shape.slice(0, -1)), shape[shape.length - 1]];
    const traits = { part: 'added', block } as const;
    blueprint.weight(`${name}.lora_a`, [inputs, rank], uniformInit(1 / Math.sqrt(inputs)), traits);
    blueprint.weight(`${name}.lora_b`, [rank, outputs], constantInit(0), traits);
  }
  return new Set(adapted.map(({ name }) => name));
}

function checkFrozenWith({ weights }: Declarations): void {
  for (const { name, frozenWith = [] } of weights.values()) {
    const stray = frozenWith.find((other) => !weights.has(other));
    if (stray === undefined) continue;
    const hint = suggestion(stray, [...weights.keys()]);
    throw new UserError(`${name} is \`frozenWith\` "${stray}", which the model lacks. ${hint}`, ['arch']);
  }
}

function rescaled(output: Tensor, { outputScale }: Definition): Tensor {
  return outputScale ? tf.add(tf.mul(output, outputScale.std), outputScale.mean) : output;
}

function assemble(definition: Definition): Network {
  const { inputs, targets, heads, lora, normalize, packed = {} } = definition;
  const declared = newDeclarations(definition);
  const purpose = { inputs, targets, outputs: targets && !heads ? outputCount(targets) : undefined };
  const bare = within(['arch'], () =>
    declare(architectures.create(definition.arch), definition, declared.blueprint, purpose),
  );
  const body = normalize
    ? within(['normalize'], () => withNormalizedImages(bare, { inputs }, normalize))
    : bare;
  for (const kind of ['adapters', 'prompts'] as const) {
    if (definition[kind] && !declared.additionsUsed.has(kind)) {
      throw new UserError(
        `A ${definition.arch.type} has no place for ${kind}: they go into a transformer's blocks. \`lora\` fits any model.`,
        [kind],
      );
    }
  }
  checkFrozenWith(declared);
  const outputs = heads
    ? buildHeads(declared, definition, body)
    : {
        [MAIN_OUTPUT]: {
          ...body,
          forward: (batch: Tensors, pass: Pass) => rescaled(body.forward(batch, pass), definition),
          layers: declared.layers,
          columns: { inputs, targets: body.eachFrame ? undefined : targets },
        },
      };
  const adapted = lora ? declareLora(declared, lora) : new Set<string>();
  const loraScale = lora ? lora.alpha / lora.rank : 0;
  // Merging makes a copy of each matrix, and a gradient of that size. pipe's own, small models merge, as their stored results did.
  const keepsFactors = definition.arch.type === 'pretrained';

  function pass(effects: Effects, mode: Mode = {}): Pass {
    const [bases, merged] = [new Map<string, Tensor>(), new Map<string, Tensor>()];
    const visits = new Map<string, number>();
    let [{ block } = { block: 0 }] = declared.weights.values();
    function enter(name: string): void {
      block = declared.weights.get(name)?.block ?? block;
    }
    function cut(layer: string, x: Tensor, isSequence = false): Tensor {
      const visit = (visits.get(layer) ?? 0) + 1;
      visits.set(layer, visit);
      const name = visit === 1 ? layer : `${layer}#${visit}`;
      mode.onCut?.({ name, isSequence }, x);
      return mode.stored?.[featureInput(name)] ?? x;
    }
    const base = (name: string): Tensor =>
      remember(bases, name, () => {
        const spec = declared.weights.get(name) as WeightSpec;
        if (packed[name])
          return dequantize(spec, packed[name], (suffix) => effects.read(`${name}.${suffix}`));
        return mode.addNoise ? mode.addNoise(effects.read(name), spec) : effects.read(name);
      });
    const factors = (name: string): [Tensor, Tensor] => [
      tf.mul(effects.read(`${name}.lora_a`), loraScale),
      effects.read(`${name}.lora_b`),
    ];
    function weight(name: string): Tensor {
      enter(name);
      const plain = base(name);
      if (!adapted.has(name)) return plain;
      return remember(merged, name, () =>
        tf.add(plain, tf.reshape(tf.matMul(...factors(name)), plain.shape)),
      );
    }
    function multiply(rows: Tensor, name: string): Tensor {
      if (!adapted.has(name) || !keepsFactors) return tf.matMul(rows, weight(name));
      enter(name);
      const [down, up] = factors(name);
      return tf.add(tf.matMul(rows, base(name)), tf.matMul(tf.matMul(rows, down), up));
    }
    return {
      get training() {
        return !!mode.training && !mode.evalBlocks?.includes(block);
      },
      enter,
      cut,
      takesShortcuts: !mode.training && !mode.isExact && definition.arch.type === 'pretrained',
      weight,
      multiply,
      isLive: (name) => mode.live?.has(name) ?? false,
      observe: mode.observe ?? (() => undefined),
      mask: effects.mask,
      share: mode.share,
      activations: {},
    };
  }

  const weights = [...declared.weights.values()].flatMap((spec) =>
    packed[spec.name] ? quantizedSpecs(spec, packed[spec.name]) : [spec],
  );
  return { definition, weights, layers: declared.layers, body, outputs, pass };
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
