// An autoencoder's objective: the model gives back what it reads.
import * as z from 'zod';
import { defineObjective, functional, type Tensor, tf, UserError } from '../plugins/component-kit.ts';

const ERRORS = {
  mse: (output: Tensor, wanted: Tensor): Tensor => tf.squaredDifference(output, wanted),
  l1: (output: Tensor, wanted: Tensor): Tensor => tf.abs(tf.sub(output, wanted)),
  binaryCrossEntropy: (logits: Tensor, wanted: Tensor): Tensor =>
    tf.sub(functional.softplus(logits), tf.mul(logits, wanted)),
};

const sizeOf = (shape: readonly number[]): number => shape.reduce((size, length) => size * length, 1);

export const reconstruction = defineObjective({
  type: 'reconstruction',
  description: 'The model learns to give back its input, as an autoencoder does. It needs no targets.',
  options: {
    loss: z
      .enum(['mse', 'l1', 'binaryCrossEntropy'])
      .default('mse')
      .describe('The error of each number. `binaryCrossEntropy` takes logits, for inputs from 0 to 1.'),
    noise: z
      .number()
      .min(0)
      .default(0)
      .describe('The deviation of normal noise that is added to what the model reads.'),
    maskRate: z
      .number()
      .min(0)
      .lt(1)
      .default(0)
      .describe('The share of the numbers that the model reads as 0.'),
  },
  create: ({ loss, noise, maskRate }) => ({
    check({ model: { inputs, columns, shape, finalActivation } }) {
      if (finalActivation && loss === 'binaryCrossEntropy')
        throw new UserError(`This takes logits, and the model ends in a ${finalActivation}. Remove that.`, [
          'loss',
        ]);
      const [input, ...others] = Object.values(inputs);
      if (others.length > 0 || Object.values(columns.inputs)[0]?.kind !== 'values')
        throw new UserError('Reconstruction needs a model with one input, of numbers or pictures.');
      if (`${shape}` === `${input}` || `${shape}` === `${sizeOf(input)}`) return;
      throw new UserError(
        `The model reads [${input.join(', ')}] and gives [${shape.join(', ')}]. End it with a \`dense\` of ${sizeOf(input)} units, or with layers that give the input's shape.`,
      );
    },
    compute({ batch, models: { model }, random }) {
      const clean = batch[Object.keys(model.inputs)[0]];
      let read = clean;
      if (noise > 0) read = tf.add(read, tf.mul(random.normal('noise', clean.shape), noise));
      if (maskRate > 0) read = tf.mul(read, tf.greaterEqual(random.uniform('mask', clean.shape), maskRate));
      const output = read === clean ? model() : model(read);
      return { loss: tf.mean(ERRORS[loss](tf.reshape(output, clean.shape), clean)) };
    },
  }),
});
