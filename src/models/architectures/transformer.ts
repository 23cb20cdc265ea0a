// The Transformer as an encoder, a decoder, or both. The encoder reads any mix of tokens, images, videos and frames.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { count } from '../../common/schema.ts';
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';
import { type Column, describeColumn, inputsOf, type Port, vocabularySize } from '../../data/columns.ts';
import type { Shape } from '../../tensors/arrays.ts';
import {
  architectures,
  type Blueprint,
  type Body,
  blockCount,
  chain,
  type Module,
  normalInit,
  type Pass,
  type Purpose,
  uniformInit,
} from '../blueprint.ts';
import {
  ACTIVATIONS,
  asRows,
  dense,
  embedding,
  globalAvgPool,
  onRows,
  paddingMaskOf,
} from '../layers/modules.ts';
import {
  blockStack,
  checkHeads,
  type Sequence,
  type StackOptions,
  stackOptions,
  timmLayout,
} from './blocks.ts';
import { addSinusoids, type Embedder, learnedPositions, patches, videoPatches } from './sequences.ts';

const DEFAULT_PATCH = 4;

const transformerOptions = {
  kind: z
    .enum(['encoder', 'decoder', 'encoderDecoder'])
    .optional()
    .describe(
      'This says which halves the model has. Default: a decoder for text targets, and an encoder for inputs.',
    ),
  ...stackOptions,
  decoderLayers: blockCount.optional().describe('The decoder has this many blocks. Default: `layers`.'),
  activation: z.enum(['relu', 'gelu']).default('relu').describe('The feed-forward layers use this function.'),
  norm: z
    .enum(['pre', 'post'])
    .default('pre')
    .describe('layerNorm comes before each sublayer (`pre`), or after its residual sum (`post`).'),
  maxLength: count
    .optional()
    .describe('Learns the positions of texts up to this long. Without it they are sinusoids, of any length.'),
  tieEmbeddings: z.boolean().default(false).describe("Uses the decoder's token table as its output layer."),
  scaleEmbeddings: z
    .boolean()
    .optional()
    .describe("A token's vector is multiplied by √width before its position is added. Default: true."),
  patch: count
    .default(DEFAULT_PATCH)
    .describe('Images and videos are cut into squares of this many pixels a side.'),
};

type Options = z.output<z.ZodObject<typeof transformerOptions>>;

function stackOf(options: Options): StackOptions {
  return {
    ...options,
    activation: ACTIVATIONS[options.activation],
    eps: 1e-5,
    initialiser: (inputs, outputs) => uniformInit(Math.sqrt(6 / (inputs + outputs))),
  };
}

function embedTokens(
  blueprint: Blueprint,
  prefix: string,
  column: Column,
  { width, maxLength, scaleEmbeddings = true }: Options,
): Module {
  if (maxLength && column.kind === 'ids' && column.shape[0] > maxLength)
    throw new UserError(`The inputs are ${column.shape[0]} tokens long. Raise maxLength.`, ['maxLength']);
  blueprint.startBlock();
  const lookUp = embedding(blueprint, `${prefix}.embed_tokens`, vocabularySize(column), width, {
    deviation: width ** -0.5,
    vocabularyOf: prefix === 'decoder' ? 'targets' : 'tokens',
  });
  const addPositions = maxLength
    ? learnedPositions(blueprint, `${prefix}.pos_embed`, maxLength, width)
    : addSinusoids;
  const scale: Module = (x) => (scaleEmbeddings ? tf.mul(x, Math.sqrt(width)) : x);
  return chain([(ids) => asRows(ids, column), lookUp, scale, addPositions]);
}

/** Nothing for numbers that a transformer cannot read. */
function projection(
  blueprint: Blueprint,
  name: string,
  shape: Shape,
  { patch, width }: Options,
): Embedder | undefined {
  if (shape.length === 1) {
    const project = dense(blueprint, name, shape[0], width);
    return { length: 1, apply: (x, pass) => tf.expandDims(project(x, pass), 1) };
  }
  if (shape.length === 2) return { length: shape[0], apply: dense(blueprint, name, shape[1], width) };
  if (shape.length === 3) return patches(blueprint, name, shape, patch, width);
  return shape.length === 4 ? videoPatches(blueprint, name, shape, patch, width) : undefined;
}

function embedInput(blueprint: Blueprint, port: Port, column: Column, options: Options): Module {
  if (port === 'tokens' && (column.kind !== 'ids' || column.shape.length === 1))
    return embedTokens(blueprint, 'encoder', column, options);
  blueprint.startBlock('projection');
  const name = `encoder.${port === 'array' ? 'video' : port}`;
  // The features of a table's row are one more position, beside its text.
  const isReadable = column.kind === 'values' && (port !== 'vector' || !!column.table);
  const project = isReadable && projection(blueprint, `${name}.proj`, column.shape, options);
  if (!project) {
    throw new UserError(
      `A transformer reads text, images, videos, or frames of [time, features], not ${describeColumn(column)}.`,
    );
  }
  return chain([
    project.apply,
    learnedPositions(blueprint, `${name}.pos_embed`, project.length, options.width),
  ]);
}

/** A batch may hold any of the inputs. Those that it has are put end to end. */
function encoder(
  blueprint: Blueprint,
  purpose: Purpose,
  options: Options,
): (batch: Tensors, pass: Pass) => Sequence {
  const embedders = inputsOf(purpose).map(([port, column]) => ({
    port,
    column,
    embed: embedInput(blueprint, port, column, options),
  }));
  const blocks = blockStack(blueprint, timmLayout('encoder.', options.norm), stackOf(options));
  const record = blueprint.layer('encoder', [-1, options.width]);
  return (batch, pass) => {
    const given = embedders.filter(({ port }) => batch[port]);
    const parts = given.map(({ port, embed }) => embed(batch[port], pass));
    const masks = (): Tensor[] =>
      given.map(({ port, column }, index) =>
        column.kind === 'text' ? paddingMaskOf(batch[port], column) : tf.ones(parts[index].shape.slice(0, 2)),
      );
    const paddingMask = given.some(({ column }) => column.kind === 'text')
      ? tf.concat(masks(), 1)
      : undefined;
    pass.paddingMask = paddingMask;
    return { states: record(blocks({ states: tf.concat(parts, 1), paddingMask }, pass), pass), paddingMask };
  };
}

function classifier(blueprint: Blueprint, purpose: Purpose, options: Options): Body {
  const encode = encoder(blueprint, purpose, options);
  const { width } = options;
  // A tagger has an output for each token.
  const each = purpose.outputs !== undefined && purpose.targets?.kind === 'tags' ? [-1] : [];
  const pooling = each.length > 0 ? [] : [globalAvgPool, blueprint.layer('pooled', [width])];
  const top = [...pooling, blueprint.features([...each, width])];
  if (purpose.outputs !== undefined) {
    blueprint.startBlock('head');
    top.push(
      dense(blueprint, 'head', width, purpose.outputs),
      blueprint.layer('head', [...each, purpose.outputs]),
    );
  }
  return {
    shape: [...each, purpose.outputs ?? width],
    maxLength: options.maxLength,
    forward: (batch, pass) => chain(top)(encode(batch, pass).states, pass),
  };
}

function generator(blueprint: Blueprint, purpose: Purpose, targets: Column, options: Options): Body {
  const { width } = options;
  const tokens = vocabularySize(targets);
  const read = inputsOf(purpose).length > 0 ? encoder(blueprint, purpose, options) : undefined;
  const embed = embedTokens(blueprint, 'decoder', targets, options);
  const blocks = blockStack(blueprint, timmLayout('decoder.', options.norm, !!read), {
    ...stackOf(options),
    layers: options.decoderLayers ?? options.layers,
    causal: true,
  });
  const record = chain([
    blueprint.layer('decoder', [-1, width]),
    ...(read ? [] : [blueprint.features([-1, width])]),
  ]);
  const recordEncoded = read && blueprint.features([width]);
  blueprint.startBlock('head');
  const project: Module = options.tieEmbeddings
    ? (x, pass) =>
        onRows(x, (rows) => tf.matMul(rows, pass.weight('decoder.embed_tokens.weight'), false, true))
    : dense(blueprint, 'head', width, tokens, { bias: false, initialiser: normalInit(width ** -0.5) });

  function encode(batch: Tensors, pass: Pass): Tensors {
    if (!read) return {};
    const { states, paddingMask } = read(batch, pass);
    recordEncoded?.(globalAvgPool(states, pass), pass);
    return paddingMask ? { states, paddingMask } : { states };
  }

  function decode(
    { states, paddingMask }: Tensors,
    previous: Tensor,
    pass: Pass,
    positions?: Tensor,
  ): Tensor {
    const all = record(
      blocks({ states: embed(previous, pass) }, pass, states && { states, paddingMask }),
      pass,
    );
    return project(positions ? tf.gather(all, positions, 1) : all, pass);
  }

  return {
    shape: [-1, tokens],
    maxLength: options.maxLength,
    generator: { encode, decode },
    forward(batch, pass) {
      const encoded = encode(batch, pass);
      // A probe gives no targets, and reads the encoder alone.
      return batch.previous ? decode(encoded, batch.previous, pass) : encoded.states;
    },
  };
}

function checkAllUsed(options: Options, { inputs }: Purpose, writes: boolean): void {
  const lacks = {
    tieEmbeddings: options.tieEmbeddings && !writes && 'has no decoder',
    decoderLayers: options.decoderLayers !== options.layers && !writes && 'has no decoder',
    maxLength: options.maxLength && !writes && !inputs.tokens && 'sees no text',
    scaleEmbeddings: options.scaleEmbeddings === false && !writes && !inputs.tokens && 'sees no text',
    patch: options.patch !== DEFAULT_PATCH && !inputs.image && !inputs.array && 'sees no images or videos',
  };
  for (const [option, why] of Object.entries(lacks)) {
    if (why)
      throw new UserError(`This transformer ${why}, so \`${option}\` would do nothing. Remove it.`, [option]);
  }
}

architectures.define({
  type: 'transformer',
  version: 1,
  description:
    'A Transformer over tokens, patches of images and videos, and audio frames. Its layers are `encoder`, `encoder.blocks.0`, …, and likewise `decoder`. An encoder alone averages its positions (`pooled`), unless it tags words.',
  options: transformerOptions,
  derive: ({ width, layers, feedForward = 4 * width, decoderLayers = layers, scaleEmbeddings }) => ({
    feedForward,
    decoderLayers,
    scaleEmbeddings: scaleEmbeddings === false ? false : undefined,
  }),
  create(options) {
    checkHeads(options);
    return (blueprint, purpose) => {
      const text =
        purpose.outputs !== undefined && purpose.targets?.kind === 'text' ? purpose.targets : undefined;
      const withDecoder = inputsOf(purpose).length > 0 ? 'encoderDecoder' : 'decoder';
      const kind = text ? withDecoder : 'encoder';
      if (!text && inputsOf(purpose).length === 0) {
        throw new UserError(
          'This data is text to be continued, with no inputs. It needs a decoder, and that takes no `heads`.',
        );
      }
      if ((options.kind ?? kind) !== kind) {
        throw new UserError(
          `This data needs \`kind: ${kind}\`: a decoder goes with text targets, and an encoder with inputs.`,
          ['kind'],
        );
      }
      checkAllUsed(options, purpose, text !== undefined);
      const body = text
        ? generator(blueprint, purpose, text, options)
        : classifier(blueprint, purpose, options);
      return { ...body, ignoresPadding: true };
    };
  },
});
