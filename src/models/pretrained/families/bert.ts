// BERT, RoBERTa, XLM-R and DistilBERT.
import type * as z from 'zod';
import { count, countFromZero, shareBelowOne } from '../../../common/schema.ts';
import { checkHeads } from '../../architectures/blocks.ts';
import { blockCount } from '../../blueprint.ts';
import { ACTIVATIONS } from '../../layers/modules.ts';
import {
  activationOption,
  dropoutOption,
  epsOption,
  HIDDEN_ACTIVATIONS,
  initializerRange,
  only,
} from '../config.ts';
import { families } from '../family.ts';
import { type Encoder, encoderFamily } from './encoder.ts';

const bertOptions = {
  hidden_size: count.default(768).describe('Each position is a vector of this size.'),
  num_hidden_layers: blockCount.default(12).describe('The number of blocks.'),
  num_attention_heads: count.default(12).describe('The number of heads.'),
  intermediate_size: count.default(3072).describe('The units of each feed-forward layer.'),
  hidden_act: activationOption('gelu'),
  max_position_embeddings: count.default(512).describe('The number of learned positions.'),
  type_vocab_size: count.default(2).describe('The number of segments that a text can have.'),
  layer_norm_eps: epsOption(1e-12),
  hidden_dropout_prob: dropoutOption(0.1, "the embeddings and of each sublayer's output"),
  attention_probs_dropout_prob: dropoutOption(0.1, 'the attention weights'),
  classifier_dropout: shareBelowOne
    .nullable()
    .default(null)
    .describe("This share of the head's input is dropped. Default: `hidden_dropout_prob`."),
  initializer_range: initializerRange,
  position_embedding_type: only('absolute'),
  is_decoder: only(false),
  tie_word_embeddings: only(true),
};

function bertLike(config: z.output<z.ZodObject<typeof bertOptions>>) {
  const [width, heads] = [config.hidden_size, config.num_attention_heads];
  checkHeads({ width, heads }, 'num_attention_heads');
  return {
    layout: {
      name: 'encoder.layer',
      attention: {
        norm: 'attention.output.LayerNorm',
        inputs: ['attention.self.query', 'attention.self.key', 'attention.self.value'],
        output: 'attention.output.dense',
      },
      feedForward: { norm: 'output.LayerNorm', inputs: ['intermediate.dense'], output: 'output.dense' },
    },
    stack: {
      width,
      heads,
      layers: config.num_hidden_layers,
      feedForward: config.intermediate_size,
      activation: HIDDEN_ACTIVATIONS[config.hidden_act],
      eps: config.layer_norm_eps,
      dropout: config.hidden_dropout_prob,
      attentionDropout: config.attention_probs_dropout_prob,
    },
    deviation: config.initializer_range,
    positions: config.max_position_embeddings,
    segments: config.type_vocab_size,
    taggerDropout: config.classifier_dropout ?? config.hidden_dropout_prob,
  } satisfies Partial<Encoder>;
}

families.define({
  type: 'bert',
  version: 1,
  description: 'BERT, and models of its form, such as MiniLM.',
  options: bertOptions,
  create(config) {
    const shared = bertLike(config);
    return encoderFamily({
      ...shared,
      className: 'Bert',
      prefix: 'bert.',
      classifier: {
        hidden: 'bert.pooler.dense',
        activation: ACTIVATIONS.tanh,
        output: 'classifier',
        dropouts: [0, shared.taggerDropout],
      },
      filler: {
        hidden: 'cls.predictions.transform.dense',
        activation: shared.stack.activation,
        norm: 'cls.predictions.transform.LayerNorm',
        bias: 'cls.predictions.bias',
        copies: 'cls.predictions.decoder',
      },
    });
  },
});

for (const [type, className, description] of [
  ['roberta', 'Roberta', 'RoBERTa.'],
  ['xlm-roberta', 'XLMRoberta', 'XLM-R.'],
]) {
  families.define({
    type,
    version: 1,
    description,
    options: {
      ...bertOptions,
      pad_token_id: countFromZero.default(1).describe('Positions start after this number.'),
    },
    create(config) {
      const shared = bertLike(config);
      return encoderFamily({
        ...shared,
        className,
        prefix: 'roberta.',
        paddingId: config.pad_token_id,
        classifier: {
          hidden: 'classifier.dense',
          activation: ACTIVATIONS.tanh,
          output: 'classifier.out_proj',
          dropouts: [shared.taggerDropout, shared.taggerDropout],
        },
        filler: {
          hidden: 'lm_head.dense',
          activation: ACTIVATIONS.gelu,
          norm: 'lm_head.layer_norm',
          bias: 'lm_head.bias',
          copies: 'lm_head.decoder',
        },
      });
    },
  });
}

families.define({
  type: 'distilbert',
  version: 1,
  description: 'DistilBERT.',
  options: {
    dim: bertOptions.hidden_size,
    n_layers: blockCount.default(6).describe('The number of blocks.'),
    n_heads: bertOptions.num_attention_heads,
    hidden_dim: bertOptions.intermediate_size,
    activation: activationOption('gelu'),
    max_position_embeddings: bertOptions.max_position_embeddings,
    dropout: dropoutOption(0.1, "the embeddings and of each feed-forward layer's output"),
    attention_dropout: dropoutOption(0.1, 'the attention weights'),
    seq_classif_dropout: dropoutOption(0.2, "a classifier's hidden units"),
    initializer_range: initializerRange,
    sinusoidal_pos_embds: only(false),
    tie_word_embeddings: only(true),
  },
  create(config) {
    const [width, heads, activation] = [config.dim, config.n_heads, HIDDEN_ACTIVATIONS[config.activation]];
    checkHeads({ width, heads }, 'n_heads');
    return encoderFamily({
      className: 'DistilBert',
      prefix: 'distilbert.',
      layout: {
        name: 'transformer.layer',
        attention: {
          norm: 'sa_layer_norm',
          inputs: ['attention.q_lin', 'attention.k_lin', 'attention.v_lin'],
          output: 'attention.out_lin',
          dropout: 0,
        },
        feedForward: { norm: 'output_layer_norm', inputs: ['ffn.lin1'], output: 'ffn.lin2' },
      },
      stack: {
        width,
        heads,
        layers: config.n_layers,
        feedForward: config.hidden_dim,
        activation,
        eps: 1e-12,
        dropout: config.dropout,
        attentionDropout: config.attention_dropout,
      },
      deviation: config.initializer_range,
      positions: config.max_position_embeddings,
      classifier: {
        hidden: 'pre_classifier',
        activation: ACTIVATIONS.relu,
        output: 'classifier',
        dropouts: [0, config.seq_classif_dropout],
      },
      taggerDropout: config.dropout,
      filler: {
        hidden: 'vocab_transform',
        activation,
        norm: 'vocab_layer_norm',
        bias: 'vocab_projector.bias',
        copies: 'vocab_projector',
      },
    });
  },
});
