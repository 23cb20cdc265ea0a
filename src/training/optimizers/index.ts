// An optimizer is two pure functions. One works out an update's scalars in double precision, from the rate and the
// weight's own step count. The other is the update of one weight, which is compiled.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { patterns } from '../../common/patterns.ts';
import { createRegistry } from '../../common/registry.ts';
import { nonNegative, shareBelowOne } from '../../common/schema.ts';
import type { Effects } from '../../compute/program.ts';
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';
import { fused } from '../../compute/trace/tracer.ts';

export interface WeightUpdate {
  weight: Tensor;
  gradient: Tensor;
  slots: Tensors;
  scalars: Tensors;
  /** False for a weight that `noDecay` exempts. */
  decays: boolean;
}

export interface Optimizer {
  /** The tensors that it keeps for each weight. They start at zero. */
  slots: readonly string[];
  /** `step` counts this weight's updates from 1, so one that is unfrozen late gets its bias correction. */
  scalars(lr: number, step: number): Record<string, number>;
  update(update: WeightUpdate): { weight: Tensor; slots: Tensors };
}

/** The name of the variable that holds one of a weight's slots. */
export const slotOf = (weight: string, slot: string): string => `optimizer:${weight}.${slot}`;

/** Within a program: reads a weight and its slots, and writes them back updated. */
export function updateWeight(
  optimizer: Optimizer,
  { read, write }: Effects,
  name: string,
  update: Omit<WeightUpdate, 'weight' | 'slots'>,
): void {
  const slots = Object.fromEntries(optimizer.slots.map((slot) => [slot, read(slotOf(name, slot))]));
  const updated = optimizer.update({ ...update, weight: read(name), slots });
  write(name, updated.weight);
  for (const slot of optimizer.slots) write(slotOf(name, slot), updated.slots[slot]);
}

const lrOption = (usual: number): z.ZodDefault<z.ZodNumber> =>
  nonNegative.default(usual).describe('The learning rate, which a schedule starts from.');
const decayOption = (usual: number): z.ZodDefault<z.ZodNumber> =>
  nonNegative.default(usual).describe('How strongly the weights are pulled towards 0.');

const common = {
  lr: lrOption(1e-3),
  weightDecay: decayOption(0),
  noDecay: patterns.optional().describe('Weights that are exempt from `weightDecay`, such as `"*.bias"`.'),
};

export const optimizers = createRegistry<Optimizer, typeof common>('optimizer', common);

const { weightDecay } = common;
const eps = nonNegative.default(1e-8).describe('Added to the divisor, to keep it above 0.');
const momentum = nonNegative.default(0).describe('The share of the last step that the next one keeps.');
const betas = z
  .tuple([shareBelowOne, shareBelowOne])
  .default([0.9, 0.999])
  .describe('The decays of the moving averages of the gradient and of its square.');

function movingAverage(average: Tensor, value: Tensor, decay: number): Tensor {
  return tf.add(tf.mul(average, decay), tf.mul(value, 1 - decay));
}

/** The gradient with L2 decay added, as SGD, Adam and RMSprop apply it. */
function penalised({ weight, gradient, decays }: WeightUpdate, decay: number): Tensor {
  return decays && decay > 0 ? tf.add(gradient, tf.mul(weight, decay)) : gradient;
}

optimizers.define({
  type: 'sgd',
  version: 1,
  description: "PyTorch's SGD.",
  options: {
    momentum,
    nesterov: z.boolean().default(false).describe("Uses Nesterov's momentum."),
    weightDecay,
  },
  create(options) {
    if (options.nesterov && options.momentum === 0)
      throw new UserError('`nesterov` needs a `momentum`.', ['nesterov']);
    return {
      slots: options.momentum > 0 ? ['momentum'] : [],
      scalars: (lr) => ({ lr }),
      update(update) {
        const gradient = penalised(update, options.weightDecay);
        const descend = (direction: Tensor): Tensor =>
          tf.sub(update.weight, tf.mul(direction, update.scalars.lr));
        if (options.momentum === 0) return { weight: descend(gradient), slots: {} as Tensors };
        const velocity = tf.add(tf.mul(update.slots.momentum, options.momentum), gradient);
        const direction = options.nesterov ? tf.add(gradient, tf.mul(velocity, options.momentum)) : velocity;
        return { weight: descend(direction), slots: { momentum: velocity } };
      },
    };
  },
});

function defineAdam(type: 'adam' | 'adamw' | 'fairseqAdam', usualDecay: number, description: string): void {
  const decoupled = type !== 'adam';
  optimizers.define({
    type,
    version: 1,
    description,
    options: { betas, eps, weightDecay: decayOption(usualDecay) },
    create: ({ betas: [beta1, beta2], ...options }) => ({
      slots: ['exp_avg', 'exp_avg_sq'],
      scalars(lr, step) {
        // Folding the second correction into the scalars saves a pass over the weight.
        const root = Math.sqrt(1 - beta2 ** step);
        return {
          stepSize: (lr * root) / (1 - beta1 ** step),
          eps: type === 'fairseqAdam' ? options.eps : options.eps * root,
          shrink: 1 - lr * options.weightDecay,
        };
      },
      update(update) {
        const { slots, scalars } = update;
        const gradient = decoupled ? update.gradient : penalised(update, options.weightDecay);
        const mean = movingAverage(slots.exp_avg, gradient, beta1);
        const square = movingAverage(slots.exp_avg_sq, tf.square(gradient), beta2);
        const shrinks = decoupled && update.decays && options.weightDecay > 0;
        const weight = shrinks ? tf.mul(update.weight, scalars.shrink) : update.weight;
        const step = tf.mul(tf.div(mean, tf.add(tf.sqrt(square), scalars.eps)), scalars.stepSize);
        const operands = [weight, slots.exp_avg, slots.exp_avg_sq, gradient, scalars.stepSize, scalars.eps];
        const results = fused('Adam', operands, [beta1, beta2], [tf.sub(weight, step), mean, square]);
        return { weight: results[0], slots: { exp_avg: results[1], exp_avg_sq: results[2] } };
      },
    }),
  });
}

defineAdam('adam', 0, "PyTorch's Adam. Weight decay is added to the gradient.");
defineAdam('adamw', 0.01, "PyTorch's AdamW. Weight decay shrinks the weight directly.");
defineAdam('fairseqAdam', 0, "fairseq's Adam: as AdamW, but `eps` is added before the bias correction.");

optimizers.define({
  type: 'rmsprop',
  version: 1,
  description: "PyTorch's RMSprop.",
  options: {
    lr: lrOption(1e-2),
    alpha: shareBelowOne.default(0.99).describe("The decay of the moving average of the gradient's square."),
    eps,
    momentum,
    centered: z
      .boolean()
      .default(false)
      .describe("Divides by the gradient's deviation, not its root mean square."),
    weightDecay,
  },
  create: (options) => ({
    slots: [
      'square_avg',
      ...(options.centered ? ['grad_avg'] : []),
      ...(options.momentum > 0 ? ['momentum'] : []),
    ],
    scalars: (lr) => ({ lr }),
    update(update) {
      const gradient = penalised(update, options.weightDecay);
      const slots: Tensors = {
        square_avg: movingAverage(update.slots.square_avg, tf.square(gradient), options.alpha),
      };
      if (options.centered) slots.grad_avg = movingAverage(update.slots.grad_avg, gradient, options.alpha);
      const variance = options.centered
        ? tf.sub(slots.square_avg, tf.square(slots.grad_avg))
        : slots.square_avg;
      const scaled = tf.div(gradient, tf.add(tf.sqrt(variance), options.eps));
      if (options.momentum > 0)
        slots.momentum = tf.add(tf.mul(update.slots.momentum, options.momentum), scaled);
      return { weight: tf.sub(update.weight, tf.mul(slots.momentum ?? scaled, update.scalars.lr)), slots };
    },
  }),
});
