// What BERT and its descendants share: summed embeddings, blocks with a norm after each branch, and three kinds of head.
import { type Tensor, type Tensors, tf } from '../../../compute/tf.ts';
import { vocabularySize } from '../../../data/columns.ts';
import { type BlockLayout, blockStack, type StackOptions } from '../../architectures/blocks.ts';
import {
  type Blueprint,
  type Body,
  chain,
  constantInit,
  entering,
  type Module,
  normalInit,
  type Pass,
  type Purpose,
} from '../../blueprint.ts';
import { dropout, layerNorm } from '../../layers/modules.ts';
import type { Family, ModelTask } from '../family.ts';
import {
  addPositions,
  linear,
  outputLayer,
  POOLINGS,
  sequenceOf,
  type Table,
  table,
  tiedScores,
  tokensOf,
  tokenTable,
} from '../text.ts';

export interface Encoder {
  /** As in `BertForMaskedLM`. */
  className: string;
  prefix: string;
  layout: BlockLayout;
  stack: Omit<StackOptions, 'norm' | 'initialiser'>;
  deviation: number;
  /** The rows of the tables of positions and of segments. */
  positions: number;
  segments?: number;
  /** If positions count on from the id of the padding token, as RoBERTa's do: that id. */
  paddingId?: number;
  /** A text is classified by its first token, through one hidden layer. */
  classifier: {
    hidden: string;
    activation: Module;
    output: string;
    dropouts: [before: number, after: number];
  };
  taggerDropout: number;
  /** A masked token is predicted through one hidden layer and a norm, and then by the token table. */
  filler: { hidden: string; activation: Module; norm: string; bias: string; copies: string };
}

/** The padding token takes no position, even where a text spells it out. */
function positionsAfter(paddingId: number, tokens: Tensor): Tensor {
  const [zero, padding] = [0, paddingId].map((id) => tf.scalar(id, 'int32'));
  const counts = tf.cast(tf.logicalAnd(tf.greaterEqual(tokens, zero), tf.notEqual(tokens, padding)), 'int32');
  return tf.add(tf.mul(tf.cumsum(counts, 1), counts), padding);
}

function trunkOf(blueprint: Blueprint, purpose: Purpose, encoder: Encoder, prefix: string) {
  const { layout, stack, deviation, paddingId } = encoder;
  const { width, eps } = stack;
  const tableOf = (name: string, rows: number): Table =>
    table(blueprint, `${prefix}embeddings.${name}_embeddings`, [rows, width], deviation);
  const words = tokenTable(blueprint, purpose, `${prefix}embeddings.word_embeddings`, width, deviation);
  const places = tableOf('position', encoder.positions);
  const types = encoder.segments ? tableOf('token_type', encoder.segments) : undefined;
  const norm = layerNorm(blueprint, `${prefix}embeddings.LayerNorm`, width, eps);
  const blocks = blockStack(
    blueprint,
    { ...layout, name: prefix + layout.name },
    { ...stack, norm: 'post', initialiser: () => normalInit(deviation) },
  );

  function read(batch: Tensors, pass: Pass, onlyFirst: boolean): Tensor {
    const { tokens, segments } = batch;
    const plain = words.lookUp(tokens, pass);
    const typed = types ? tf.add(plain, types.lookUp(segments ?? tf.zeros([1], 'int32'), pass)) : plain;
    const placed =
      paddingId === undefined
        ? addPositions(places)(typed, pass)
        : tf.add(typed, places.lookUp(positionsAfter(paddingId, tokens), pass));
    return blocks({ ...sequenceOf(norm(placed, pass), batch, purpose, pass), onlyFirst }, pass);
  }
  return { words, read };
}

function classifierOf(blueprint: Blueprint, purpose: Purpose, encoder: Encoder): Module {
  const { prefix, stack, deviation, classifier } = encoder;
  const { hidden, activation, output, dropouts } = classifier;
  // BERT's pooler is pretrained, and belongs to the last block.
  if (!hidden.startsWith(prefix)) blueprint.startBlock('head');
  return chain([
    (x, pass) => pass.cut('(first token)', POOLINGS.firstToken(x)),
    entering(`${hidden}.weight`),
    dropout(dropouts[0]),
    linear(blueprint, hidden, [stack.width, stack.width], deviation),
    activation,
    (x, pass) => pass.cut('(pooler)', x),
    entering(`${output}.weight`),
    dropout(dropouts[1]),
    outputLayer(blueprint, purpose, output, [stack.width], deviation),
  ]);
}

function fillerOf(blueprint: Blueprint, size: number, words: Table, encoder: Encoder): Module {
  const { stack, deviation, filler } = encoder;
  const features = blueprint.features([-1, stack.width]);
  blueprint.startBlock('head');
  const hidden = linear(blueprint, filler.hidden, [stack.width, stack.width], deviation);
  const norm = layerNorm(blueprint, filler.norm, stack.width, stack.eps);
  const bias = blueprint.weight(filler.bias, [size], constantInit(0));
  const addBias: Module = (x, pass) => tf.add(x, pass.weight(bias));
  return chain([features, hidden, filler.activation, norm, tiedScores(words), addBias]);
}

function build(encoder: Encoder, blueprint: Blueprint, purpose: Purpose, task: ModelTask): Body {
  const { words, read } = trunkOf(blueprint, purpose, encoder, task === 'embedding' ? '' : encoder.prefix);
  const { width } = encoder.stack;
  const { outputs = 0 } = purpose;
  const endingIn = (shape: number[], ...top: Module[]): Body => ({
    shape,
    forward: (batch, pass) => chain(top)(read(batch, pass, task === 'classification'), pass),
  });
  switch (task) {
    case 'classification':
      return endingIn([outputs], classifierOf(blueprint, purpose, encoder));
    case 'tokenClassification': {
      const tagger = outputLayer(blueprint, purpose, 'classifier', [-1, width], encoder.deviation);
      return endingIn([-1, outputs], entering('classifier.weight'), dropout(encoder.taggerDropout), tagger);
    }
    case 'maskedLanguage': {
      const size = vocabularySize(tokensOf(purpose));
      return endingIn([-1, size], fillerOf(blueprint, size, words, encoder));
    }
    default:
      return endingIn([-1, width]);
  }
}

export function encoderFamily(encoder: Encoder): Family {
  const { className, prefix, positions, paddingId = -1, filler } = encoder;
  return {
    reads: 'text',
    classes: {
      maskedLanguage: `${className}ForMaskedLM`,
      classification: `${className}ForSequenceClassification`,
      tokenClassification: `${className}ForTokenClassification`,
      embedding: `${className}Model`,
    },
    prefix,
    optional: ['*pooler.*', '*embeddings.position_ids', '*embeddings.token_type_ids'],
    aliases: {
      [`${prefix}embeddings.word_embeddings.weight`]: [`${filler.copies}.weight`],
      [filler.bias]: [`${filler.copies}.bias`],
    },
    maxLength: positions - paddingId - 1,
    build: (...given) => build(encoder, ...given),
  };
}
