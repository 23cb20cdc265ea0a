import * as z from 'zod';
import { range } from '../../../common/collections.ts';
import { count } from '../../../common/schema.ts';
import { type Tensor, type Tensors, tf } from '../../../compute/tf.ts';
import { blockStack, type Sequence, type Stack, type SublayerLayout } from '../../architectures/blocks.ts';
import { rowsAt } from '../../architectures/sequences.ts';
import { type Blueprint, blockCount, type Module, normalInit, type Pass } from '../../blueprint.ts';
import { dropout, globalAvgPool } from '../../layers/modules.ts';
import { dropoutOption, epsOption, HIDDEN_ACTIVATIONS, tiedOption } from '../config.ts';
import { families } from '../family.ts';
import { sequenceOf, table, tokenTable, writer } from '../text.ts';

/** `gated-gelu` has always meant the tanh form. */
const ACTIVATION_NAMES = {
  relu: 'relu',
  gelu: 'gelu',
  'gated-relu': 'relu',
  'gated-gelu': 'gelu_new',
  'gated-silu': 'silu',
} as const;

const options = {
  d_model: count.default(512).describe('Each position is a vector of this size.'),
  d_kv: count.default(64).describe("A head's size."),
  d_ff: count.default(2048).describe('The units of each feed-forward layer.'),
  num_layers: blockCount.default(6).describe('The blocks of the encoder.'),
  num_decoder_layers: blockCount
    .nullable()
    .default(null)
    .describe('The blocks of the decoder. Default: `num_layers`.'),
  num_heads: count.default(8).describe('The number of heads.'),
  feed_forward_proj: z
    .enum(Object.keys(ACTIVATION_NAMES) as [keyof typeof ACTIVATION_NAMES])
    .default('relu')
    .describe('The function of the feed-forward layers, and whether it is a gate.'),
  relative_attention_num_buckets: count
    .min(4)
    .default(32)
    .describe('The distances that have a bias of their own.'),
  relative_attention_max_distance: count.default(128).describe('All longer distances share one bias.'),
  layer_norm_epsilon: epsOption(1e-6),
  dropout_rate: dropoutOption(0.1, 'the embeddings, the attention weights, the hidden units and each output'),
  tie_word_embeddings: tiedOption(true),
};

type Config = z.output<z.ZodObject<typeof options>>;

/** Half of the buckets hold one distance each, and the others grow by equal factors. Rounded in float32, as PyTorch does. */
function bucketOf(distance: number, buckets: number, farthest: number): number {
  const exact = Math.floor(buckets / 2);
  if (distance < exact) return distance;
  const share = Math.fround(
    Math.fround(Math.log(distance / exact)) / Math.fround(Math.log(farthest / exact)),
  );
  return Math.min(buckets - 1, exact + Math.floor(Math.fround(share * (buckets - exact))));
}

/** An encoder has buckets of their own for the keys that follow a query. All blocks use the first one's table. */
function relativeBias(blueprint: Blueprint, name: string, config: Config, isDecoder: boolean): Module {
  const { relative_attention_num_buckets: buckets, relative_attention_max_distance: farthest } = config;
  const biases = table(blueprint, name, [buckets, config.num_heads], config.d_model ** -0.5);
  const half = Math.floor(buckets / 2);
  const byOffset = range(2 * farthest + 1).map((index) => {
    const offset = index - farthest;
    if (isDecoder) return bucketOf(Math.max(0, -offset), buckets, farthest);
    return (offset > 0 ? half : 0) + bucketOf(Math.abs(offset), half, farthest);
  });
  return (offsets, pass) => {
    const chosen = rowsAt(tf.tensor1d(byOffset, 'int32'), tf.add(offsets, tf.scalar(farthest, 'int32')));
    return tf.transpose(biases.lookUp(chosen, pass), [0, 3, 1, 2]);
  };
}

function sublayer(index: number, name: string, inputs: string[], output: string): SublayerLayout {
  const below = (each: string): string => `layer.${index}.${name}.${each}`;
  const biases = [false, false] as const;
  return { norm: `layer.${index}.layer_norm`, inputs: inputs.map(below), output: below(output), biases };
}

function stackOf(blueprint: Blueprint, half: 'encoder' | 'decoder', config: Config): Stack {
  const isDecoder = half === 'decoder';
  const expansions = config.feed_forward_proj.startsWith('gated') ? ['wi_0', 'wi_1'] : ['wi'];
  const biasName = `${half}.block.0.layer.0.SelfAttention.relative_attention_bias`;
  const rate = config.dropout_rate;
  // The table of biases is declared before the blocks. The decoder's must not count as part of the encoder's last.
  if (isDecoder) blueprint.startBlock();
  const blocks = blockStack(
    blueprint,
    {
      name: `${half}.block`,
      attention: sublayer(0, 'SelfAttention', ['q', 'k', 'v'], 'o'),
      crossAttention: isDecoder ? sublayer(1, 'EncDecAttention', ['q', 'k', 'v'], 'o') : undefined,
      feedForward: sublayer(isDecoder ? 2 : 1, 'DenseReluDense', expansions, 'wo'),
      finalNorm: `${half}.final_layer_norm`,
    },
    {
      width: config.d_model,
      heads: config.num_heads,
      headSize: config.d_kv,
      layers: (isDecoder && config.num_decoder_layers) || config.num_layers,
      feedForward: config.d_ff,
      causal: isDecoder,
      norm: 'pre',
      isRms: true,
      eps: config.layer_norm_epsilon,
      activation: HIDDEN_ACTIVATIONS[ACTIVATION_NAMES[config.feed_forward_proj]],
      scoreScale: 1,
      relativeBias: relativeBias(blueprint, biasName, config, isDecoder),
      dropout: rate,
      attentionDropout: rate,
      hiddenDropout: rate,
      initialiser: (inputs) => normalInit(inputs ** -0.5),
    },
  );
  return (input, pass, encoded) => dropout(rate)(blocks(input, pass, encoded), pass);
}

const TABLE_COPIES = ['encoder.embed_tokens.weight', 'decoder.embed_tokens.weight'];

families.define({
  type: 't5',
  version: 1,
  description: 'T5, and its later versions, such as Flan-T5.',
  options,
  create: (config) => ({
    reads: 'text',
    classes: { textToText: 'T5ForConditionalGeneration' },
    prefix: '',
    // Early files have a table of biases for attention to the encoder, which nothing reads.
    optional: [...TABLE_COPIES, 'lm_head.weight', '*.EncDecAttention.relative_attention_bias.weight'],
    aliases: {
      'shared.weight': [...TABLE_COPIES, ...(config.tie_word_embeddings ? ['lm_head.weight'] : [])],
    },
    build(blueprint, purpose) {
      const { d_model: width, tie_word_embeddings: isTied } = config;
      const tokens = tokenTable(blueprint, purpose, 'shared', width, 1);
      const encoder = stackOf(blueprint, 'encoder', config);
      const record = blueprint.layer('encoder', [-1, width]);
      const recordFeatures = blueprint.features([width]);
      const decoder = stackOf(blueprint, 'decoder', config);

      function encode(batch: Tensors, pass: Pass): Tensors {
        const input = sequenceOf(tokens.lookUp(batch.tokens, pass), batch, purpose, pass);
        const states = record(encoder(input, pass), pass);
        recordFeatures(globalAvgPool(states, pass), pass);
        return { states, paddingMask: input.paddingMask as Tensor };
      }
      function read(ids: Tensor, pass: Pass, encoded?: Sequence): Tensor {
        const states = decoder({ states: tokens.lookUp(ids, pass) }, pass, encoded);
        return isTied ? tf.mul(states, width ** -0.5) : states;
      }
      return writer(blueprint, purpose, { width, deviation: 1, tokens, isTied, read }, encode);
    },
  }),
});
