import * as z from 'zod';
import { count } from '../../../common/schema.ts';
import { blockStack, checkHeads } from '../../architectures/blocks.ts';
import { blockCount, chain, normalInit, withTraits } from '../../blueprint.ts';
import {
  activationOption,
  dropoutOption,
  epsOption,
  HIDDEN_ACTIVATIONS,
  initializerRange,
  only,
  tiedOption,
} from '../config.ts';
import { families } from '../family.ts';
import { addPositions, decoderOnly, table, tokenTable } from '../text.ts';

const PREFIX = 'transformer.';

families.define({
  type: 'gpt2',
  version: 1,
  description: 'GPT-2, and models of its form, such as DistilGPT2.',
  options: {
    n_embd: count.default(768).describe('Each position is a vector of this size.'),
    n_layer: blockCount.default(12).describe('The number of blocks.'),
    n_head: count.default(12).describe('The number of heads.'),
    n_inner: count
      .nullable()
      .default(null)
      .describe('The units of each feed-forward layer. Default: 4 × `n_embd`.'),
    n_positions: count.default(1024).describe('The number of learned positions.'),
    activation_function: activationOption('gelu_new'),
    layer_norm_epsilon: epsOption(1e-5),
    embd_pdrop: dropoutOption(0.1, 'the embeddings'),
    resid_pdrop: dropoutOption(0.1, "each sublayer's output"),
    attn_pdrop: dropoutOption(0.1, 'the attention weights'),
    initializer_range: initializerRange,
    tie_word_embeddings: tiedOption(true),
    scale_attn_weights: z
      .boolean()
      .default(true)
      .describe("Scores are divided by the root of a head's size."),
    scale_attn_by_inverse_layer_idx: only(false),
    add_cross_attention: only(false),
  },
  create(config) {
    const { n_embd: width, n_head: heads, n_layer: layers, initializer_range: deviation } = config;
    checkHeads({ width, heads }, 'n_head');
    return {
      reads: 'text',
      classes: {
        causalLanguage: 'GPT2LMHeadModel',
        classification: 'GPT2ForSequenceClassification',
        embedding: 'GPT2Model',
      },
      prefix: PREFIX,
      optional: ['*.attn.bias', '*.attn.masked_bias'],
      aliases: config.tie_word_embeddings ? { [`${PREFIX}wte.weight`]: ['lm_head.weight'] } : undefined,
      maxLength: config.n_positions,
      build(blueprint, purpose, task) {
        const prefix = task === 'embedding' ? '' : PREFIX;
        const tokens = tokenTable(blueprint, purpose, `${prefix}wte`, width, deviation);
        const places = table(blueprint, `${prefix}wpe`, [config.n_positions, width], deviation);
        const embed = chain([tokens.lookUp, addPositions(places)]);
        const blocks = blockStack(
          withTraits(blueprint, ({ form, part }) => (form && !part ? { isInputsFirst: true } : {})),
          {
            name: `${prefix}h`,
            attention: { norm: 'ln_1', inputs: ['attn.c_attn'], output: 'attn.c_proj' },
            feedForward: { norm: 'ln_2', inputs: ['mlp.c_fc'], output: 'mlp.c_proj' },
            finalNorm: `${prefix}ln_f`,
          },
          {
            width,
            heads,
            layers,
            feedForward: config.n_inner ?? undefined,
            causal: true,
            norm: 'pre',
            eps: config.layer_norm_epsilon,
            activation: HIDDEN_ACTIVATIONS[config.activation_function],
            scoreScale: config.scale_attn_weights ? undefined : 1,
            inputDropout: config.embd_pdrop,
            dropout: config.resid_pdrop,
            attentionDropout: config.attn_pdrop,
            initialiser: () => normalInit(deviation),
            outputInitialiser: normalInit(deviation / Math.sqrt(2 * layers)),
          },
        );
        return decoderOnly(blueprint, purpose, task, {
          width,
          deviation,
          tokens,
          isTied: config.tie_word_embeddings,
          read: (ids, pass) => blocks({ states: embed(ids, pass) }, pass),
        });
      },
    };
  },
});
