// The pieces that the families of text models share: tables, pooling, and the layers that end a model.
import { UserError } from '../../common/errors.ts';
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';
import { type Column, describeColumn, paddingOf, vocabularySize } from '../../data/columns.ts';
import { positionsOf } from '../architectures/attention.ts';
import type { Sequence } from '../architectures/blocks.ts';
import { packingIn } from '../architectures/packing.ts';
import { rowsAt } from '../architectures/sequences.ts';
import {
  type Blueprint,
  type Body,
  chain,
  constantInit,
  type Module,
  normalInit,
  type Pass,
  type Purpose,
  withTraits,
} from '../blueprint.ts';
import { dense, globalAvgPool, onRows } from '../layers/modules.ts';
import type { ModelTask } from './family.ts';

/** The column whose tokens the model's table stands for. */
export function tokensOf({ inputs, targets }: Purpose): Column {
  const column = inputs.tokens ?? Object.values(inputs)[0] ?? targets;
  if (column?.kind === 'text') return column;
  throw new UserError(`This model reads text, not ${describeColumn(column)}.`);
}

export interface Table {
  name: string;
  lookUp: Module;
}

export function table(blueprint: Blueprint, layer: string, shape: number[], deviation: number): Table {
  const name = blueprint.weight(`${layer}.weight`, shape, normalInit(deviation), { form: 'table' });
  return { name, lookUp: (ids, pass) => rowsAt(pass.weight(name), ids) };
}

export function tokenTable(
  blueprint: Blueprint,
  purpose: Purpose,
  layer: string,
  width: number,
  deviation: number,
): Table {
  const vocabularyOf = purpose.inputs.tokens ? 'tokens' : 'targets';
  const ofTokens = withTraits(blueprint, () => ({ vocabularyOf }));
  blueprint.startBlock();
  return table(ofTokens, layer, [vocabularySize(tokensOf(purpose)), width], deviation);
}

/** Adds a learned vector for each token's place in its text. */
export function addPositions({ lookUp }: Table): Module {
  return (x, pass) => tf.add(x, lookUp(positionsOf(x.shape[1] as number, pass.cache), pass));
}

/** Also tells the pass where the padding is. */
export function sequenceOf(states: Tensor, batch: Tensors, purpose: Purpose, pass: Pass): Sequence {
  const padding = tf.scalar(paddingOf(tokensOf(purpose)), 'int32');
  pass.paddingMask = tf.cast(tf.notEqual(batch.tokens, padding), 'float32');
  return { states, paddingMask: pass.paddingMask, packing: packingIn(batch) };
}

function maskOf(x: Tensor, { paddingMask }: Pass): Tensor {
  return tf.expandDims(paddingMask ?? tf.ones(x.shape.slice(0, 2)), 2);
}

/** From a vector for each token to one for each text. */
export const POOLINGS = {
  mean: globalAvgPool,
  firstToken: (x) => tf.reshape(tf.slice(x, [0, 0, 0], [-1, 1, -1]), [x.shape[0], -1]),
  lastToken(x, pass) {
    const mask = maskOf(x, pass);
    const following = tf.slice(tf.concat([mask, tf.zeros([x.shape[0], 1, 1])], 1), [0, 1, 0]);
    return tf.sum(tf.mul(x, tf.sub(mask, following)), 1);
  },
  max: (x, pass) => tf.max(tf.add(x, tf.mul(tf.sub(maskOf(x, pass), 1), 1e9)), 1),
} satisfies Record<string, Module>;

/** A dense layer that starts as transformers' do. */
export function linear(
  blueprint: Blueprint,
  name: string,
  [inputs, outputs]: number[],
  deviation: number,
  bias = true,
): Module {
  const initialisers = { initialiser: normalInit(deviation), biasInitialiser: constantInit(0) };
  return dense(blueprint, name, inputs, outputs, { ...initialisers, bias });
}

/** The layer that has an output for each class or number, and its input as the model's features. */
export function outputLayer(
  blueprint: Blueprint,
  { outputs = 0 }: Purpose,
  name: string,
  input: number[],
  deviation: number,
  bias = true,
): Module {
  const features = blueprint.features(input);
  blueprint.startBlock('head');
  const layer = linear(blueprint, name, [input[input.length - 1], outputs], deviation, bias);
  return chain([features, layer, blueprint.layer(name, input.with(-1, outputs))]);
}

/** Scores each token of the vocabulary with its own row of the table. */
export function tiedScores({ name }: Table): Module {
  return (x, pass) => onRows(x, (rows) => tf.matMul(rows, pass.weight(name), false, true));
}

export interface Decoder {
  width: number;
  deviation: number;
  tokens: Table;
  isTied: boolean;
  /** From the tokens that it reads to a vector for each. */
  read(tokens: Tensor, pass: Pass, encoded?: Sequence): Tensor;
}

/** A model that writes. Its `lm_head` is the token table's twin, and so belongs to the trunk, tied or not. */
export function writer(
  blueprint: Blueprint,
  purpose: Purpose,
  { width, deviation, tokens, isTied, read }: Decoder,
  encode: (batch: Tensors, pass: Pass) => Tensors = () => ({}),
): Body {
  const size = vocabularySize(tokensOf(purpose));
  const record = purpose.inputs.tokens ? chain([]) : blueprint.features([-1, width]);
  const score = isTied ? tiedScores(tokens) : linear(blueprint, 'lm_head', [width, size], deviation, false);
  function decode(
    { states, paddingMask }: Tensors,
    previous: Tensor,
    pass: Pass,
    positions?: Tensor,
  ): Tensor {
    const all = record(read(previous, pass, states && { states, paddingMask }), pass);
    return score(positions ? tf.gather(all, positions, 1) : all, pass);
  }
  return {
    shape: [-1, size],
    generator: { encode, decode },
    forward(batch, pass) {
      const encoded = encode(batch, pass);
      // A probe gives no targets, and reads the encoder alone.
      return batch.previous ? decode(encoded, batch.previous, pass) : encoded.states;
    },
  };
}

/** A decoder without an encoder. It writes, or it reads a text whole and classifies it by its last token. */
export function decoderOnly(blueprint: Blueprint, purpose: Purpose, task: ModelTask, decoder: Decoder): Body {
  if (task === 'causalLanguage') return writer(blueprint, purpose, decoder);
  const { width, deviation, read } = decoder;
  const states = (batch: Tensors, pass: Pass): Tensor =>
    sequenceOf(read(batch.tokens, pass), batch, purpose, pass).states;
  if (task === 'embedding') return { shape: [-1, width], forward: states };
  const top = chain([
    POOLINGS.lastToken,
    outputLayer(blueprint, purpose, 'score', [width], deviation, false),
  ]);
  return { shape: [purpose.outputs ?? 0], forward: (batch, pass) => top(states(batch, pass), pass) };
}
