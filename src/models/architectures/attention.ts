// Attention, and the stack of blocks that `transformer` and `vit` share. Parameters have timm's names.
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
import { ACTIVATIONS, dense, dropout, layerNorm } from '../layers/modules.ts';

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

export function checkHeads({ width, heads }: { width: number; heads: number }): void {
  if (width % heads !== 0)
    throw new UserError(`${heads} heads do not divide the width ${width}. Change one of them.`, ['heads']);
}

export interface StackOptions extends z.output<z.ZodObject<typeof stackOptions>> {
  activation: 'relu' | 'gelu';
  norm: 'pre' | 'post';
  eps: number;
  initialiser(inputs: number, outputs: number): Initialiser;
  /** Each position sees only those before it. */
  causal?: boolean;
  /** Each block also attends to an encoder's output. */
  cross?: boolean;
}

/** A sequence: [batch, length, width], and [batch, length] with 1 where it is not padding. */
export interface Sequence {
  states: Tensor;
  paddingMask?: Tensor;
}

/** Added to the scores that are masked. It is finite, so that no gradient meets an infinity. */
const MASKED = -1e9;

function linear(
  blueprint: Blueprint,
  name: string,
  inputs: number,
  outputs: number,
  options: StackOptions,
): Module {
  return dense(blueprint, name, inputs, outputs, {
    initialiser: options.initialiser(inputs, outputs),
    biasInitialiser: constantInit(0),
  });
}

/** What is added to the scores. The first `prefix` keys are prompts, which every query sees. */
function scoreBias(
  paddingMask: Tensor | undefined,
  length: number,
  causal: boolean,
  prefix: number,
): Tensor | undefined {
  if (causal) {
    // Padding comes last, so the causal mask already hides it from every real token.
    return tf.tensor2d(
      range(length).map((query) => range(prefix + length).map((key) => (key - prefix > query ? MASKED : 0))),
    );
  }
  if (!paddingMask) return undefined;
  const hidden = tf.pad(tf.mul(tf.sub(1, paddingMask), MASKED), [
    [0, 0],
    [prefix, 0],
  ]);
  return tf.reshape(hidden, [paddingMask.shape[0], 1, 1, -1]);
}

function attend(
  [queries, keys, values]: Tensor[],
  bias: Tensor | undefined,
  options: StackOptions,
  pass: Pass,
): Tensor {
  const size = options.width / options.heads;
  const byHead = (x: Tensor): Tensor =>
    tf.transpose(tf.reshape(x, [x.shape[0], -1, options.heads, size]), [0, 2, 1, 3]);
  const scores = tf.matMul(byHead(tf.mul(queries, size ** -0.5)), byHead(keys), false, true);
  const weights = dropout(options.attentionDropout)(tf.softmax(bias ? tf.add(scores, bias) : scores), pass);
  return tf.reshape(tf.transpose(tf.matMul(weights, byHead(values)), [0, 2, 1, 3]), queries.shape);
}

export function repeatForBatch(x: Tensor, batch: number): Tensor {
  return tf.add(tf.zeros([batch, ...x.shape.slice(1)]), x);
}

type Sublayer = (x: Tensor, pass: Pass, paddingMask?: Tensor, memory?: Sequence) => Tensor;

function selfAttention(blueprint: Blueprint, name: string, options: StackOptions): Sublayer {
  const { width } = options;
  const project = linear(blueprint, `${name}.qkv`, width, 3 * width, options);
  const merge = linear(blueprint, `${name}.proj`, width, width, options);
  const prefix = blueprint.addition('prompts') ?? 0;
  const prompts = (prefix ? ['prompt_keys', 'prompt_values'] : []).map((kind) =>
    blueprint.weight(`${name}.${kind}`, [1, prefix, width], normalInit(0.02), { part: 'added' }),
  );
  return (x, pass, paddingMask) => {
    const [queries, ...own] = tf.split(project(x, pass), 3, 2);
    const memory = own.map((part, index) =>
      prefix ? tf.concat([repeatForBatch(pass.weight(prompts[index]), x.shape[0]), part], 1) : part,
    );
    const bias = scoreBias(paddingMask, x.shape[1] as number, options.causal ?? false, prefix);
    return merge(attend([queries, ...memory], bias, options, pass), pass);
  };
}

function crossAttention(blueprint: Blueprint, name: string, options: StackOptions): Sublayer {
  const { width } = options;
  const toQueries = linear(blueprint, `${name}.q`, width, width, options);
  const toKeysAndValues = linear(blueprint, `${name}.kv`, width, 2 * width, options);
  const merge = linear(blueprint, `${name}.proj`, width, width, options);
  return (x, pass, _, memory) => {
    const { states, paddingMask } = memory as Sequence;
    const projected = [toQueries(x, pass), ...tf.split(toKeysAndValues(states, pass), 2, 2)];
    return merge(attend(projected, scoreBias(paddingMask, 0, false, 0), options, pass), pass);
  };
}

function feedForward(blueprint: Blueprint, block: string, options: StackOptions): Sublayer {
  const { width, feedForward: hidden = 4 * width } = options;
  const expand = linear(blueprint, `${block}.mlp.fc1`, width, hidden, options);
  const contract = linear(blueprint, `${block}.mlp.fc2`, hidden, width, options);
  const network = chain([expand, ACTIVATIONS[options.activation], contract]);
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

export type Stack = (input: Sequence, pass: Pass, memory?: Sequence) => Tensor;

/** `prefix` starts every name: `encoder.`, or nothing. */
export function blockStack(blueprint: Blueprint, prefix: string, options: StackOptions): Stack {
  const { width, eps } = options;
  const drop = dropout(options.dropout);
  const residual = (normName: string, make: () => Sublayer): Sublayer => {
    const [norm, sublayer] = [layerNorm(blueprint, normName, width, eps), make()];
    return (x, pass, paddingMask, memory) =>
      options.norm === 'pre'
        ? tf.add(x, drop(sublayer(norm(x, pass), pass, paddingMask, memory), pass))
        : norm(tf.add(x, drop(sublayer(x, pass, paddingMask, memory), pass)), pass);
  };

  const sublayers = range(options.layers).flatMap((index): Sublayer[] => {
    const name = `${prefix}blocks.${index}`;
    blueprint.startBlock();
    return [
      residual(`${name}.norm1`, () => selfAttention(blueprint, `${name}.attn`, options)),
      ...(options.cross
        ? [residual(`${name}.norm_cross`, () => crossAttention(blueprint, `${name}.cross_attn`, options))]
        : []),
      residual(`${name}.norm2`, () => feedForward(blueprint, name, options)),
      blueprint.layer(name, [-1, width]),
    ];
  });
  if (options.norm === 'pre') sublayers.push(layerNorm(blueprint, `${prefix}norm`, width, eps));
  return ({ states, paddingMask }, pass, memory) =>
    sublayers.reduce((x, sublayer) => sublayer(x, pass, paddingMask, memory), drop(states, pass));
}
