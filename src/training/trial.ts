// Two updates of a small network, to tell whether a runtime can train. A GPU needs other libraries for a convolution
// than for a matrix product, so it has a layer of each common kind.
import type { Tensor4D } from '@tensorflow/tfjs';
import { mapValues, range } from '../common/collections.ts';
import type { Program, Runtime } from '../compute/program.ts';
import { tf } from '../compute/tf.ts';
import { valueAndGradients } from '../compute/trace/gradients.ts';
import { floats, ints, type NdArray, type Shape, scalar, sizeOf, zeros } from '../tensors/arrays.ts';
import { clipByNorm } from './optimizers/clipping.ts';
import { optimizers, slotOf, updateWeight } from './optimizers/index.ts';

const SHAPES = { filter: [3, 3, 2, 4], table: [300, 4], matrix: [36, 3] };
/** Far above any rounding, and far below what a wrong gradient does. */
const TOLERANCE = 1e-3;

const wave = (shape: Shape): NdArray =>
  floats(
    shape,
    range(sizeOf(shape)).map((at) => Math.sin(at * at) / 2),
  );

const optimizer = optimizers.create(optimizers.choose({ type: 'adam', eps: 1e-3 }));

const update: Program = ({ images, tokens, ...scalars }, effects) => {
  const weights = mapValues(SHAPES, (_, name) => effects.read(name));
  const { value, gradients } = valueAndGradients(() => {
    const pooled = tf.maxPool(
      tf.relu(tf.conv2d(images as Tensor4D, weights.filter as Tensor4D, 1, 'same')),
      2,
      2,
      'valid',
    );
    const features = tf.add(tf.reshape(pooled, [2, 9, 4]), tf.gather(weights.table, tokens));
    const dropped = tf.mul(tf.reshape(features, [2, 36]), effects.mask([2, 36], 0.8, 1.25));
    return tf.neg(tf.mean(tf.logSoftmax(tf.matMul(dropped, weights.matrix))));
  }, weights);
  const clipped = clipByNorm(gradients, 1);
  for (const [name, gradient] of Object.entries(clipped.gradients))
    updateWeight(optimizer, effects, name, { gradient, scalars, decays: false });
  return { loss: value, norm: clipped.norm };
};

/** The losses and norms of two updates, and then those of pictures of NaN. */
async function figuresOn(runtime: Runtime): Promise<number[]> {
  const variables = mapValues(SHAPES, wave);
  for (const [name, shape] of Object.entries(SHAPES))
    for (const slot of optimizer.slots) variables[slotOf(name, slot)] = zeros(shape);
  const session = runtime.open(variables);
  const images = wave([2, 6, 6, 2]);
  const tokens = ints(
    [2, 9],
    range(18).map((at) => 290 + (at % 5)),
  );
  const figures: number[] = [];
  for (const step of [1, 2, 3]) {
    if (step === 3) images.values.fill(Number.NaN);
    const scalars = mapValues(optimizer.scalars(0.05, step), scalar);
    const { loss, norm } = await session.run(update, { images, tokens, ...scalars }, ['trial', step]);
    figures.push(loss.values[0], norm.values[0]);
  }
  session.close();
  return figures;
}

/** Throws unless the runtime trains as the reference does. */
export async function tryTraining(runtime: Runtime, reference: Runtime): Promise<void> {
  const [found, wanted] = [await figuresOn(runtime), await figuresOn(reference)];
  const wrong = range(4).find((at) => !(Math.abs(found[at] - wanted[at]) <= TOLERANCE * wanted[at]));
  if (wrong !== undefined)
    throw new Error(
      `a training step gave a ${wrong % 2 ? 'norm' : 'loss'} of ${found[wrong]}, and not ${wanted[wrong]}`,
    );
  if (found.slice(4).every(Number.isFinite))
    throw new Error('a training step turned a NaN into a number, so a run that diverges would go unnoticed');
}
