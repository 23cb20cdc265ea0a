// `sequential`, a list of layers, and `mlp`, which writes such a list for you.
import * as z from 'zod';
import { UserError, within } from '../../common/errors.ts';
import { type Choice, isBuiltIn } from '../../common/registry.ts';
import { count, shareBelowOne } from '../../common/schema.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { END, isByToken, type TextColumn, vocabularySize } from '../../data/columns.ts';
import { type Shape, sameShape, sizeOf } from '../../tensors/arrays.ts';
import {
  type Architecture,
  architectures,
  chain,
  entering,
  type Module,
  onlyInput,
  type Pass,
  readingFlattened,
  withTraits,
  writingFlattened,
} from '../blueprint.ts';
import { layers } from '../layers/index.ts';
import { asRows, embedding, globalAvgPool, paddingMaskOf } from '../layers/modules.ts';

type Named = Choice & { name?: string };

function withNames(choices: readonly Named[]): (Choice & { name: string })[] {
  const counts = new Map<string, number>();
  return choices.map((choice) => {
    counts.set(choice.type, (counts.get(choice.type) ?? 0) + 1);
    return { ...choice, name: choice.name ?? `${choice.type}${counts.get(choice.type)}` };
  });
}

function stack(choices: readonly Named[]): Architecture {
  return (blueprint, purpose) => {
    const [port, input] = onlyInput(purpose);
    const built = withNames(choices).map((choice) => ({ name: choice.name, ...layers.create(choice) }));
    const lastWithWeights = built.findLastIndex(({ weights }) => weights);
    const headStart =
      purpose.outputs === undefined
        ? built.length
        : built.findLastIndex(({ weights }) => weights === 'opens');
    let shape: Shape = 'shape' in input ? input.shape : [-1];
    // The shape of the image that `shape` is the flattening of, until a layer mixes its values.
    let image: Shape | undefined;
    const flattened = new Map<string, Shape>();

    const modules = built.flatMap(({ name, weights, takesTokens, build }, index): Module[] =>
      within(['layers', index], () => {
        const tokens = index === 0 && port === 'tokens' ? vocabularySize(input) : undefined;
        if (tokens && !takesTokens) {
          throw new UserError(
            'The inputs are tokens, so the first layer must be an embedding. For plain whole numbers, give the format `inputs: values`.',
          );
        }
        if (weights === 'opens') blueprint.startBlock(index === headStart ? 'head' : 'trunk');
        const before = index === lastWithWeights ? [blueprint.features(shape)] : [];
        const next = built.slice(index + 1).find((later) => later.weights === 'opens' || later.unflattens);
        const writing = writingFlattened(blueprint, shape.length === 1 ? next?.unflattens : undefined);
        const marking =
          weights === 'opens'
            ? readingFlattened(writing, image)
            : withTraits(writing, () => ({ flattened: image }));
        const layer = build({ blueprint: marking, name, shape, tokens, outputs: purpose.outputs });
        if (weights === 'opens' || layer.shape.length > 1) image = undefined;
        else if (shape.length === 3 && sameShape(layer.shape, [sizeOf(shape)])) image = shape;
        if (image) flattened.set(name, image);
        shape = layer.shape;
        // A dropout of the head's input is the head's, as in torchvision's classifiers, so `evalMode` leaves it on.
        const head = choices[index].type === 'dropout' && index + 1 === headStart && built[headStart];
        if (head) before.push(entering(`${head.name}.weight`));
        return [...before, layer.apply, blueprint.layer(name, shape)];
      }),
    );
    if (image) flattened.set('output', image);
    return {
      shape,
      flattened,
      ignoresPadding: choices.every(isBuiltIn),
      forward(batch, pass) {
        if (input.kind === 'text') pass.paddingMask = paddingMaskOf(batch[port], input);
        return chain(modules)(asRows(batch[port], input), pass);
      },
    };
  };
}

const EMBEDDING_SIZE = 64;

/** As InferSent compares two sentences: by the difference and the product of their means, and here their cosine too. */
function compared(embedded: Tensor, tokens: Tensor, pass: Pass, paddingMask: Tensor): Tensor {
  const ends = tf.cast(tf.equal(tokens, tf.scalar(END, 'int32')), 'float32');
  const inSecond = tf.mul(tf.minimum(tf.cumsum(ends, 1, true), 1), paddingMask);
  const [u, v] = [tf.sub(paddingMask, inSecond), inSecond].map((mask) => {
    const mean = globalAvgPool(embedded, { ...pass, paddingMask: mask });
    return tf.mul(mean, tf.rsqrt(tf.add(tf.sum(tf.square(mean), 1, true), 1e-8)));
  });
  const product = tf.mul(u, v);
  return tf.concat([tf.abs(tf.sub(u, v)), product, tf.sum(product, 1, true)], 1);
}

/** Gives `rest` the mean of a text's embeddings, as fastText does, followed by the features beside that text. */
function afterWords(rest: Architecture, text: TextColumn): Architecture {
  return (blueprint, purpose) => {
    const { vector } = purpose.inputs;
    blueprint.startBlock('trunk');
    const lookUp = embedding(blueprint, 'embedding', vocabularySize(text), EMBEDDING_SIZE, {
      deviation: 0.1,
    });
    // A pretrained tokenizer has its own ways to join a pair.
    const isPair = !!text.pair && !text.own;
    const width =
      (isPair ? 3 * EMBEDDING_SIZE + 1 : EMBEDDING_SIZE) + (vector?.kind === 'values' ? vector.shape[0] : 0);
    const body = rest(blueprint, { ...purpose, inputs: { vector: { kind: 'values', shape: [width] } } });
    return {
      ...body,
      forward(batch, pass) {
        const embedded = lookUp(asRows(batch.tokens, text), pass);
        const paddingMask = paddingMaskOf(batch.tokens, text);
        const parts = [
          globalAvgPool(embedded, { ...pass, paddingMask }),
          ...(isPair ? [compared(embedded, batch.tokens, pass, paddingMask)] : []),
          ...(vector ? [batch.vector] : []),
        ];
        return body.forward({ vector: parts.length > 1 ? tf.concat(parts, 1) : parts[0] }, pass);
      },
    };
  };
}

architectures.define({
  type: 'sequential',
  version: 1,
  description: 'Layers, one after the other.',
  options: { layers: z.array(layers.schema).min(1).describe('These layers are applied in order.') },
  derive: (options) => ({ layers: withNames(options.layers) }),
  create: (options) => stack(options.layers),
});

architectures.define({
  type: 'mlp',
  version: 1,
  description:
    'Flattens its input, and applies the dense layers `fc1`, `fc2`, … and then `head`. Of a text it reads the mean `embedding`, beside any features of a table, and of a pair also how the two means differ.',
  options: {
    hidden: z.array(count).default([256]).describe('The hidden layers have this many units each.'),
    activation: z
      .enum(['relu', 'gelu', 'tanh', 'sigmoid'])
      .default('relu')
      .describe('This function follows each hidden layer.'),
    norm: z
      .enum(['batchNorm', 'layerNorm'])
      .optional()
      .describe('This layer comes before each activation, as `norm1`, `norm2` and so on.'),
    dropout: shareBelowOne.default(0).describe('This share of the values is dropped after each activation.'),
  },
  create:
    ({ hidden, activation, norm, dropout }) =>
    (blueprint, purpose) => {
      const blocks = hidden.flatMap((units, index) => [
        { type: 'dense', name: `fc${index + 1}`, units },
        ...(norm ? [{ type: norm, name: `norm${index + 1}` }] : []),
        activation,
        { type: 'dropout', rate: dropout },
      ]);
      const head = purpose.outputs === undefined ? [] : [{ type: 'dense', name: 'head' }];
      const dense = stack(['flatten', ...blocks, ...head].map(layers.choose));
      const { tokens, vector: _, ...others } = purpose.inputs;
      const readsWords =
        tokens?.kind === 'text' && Object.keys(others).length === 0 && !isByToken(purpose.targets);
      return (readsWords ? afterWords(dense, tokens) : dense)(blueprint, purpose);
    },
});
