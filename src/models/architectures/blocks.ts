// The stack of blocks that every transformer shares. A model describes its own by their weights' names and a few choices.
import type * as z from 'zod';
import { range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { count, shareBelowOne } from '../../common/schema.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import {
  type Blueprint,
  blockCount,
  chain,
  constantInit,
  type Initialiser,
  type Module,
  normalInit,
  type Pass,
  withTraits,
} from '../blueprint.ts';
import { dense, dropout, layerNorm, rmsNorm } from '../layers/modules.ts';
import {
  attend,
  byHead,
  causalBias,
  joinMemories,
  keep,
  keyPositionsOf,
  type Memory,
  paddingBias,
  positionsOf,
  recall,
  rotation,
} from './attention.ts';
import { NO_PACKING, type Packing } from './packing.ts';

export const stackOptions = {
  width: count.default(128).describe('Each position is a vector of this size.'),
  layers: blockCount
    .default(4)
    .describe('The model has this many blocks of attention and feed-forward layers.'),
  heads: count.default(4).describe('Attention has this many heads. The number must divide `width`.'),
  feedForward: count
    .optional()
    .describe('Each feed-forward layer has this many units. Default: 4 × `width`.'),
  dropout: shareBelowOne
    .default(0)
    .describe("This share of the embeddings and of each sublayer's output is dropped."),
  attentionDropout: shareBelowOne.default(0).describe('This share of the attention weights is dropped.'),
};

export function checkHeads({ width, heads }: { width: number; heads: number }, option = 'heads'): void {
  if (width % heads !== 0)
    throw new UserError(`${heads} heads do not divide the width ${width}. Change one of them.`, [option]);
}

/** One residual branch of a block. Its names are below the block's. */
export interface SublayerLayout {
  norm: string;
  /** For attention `[qkv]`, `[q, kv]` or `[q, k, v]`. For a feed-forward layer `[up]` or `[gate, up]`. */
  inputs: readonly string[];
  /** The one input of a feed-forward layer is `gate` and `up`, side by side. */
  isFused?: boolean;
  output: string;
  /** Whether the inputs and the output have biases. Default: both do. */
  biases?: readonly [inputs: boolean, output: boolean];
  /** A weight that multiplies each channel of the branch, and the value that it starts at. */
  layerScale?: { name: string; initial: number };
  /** Default: the stack's. */
  dropout?: number;
}

export interface BlockLayout {
  /** The blocks are `NAME.0`, `NAME.1` and so on. */
  name: string;
  attention: SublayerLayout;
  /** Present if each block also attends to an encoder's output. */
  crossAttention?: SublayerLayout;
  feedForward: SublayerLayout;
  /** The name of a norm after the last block. */
  finalNorm?: string;
}

/** timm's names, which pipe's own architectures have. `prefix` starts each: `encoder.`, or nothing. */
export function timmLayout(
  prefix: string,
  norm: StackOptions['norm'],
  attendsToEncoder = false,
): BlockLayout {
  const cross = { norm: 'norm_cross', inputs: ['cross_attn.q', 'cross_attn.kv'], output: 'cross_attn.proj' };
  return {
    name: `${prefix}blocks`,
    attention: { norm: 'norm1', inputs: ['attn.qkv'], output: 'attn.proj' },
    crossAttention: attendsToEncoder ? cross : undefined,
    feedForward: { norm: 'norm2', inputs: ['mlp.fc1'], output: 'mlp.fc2' },
    finalNorm: norm === 'pre' ? `${prefix}norm` : undefined,
  };
}

export interface StackOptions extends z.output<z.ZodObject<typeof stackOptions>> {
  activation: Module;
  norm: 'pre' | 'post';
  /** Norms divide by the root mean square, and have no shift. */
  isRms?: boolean;
  eps: number;
  initialiser(inputs: number, outputs: number): Initialiser;
  /** For the matrices that end a branch. Default: `initialiser`. */
  outputInitialiser?: Initialiser;
  /** Each position sees only those before it. */
  causal?: boolean;
  /** Default: `width / heads`. */
  headSize?: number;
  /** For grouped queries: the heads that keys and values have. Default: `heads`. */
  keyHeads?: number;
  /** Multiplies the scores. Default: one over the root of the head's size. */
  scoreScale?: number;
  /** For rotary positions: the angle by which each pair of a head's channels turns from one token to the next. */
  frequencies?: readonly number[];
  /** From each key's position less each query's, [batch, queries, keys], to what is added to each head's scores. */
  relativeBias?: Module;
  /** Of the stack's input. Default: `dropout`. */
  inputDropout?: number;
  /** Of a feed-forward layer's units. Default: none. */
  hiddenDropout?: number;
  /** The share of the samples that skip each branch (stochastic depth). Default: none. */
  dropPath?: number;
}

/** A sequence: [batch, length, width], and [batch, length] with 1 where it is not padding. */
export interface Sequence {
  states: Tensor;
  paddingMask?: Tensor;
  /** Lets a stack skip the padding, whose states are then zeros or arbitrary. */
  packing?: Packing;
  /** Only the first token's result is read, so a stack may give just that: [batch, 1, width]. */
  onlyFirst?: boolean;
}

/** What all blocks share in one pass. */
interface Shared extends Packing {
  /** Added to the scores of self-attention. */
  bias?: Tensor;
  rotate(x: Tensor): Tensor;
  encoded?: Sequence;
}

type Sublayer = (x: Tensor, pass: Pass, shared: Shared) => Tensor;

/** A sublayer's place in the model. */
interface Site {
  blueprint: Blueprint;
  block: string;
  layout: SublayerLayout;
  options: StackOptions;
}

function linear(site: Site, name: string, inputs: number, outputs: number): Module {
  const { blueprint, block, layout, options } = site;
  const isOutput = name === layout.output;
  return dense(blueprint, `${block}.${name}`, inputs, outputs, {
    bias: layout.biases?.[+isOutput],
    initialiser: (isOutput && options.outputInitialiser) || options.initialiser(inputs, outputs),
    biasInitialiser: constantInit(0),
  });
}

export function repeatForBatch(x: Tensor, batch: number): Tensor {
  return tf.add(tf.zeros([batch, ...x.shape.slice(1)]), x);
}

/** What both kinds of attention are made of. `name` is the start that the layout's names share, as in `blocks.0.attn`. */
function attentionParts(site: Site) {
  const { width, heads, keyHeads = heads, headSize = width / heads, scoreScale } = site.options;
  const { inputs, output } = site.layout;
  const [queryWidth, keyWidth] = [heads * headSize, keyHeads * headSize];
  // For each matrix, the widths that its result is cut into.
  const widths = [
    [[queryWidth, keyWidth, keyWidth]],
    [[queryWidth], [keyWidth, keyWidth]],
    [[queryWidth], [keyWidth], [keyWidth]],
  ][inputs.length - 1];
  const projections = widths.map((parts, index) => {
    const total = parts.reduce((a, b) => a + b);
    const project = linear(site, inputs[index], width, total);
    return (x: Tensor, pass: Pass): Tensor[] =>
      parts.length === 1 ? [project(x, pass)] : tf.split(project(x, pass), parts, 2);
  });
  const merge = linear(site, output, queryWidth, width);
  const drop = dropout(site.options.attentionDropout);
  return {
    name: `${site.block}.${inputs[0].replace(/\.[^.]*$/, '')}`,
    keyWidth,
    projections,
    asQueries: (x: Tensor): Tensor => byHead(tf.mul(x, scoreScale ?? headSize ** -0.5), headSize),
    asMemory: ([keys, values]: Tensor[]): Memory => ({
      keys: byHead(keys, headSize),
      values: byHead(values, headSize),
    }),
    mix: (
      queries: Tensor,
      memories: Memory[],
      { bias, pack }: Pick<Shared, 'bias' | 'pack'>,
      pass: Pass,
    ): Tensor => merge(pack(attend(queries, memories, bias, drop, pass)), pass),
  };
}

function selfAttention(site: Site, prefix: number): Sublayer {
  const { name, keyWidth, projections, asQueries, asMemory, mix } = attentionParts(site);
  const prompts = (prefix ? ['prompt_keys', 'prompt_values'] : []).map((kind) =>
    site.blueprint.weight(`${name}.${kind}`, [1, prefix, keyWidth], normalInit(0.02), { part: 'added' }),
  );
  return (x, pass, shared) => {
    const { rotate, unpack } = shared;
    const [queries, ...rest] = projections.flatMap((project) => project(x, pass)).map(unpack);
    const { keys, values } = asMemory(rest);
    const own = { keys: rotate(keys), values };
    const learned = prompts.map((prompt) => repeatForBatch(pass.weight(prompt), queries.shape[0]));
    const present = prefix ? joinMemories([asMemory(learned), own]) : own;
    const cache = site.options.causal ? pass.cache : undefined;
    const past = recall(cache, name);
    if (cache) keep(cache.added, name, own);
    return mix(rotate(asQueries(queries)), past ? [past, present] : [present], shared, pass);
  };
}

function crossAttention(site: Site): Sublayer {
  const { name, projections, asQueries, asMemory, mix } = attentionParts(site);
  const [toQueries, ...toMemory] = projections;
  return (x, pass, { encoded, pack, unpack }) => {
    const { states, paddingMask } = encoded as Sequence;
    const [queries] = toQueries(x, pass).map(unpack);
    const known = recall(pass.cache, name);
    const memory = known ?? asMemory(toMemory.flatMap((project) => project(states, pass)));
    if (pass.cache && !known) keep(pass.cache.fixed, name, memory);
    return mix(asQueries(queries), [memory], { bias: paddingBias(paddingMask), pack }, pass);
  };
}

function withAdapter({ blueprint, block, options: { width } }: Site, network: Module): Module {
  const size = blueprint.addition('adapters');
  if (!size) return network;
  const added = withTraits(blueprint, () => ({ part: 'added' }));
  const zero = constantInit(0);
  // The up-projection starts at zero, so that adding adapters does not change the model until they are trained.
  const down = dense(added, `${block}.adapter.down`, width, size, {
    initialiser: normalInit(0.02),
    biasInitialiser: zero,
  });
  const up = dense(added, `${block}.adapter.up`, size, width, { initialiser: zero, biasInitialiser: zero });
  return (x, pass) => {
    const output = network(x, pass);
    return tf.add(output, up(tf.relu(down(output, pass)), pass));
  };
}

function feedForward(site: Site): Sublayer {
  const { width, feedForward: hidden = 4 * width, activation, hiddenDropout = 0 } = site.options;
  const { inputs, isFused, output } = site.layout;
  const expansions = inputs.map((name) => linear(site, name, width, isFused ? 2 * hidden : hidden));
  const contract = linear(site, output, hidden, width);
  const units: Module = (x, pass) => {
    const expanded = expansions.map((expand) => expand(x, pass));
    const [first, gated] = isFused ? tf.split(expanded[0], 2, 2) : expanded;
    return gated ? tf.mul(activation(first, pass), gated) : activation(first, pass);
  };
  return withAdapter(site, chain([units, dropout(hiddenDropout), contract]));
}

function normOf(blueprint: Blueprint, name: string, { isRms, width, eps }: StackOptions): Module {
  return (isRms ? rmsNorm : layerNorm)(blueprint, name, width, eps);
}

function residual(site: Site, make: (site: Site) => Sublayer): Sublayer {
  const { blueprint, block, layout, options } = site;
  const [norm, sublayer] = [normOf(blueprint, `${block}.${layout.norm}`, options), make(site)];
  const { layerScale } = layout;
  const scale =
    layerScale &&
    blueprint.weight(`${block}.${layerScale.name}`, [options.width], constantInit(layerScale.initial));
  const drop = dropout(layout.dropout ?? options.dropout);
  const skip = dropout(options.dropPath ?? 0, (shape) => [shape[0], 1, 1]);
  const branch: Sublayer = (x, pass, shared) => {
    const output = skip(drop(sublayer(x, pass, shared), pass), pass);
    return scale ? tf.mul(output, pass.weight(scale)) : output;
  };
  return (x, pass, shared) =>
    options.norm === 'pre'
      ? tf.add(x, branch(norm(x, pass), pass, shared))
      : norm(tf.add(x, branch(x, pass, shared)), pass);
}

function sharedIn(
  { states, paddingMask, packing = NO_PACKING }: Sequence,
  pass: Pass,
  options: StackOptions,
  prefix: number,
): Shared {
  const { causal, frequencies, relativeBias } = options;
  const cache = causal ? pass.cache : undefined;
  const positions = positionsOf(states.shape[1] as number, cache);
  const keyPositions = keyPositionsOf(positions, prefix, cache);
  const mask = causal ? causalBias(positions, keyPositions) : paddingBias(paddingMask, prefix);
  const relative = relativeBias?.(tf.sub(tf.expandDims(keyPositions, 1), tf.expandDims(positions, 2)), pass);
  return {
    ...packing,
    bias: mask && relative ? tf.add(mask, relative) : (mask ?? relative),
    rotate: frequencies ? rotation(positions, frequencies) : (x) => x,
  };
}

function recording(name: string, record: Module): Sublayer {
  return (x, pass, { pack, unpack }) => {
    const computed = unpack(x);
    const used = record(pass.cut(name, computed, true), pass);
    return used === computed ? x : pack(used);
  };
}

export type Stack = (input: Sequence, pass: Pass, encoded?: Sequence) => Tensor;

/** Each block is a layer of the model, under its own name. */
export function blockStack(blueprint: Blueprint, layout: BlockLayout, options: StackOptions): Stack {
  const prefix = blueprint.addition('prompts') ?? 0;
  const sublayers = range(options.layers).flatMap((index): Sublayer[] => {
    const block = `${layout.name}.${index}`;
    const siteOf = (sublayer: SublayerLayout): Site => ({ blueprint, block, layout: sublayer, options });
    blueprint.startBlock();
    return [
      residual(siteOf(layout.attention), (site) => selfAttention(site, prefix)),
      ...(layout.crossAttention ? [residual(siteOf(layout.crossAttention), crossAttention)] : []),
      residual(siteOf(layout.feedForward), feedForward),
      recording(block, blueprint.layer(block, [-1, options.width])),
    ];
  });
  const lastFeedForward = sublayers.length - 2;
  if (layout.finalNorm) sublayers.push(normOf(blueprint, layout.finalNorm, options));
  const drop = dropout(options.inputDropout ?? options.dropout);
  return (input, pass, encoded) => {
    const shared = { ...sharedIn(input, pass, options, prefix), encoded };
    const first = drop(shared.pack(input.states), pass);
    const through = (some: Sublayer[], start: Tensor): Tensor =>
      some.reduce((x, sublayer) => sublayer(x, pass, shared), start);
    const attended = through(sublayers.slice(0, lastFeedForward), first);
    // What nothing reads is never computed, and a probe may read the last block whole.
    const whole = shared.unpack(through(sublayers.slice(lastFeedForward), attended));
    if (!input.onlyFirst || !pass.takesShortcuts || layout.finalNorm) return whole;
    return sublayers[lastFeedForward](
      tf.slice(shared.unpack(attended), [0, 0, 0], [-1, 1, -1]),
      pass,
      shared,
    );
  };
}
