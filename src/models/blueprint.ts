// How an architecture is written. It first declares its weights, with no tensor library, and then gives a function
// that computes with them. So the planner knows every name and shape before anything runs.
import { UserError } from '../common/errors.ts';
import { normal, type Random, uniform } from '../common/random.ts';
import { createRegistry } from '../common/registry.ts';
import { count } from '../common/schema.ts';
import type { BatchShard } from '../compute/normalisation.ts';
import type { Effects } from '../compute/program.ts';
import type { Tensor, Tensors } from '../compute/tf.ts';
import { type Column, type Columns, describeColumn, inputsOf, type Port } from '../data/columns.ts';
import { type DType, type Shape, sizeOf } from '../tensors/arrays.ts';

/** The limit is far above real use. Merely declaring many more blocks would run out of memory. */
export const blockCount = count.max(10_000);

/** Draws one element of a fresh weight. */
export type Initialiser = (random: Random) => number;

export function constantInit(value: number): Initialiser {
  return () => value;
}

export function normalInit(deviation: number): Initialiser {
  return (random) => deviation * normal(random);
}

export function uniformInit(bound: number): Initialiser {
  return (random) => uniform(random, -bound, bound);
}

/** The freezing presets select weights by their part. Adapters, prompts and LoRA are `added`. */
export type Part = 'trunk' | 'projection' | 'head' | 'added';

export interface WeightSpec {
  name: string;
  shape: Shape;
  dtype: DType;
  initialiser: Initialiser;
  /** A `statistic` follows the data and gets no gradient. Nothing changes a `fixed` one. */
  role: 'parameter' | 'statistic' | 'fixed';
  /** A statistic stands still while all of these parameters are frozen. Default: those of its block. */
  frozenWith?: readonly string[];
  /** @internal How many of the model's parameters it stands for, where its role and shape do not tell. */
  parameters?: number;
  /** @internal A saved tf.layers model gives it a regularizer or a constraint, which training would not apply. */
  regularized?: boolean;
  /** A `matrix` has its outputs along the last axis, and a `table` has one row for each token. */
  form?: 'matrix' | 'table';
  /** PyTorch's files have this matrix as pipe does, [in, out], as those of GPT-2 do. */
  isInputsFirst?: boolean;
  /** If its first axis runs over a flattened image: that image's shape. */
  flattened?: Shape;
  /** @internal For a matrix whose outputs are reshaped to an image: that image's shape. */
  unflattened?: Shape;
  /** For a table: the column whose tokens its rows stand for. */
  vocabularyOf?: 'tokens' | 'targets';
  part: Part;
  /** Counts the blocks from the input up. Gradual unfreezing takes one at a time. */
  block: number;
}

export function parametersIn({ parameters, role, shape }: WeightSpec): number {
  return parameters ?? (role === 'parameter' ? sizeOf(shape) : 0);
}

export interface Blueprint {
  /** Declares a weight, and gives its name back. */
  weight(name: string, shape: Shape, initialiser: Initialiser, traits?: Partial<WeightSpec>): string;
  /** The weights declared from here on form a new block. */
  startBlock(part?: Part): void;
  /** Declares an output that evaluators and heads can read, and gives the function that records it for them. */
  layer(name: string, shape: Shape): Module;
  /** Marks the input of the last layer with weights. Probes read it unless they name a layer. */
  features(shape: Shape): Module;
  /** The size of the adapters or the length of the prompts to add, if any were asked for. */
  addition(kind: 'adapters' | 'prompts'): number | undefined;
}

/** What attention keeps while a model writes, so that each token is read only once. */
export interface KeyValueCache {
  /** [batch, length]: the place of each new token in its text, or -1 for padding. */
  positions: Tensor;
  /** [batch, capacity]: the same for each entry of `past`. Absent in the first pass. */
  pastPositions?: Tensor;
  /** What earlier passes added or fixed, by name: [batch, heads, capacity, size]. */
  past: Tensors;
  /** Gets the new tokens' keys and values: [batch, heads, length, size]. */
  added: Tensors;
  /** In the first pass, gets the keys and values of an encoder's output, which stay the same. */
  fixed: Tensors;
}

/** One forward pass. */
export interface Pass {
  /** False in evaluation, and under a freeze node's `evalMode` also from the reading of a frozen block's weight on. */
  readonly training: boolean;
  /** @internal What follows belongs to this weight's block, as if the weight had been read. */
  enter(name: string): void;
  /** @internal A place at which the model may be cut. Gives the stored features if there are any, and otherwise `x`. */
  cut(name: string, x: Tensor, isSequence?: boolean): Tensor;
  /** @internal No gradient is taken and no stored result has to be repeated, so faster forms that round otherwise may be used. */
  takesShortcuts?: boolean;
  weight(name: string): Tensor;
  /** `rows` times a matrix. Under LoRA that can take far less memory than a product with `weight(name)`. */
  multiply(rows: Tensor, name: string): Tensor;
  /** Whether a statistic is being gathered. If not, its stored value is used. */
  isLive(statistic: string): boolean;
  observe(statistic: string, value: Tensor, momentum: number): void;
  mask: Effects['mask'];
  /** @internal With `replicas`: the part of the batch that this pass sees. */
  share?: BatchShard;
  /** For a sequence with padding: [batch, length], 1 where there is a token. Averages over positions leave the rest out. */
  paddingMask?: Tensor;
  cache?: KeyValueCache;
  /** The layers' outputs so far, by name. */
  activations: Tensors;
}

export type Module = (x: Tensor, pass: Pass) => Tensor;

/** What a model is built for: its inputs and its targets. */
export interface Purpose extends Columns {
  /** The size of the output layer. Nothing if the model has no targets, or heads of its own. */
  outputs?: number;
}

/** What an architecture gives: the model without `heads`, LoRA or quantization. */
export interface Body {
  /** For one sample. An axis of varying length is -1. */
  shape: Shape;
  forward(batch: Tensors, pass: Pass): Tensor;
  /** For a model that writes text: `forward` in two halves, so that decoding encodes only once. */
  generator?: {
    encode(batch: Tensors, pass: Pass): Tensors;
    /** With `positions`, it scores only those. */
    decode(encoded: Tensors, previous: Tensor, pass: Pass, positions?: Tensor): Tensor;
  };
  /** The layers that give a flattened image, each with that image's shape. The last layer is also listed as `output`. */
  flattened?: ReadonlyMap<string, Shape>;
  /** For a model that reads each frame of a video on its own, and so takes any number of them. */
  eachFrame?: { unitLength: boolean };
  /** @internal What it gives for a text does not depend on how much padding follows, and it reads no state of the padding. */
  ignoresPadding?: boolean;
  /** @internal The softmax or sigmoid that a tf.layers model ends in, if that is applied. */
  finalActivation?: string;
  /** @internal Goes into the definition, and so into keys, for the few models that an earlier release computed otherwise. */
  revision?: number;
  /** The most tokens that a text may have, if its positions are learned. */
  maxLength?: number;
}

export type Architecture = (blueprint: Blueprint, purpose: Purpose) => Body;

export const architectures = createRegistry<Architecture>('architecture');

export function onlyInput(purpose: Purpose): [Port, Column] {
  const inputs = inputsOf(purpose);
  if (inputs.length === 1) return inputs[0];
  const found = inputs.map(([, column]) => describeColumn(column)).join(' and ') || 'none';
  throw new UserError(
    `This architecture takes one input, and the data has ${found}. A transformer takes any number.`,
  );
}

export function onlyImage(purpose: Purpose, architecture: string): Shape {
  const [port, input] = onlyInput(purpose);
  if (port === 'image' && input.kind === 'values') return input.shape;
  throw new UserError(`A ${architecture} needs images, not ${describeColumn(input)}.`);
}

/** A blueprint that adds fields to the spec of each weight that is declared on it. */
export function withTraits(
  blueprint: Blueprint,
  more: (traits: Partial<WeightSpec>, shape: Shape) => Partial<WeightSpec>,
): Blueprint {
  return {
    ...blueprint,
    weight: (name, shape, initialiser, traits = {}) =>
      blueprint.weight(name, shape, initialiser, { ...traits, ...more(traits, shape) }),
  };
}

/** For a dense layer that reads a flattened image. Its bias runs over its outputs, and is left as it is. */
export function readingFlattened(blueprint: Blueprint, image: Shape | undefined): Blueprint {
  return withTraits(blueprint, ({ form }) => (form ? { flattened: image } : {}));
}

/** For a layer whose outputs are reshaped to an image, with no layer in between that mixes them. */
export function writingFlattened(blueprint: Blueprint, image: Shape | undefined): Blueprint {
  return withTraits(blueprint, ({ form }, shape) => {
    if (!image || shape.at(-1) !== sizeOf(image)) return {};
    if (form === 'matrix') return shape.length === 2 ? { unflattened: image } : {};
    return shape.length === 1 ? { flattened: image } : {};
  });
}

/** Makes the modules that follow part of this weight's block. */
export function entering(weight: string): Module {
  return (x, pass) => {
    pass.enter(weight);
    return x;
  };
}

export function chain(modules: readonly Module[]): Module {
  return (input, pass) => modules.reduce((x, module) => module(x, pass), input);
}
