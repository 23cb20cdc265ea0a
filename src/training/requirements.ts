// What a model must meet to be trained in a given way.
import { UserError } from '../common/errors.ts';
import { counted, listed } from '../common/format.ts';
import type { Network } from '../models/network.ts';
import { parameterCount } from '../models/weights.ts';
import { bytesFor, checkMemory } from '../tensors/memory.ts';
import type { EpochSpec } from './epoch-spec.ts';
import { optimizers } from './optimizers/index.ts';

type Training = Pick<EpochSpec, 'optimizer' | 'trainable'>;

const ADVICE = 'Use a smaller model, freeze some of it, or choose an optimizer with less state, such as sgd.';

/** In bytes. `changing` is the trainable weights and the live statistics. */
export function sizesOf(
  { weights }: Network,
  spec: EpochSpec,
): Record<'weights' | 'changing' | 'gradients' | 'slots', number> {
  const gradients = bytesFor(weights.filter(({ name }) => name in spec.trainable));
  const statistics = bytesFor(weights.filter(({ name }) => spec.statistics.includes(name)));
  const slots = gradients * optimizers.create(spec.optimizer).slots.length;
  return { weights: bytesFor(weights), changing: gradients + statistics, gradients, slots };
}

/** What holds on any machine, and so is checked while a run is planned. */
export function checkTrainable(network: Network, training: Training): void {
  const trained = network.weights.filter(({ name }) => name in training.trainable);
  const regularized = trained.filter((spec) => spec.regularized).map(({ name }) => name);
  if (regularized.length === 0) return;
  throw new UserError(
    `The saved tf.layers model has a regularizer or a constraint on ${listed(regularized)}, which pipe does not apply. ` +
      "Freeze those weights, or give its buildModel node `dropRegularizers: true` and use the optimizer's `weightDecay`.",
    ['model'],
  );
}

/** A lower bound: it leaves out the activations, and whatever a GPU holds. */
export function checkTrainingMemory(network: Network, spec: EpochSpec, onGpu = false): void {
  const { weights, gradients, slots } = sizesOf(network, spec);
  const state = gradients + slots + (spec.ema ? weights : 0);
  // Frozen weights exist once. What changes is there as it was read, in the runtime, and as it is saved.
  const needed = weights + slots + state + (onGpu ? 0 : state);
  const what = `Training a model of ${counted(parameterCount(network.weights), 'parameter')}`;
  checkMemory(needed, what, ADVICE);
}
