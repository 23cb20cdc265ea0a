// What a model must meet to be trained in a given way.
import { UserError } from '../common/errors.ts';
import { counted, listed } from '../common/format.ts';
import { type Network, parameterCount } from '../models/network.ts';
import { bytesFor, checkFileSize, checkMemory } from '../tensors/memory.ts';
import type { EpochSpec } from './epoch-spec.ts';
import { optimizers } from './optimizers/index.ts';

type UpdateRule = Pick<EpochSpec, 'optimizer' | 'trainable'>;

const ADVICE = 'Use a smaller model, freeze some of it, or choose an optimizer with less state, such as sgd.';

function sizesOf(
  { weights }: Network,
  { optimizer, trainable }: UpdateRule,
): { gradients: number; slots: number } {
  const gradients = bytesFor(weights.filter(({ name }) => name in trainable));
  return { gradients, slots: gradients * optimizers.create(optimizer).slots.length };
}

/** What holds on any machine, and so is checked while a run is planned. */
export function checkTrainable(network: Network, method: UpdateRule): void {
  const trained = network.weights.filter(({ name }) => name in method.trainable);
  const parameters = counted(parameterCount(trained), 'parameter');
  checkFileSize(sizesOf(network, method).slots, `The optimizer's state for ${parameters} takes`, ADVICE);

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
  const weights = bytesFor(network.weights);
  const { gradients, slots } = sizesOf(network, spec);
  const state = weights + slots + (spec.ema ? weights : 0);
  // The weights as they were read, and at the end the state as files, and what was trained as arrays.
  const forSaving = weights + state + gradients + slots;
  checkMemory(
    forSaving + (onGpu ? 0 : state),
    `Training a model of ${counted(parameterCount(network.weights), 'parameter')}`,
    ADVICE,
  );
}
