import * as z from 'zod';
import { range } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { count, positive } from '../../../common/schema.ts';
import { blockStack } from '../../architectures/blocks.ts';
import { blockCount, normalInit } from '../../blueprint.ts';
import {
  activationOption,
  dropoutOption,
  epsOption,
  HIDDEN_ACTIVATIONS,
  initializerRange,
  tiedOption,
} from '../config.ts';
import { families } from '../family.ts';
import { decoderOnly, tokenTable } from '../text.ts';

const PREFIX = 'model.';

const ropeType = z.enum(['default', 'linear', 'llama3']).optional();

const ropeSchema = z.object({
  rope_type: ropeType.describe('How the frequencies are lowered for long texts.'),
  type: ropeType.describe('An older name for `rope_type`.'),
  rope_theta: positive.optional().describe('Where newer files have the base.'),
  factor: positive.default(1).describe('Low frequencies are divided by this.'),
  low_freq_factor: positive.default(1).describe('With fewer turns in the first length, a frequency is low.'),
  high_freq_factor: positive.default(4).describe('With more turns in the first length, a frequency stays.'),
  original_max_position_embeddings: count.default(8192).describe('The length that the model first learned.'),
});

type Rope = z.output<typeof ropeSchema>;

function scaled(frequency: number, rope: Rope): number {
  const type = rope.rope_type ?? rope.type;
  if (type !== 'llama3') return type === 'linear' ? frequency / rope.factor : frequency;
  const turns = (rope.original_max_position_embeddings * frequency) / (2 * Math.PI);
  const between = (turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor);
  const kept = Math.min(1, Math.max(0, between));
  return kept * frequency + ((1 - kept) * frequency) / rope.factor;
}

function frequenciesOf(headSize: number, theta: number, rope: Rope | null): number[] {
  const plain = range(headSize / 2).map((pair) => theta ** ((-2 * pair) / headSize));
  return rope ? plain.map((frequency) => scaled(frequency, rope)) : plain;
}

families.define({
  type: 'llama',
  version: 1,
  description: 'Llama 1 to 3, and models of their form, such as SmolLM2.',
  options: {
    hidden_size: count.default(4096).describe('Each position is a vector of this size.'),
    num_hidden_layers: blockCount.default(32).describe('The number of blocks.'),
    num_attention_heads: count.default(32).describe('The number of heads that queries have.'),
    num_key_value_heads: count
      .nullable()
      .default(null)
      .describe('The number of heads that keys and values have. Default: as many as queries.'),
    head_dim: count.nullable().default(null).describe("A head's size. Default: the width over the heads."),
    intermediate_size: count.default(11_008).describe('The units of each feed-forward layer.'),
    hidden_act: activationOption('silu'),
    max_position_embeddings: count.default(2048).describe('The most tokens of a text.'),
    rms_norm_eps: epsOption(1e-6),
    rope_theta: positive
      .optional()
      .describe('The base of the rotary frequencies. Default: that of `rope_parameters`, or else 10,000.'),
    rope_scaling: ropeSchema.nullable().default(null).describe('Lowers the rotary frequencies.'),
    rope_parameters: ropeSchema.nullable().default(null).describe('The newer name for `rope_scaling`.'),
    attention_bias: z.boolean().default(false).describe("Attention's matrices have biases."),
    mlp_bias: z.boolean().default(false).describe('The feed-forward layers have biases.'),
    attention_dropout: dropoutOption(0, 'the attention weights'),
    initializer_range: initializerRange,
    tie_word_embeddings: tiedOption(false),
  },
  create(config) {
    const { hidden_size: width, num_attention_heads: heads, initializer_range: deviation } = config;
    const [keyHeads, headSize] = [config.num_key_value_heads ?? heads, config.head_dim ?? width / heads];
    const inner = config.rope_scaling?.rope_theta ?? config.rope_parameters?.rope_theta;
    const theta = config.rope_theta ?? inner ?? 10_000;
    if (heads % keyHeads !== 0)
      throw new UserError(`must divide the ${heads} heads of queries.`, ['num_key_value_heads']);
    if (headSize % 2 !== 0)
      throw new UserError(`Rotary positions need heads of an even size, not ${headSize}.`, ['head_dim']);
    return {
      reads: 'text',
      classes: {
        causalLanguage: 'LlamaForCausalLM',
        classification: 'LlamaForSequenceClassification',
        embedding: 'LlamaModel',
      },
      prefix: PREFIX,
      optional: ['*.rotary_emb.inv_freq'],
      aliases: config.tie_word_embeddings
        ? { [`${PREFIX}embed_tokens.weight`]: ['lm_head.weight'] }
        : undefined,
      maxLength: config.max_position_embeddings,
      build(blueprint, purpose, task) {
        const prefix = task === 'embedding' ? '' : PREFIX;
        const tokens = tokenTable(blueprint, purpose, `${prefix}embed_tokens`, width, deviation);
        const blocks = blockStack(
          blueprint,
          {
            name: `${prefix}layers`,
            attention: {
              norm: 'input_layernorm',
              inputs: ['self_attn.q_proj', 'self_attn.k_proj', 'self_attn.v_proj'],
              output: 'self_attn.o_proj',
              biases: [config.attention_bias, config.attention_bias],
            },
            feedForward: {
              norm: 'post_attention_layernorm',
              inputs: ['mlp.gate_proj', 'mlp.up_proj'],
              output: 'mlp.down_proj',
              biases: [config.mlp_bias, config.mlp_bias],
            },
            finalNorm: `${prefix}norm`,
          },
          {
            width,
            heads,
            keyHeads,
            headSize,
            layers: config.num_hidden_layers,
            feedForward: config.intermediate_size,
            causal: true,
            norm: 'pre',
            isRms: true,
            eps: config.rms_norm_eps,
            activation: HIDDEN_ACTIVATIONS[config.hidden_act],
            frequencies: frequenciesOf(headSize, theta, config.rope_scaling ?? config.rope_parameters),
            dropout: 0,
            attentionDropout: config.attention_dropout,
            initialiser: () => normalInit(deviation),
          },
        );
        return decoderOnly(blueprint, purpose, task, {
          width,
          deviation,
          tokens,
          isTied: config.tie_word_embeddings,
          read: (ids, pass) => blocks({ states: tokens.lookUp(ids, pass) }, pass),
        });
      },
    };
  },
});
