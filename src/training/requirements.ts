// What a model must meet to be trained in a given way.
import { UserError } from '../common/errors.ts';
import { counted, listed } from '../common/format.ts';
import { defaultRuntime, providerOf, RUNTIME_NAMES } from '../compute/runtimes/index.ts';
import type { SplitFacts } from '../data/columns.ts';
import { activationBytes, longestIn } from '../models/activations.ts';
import type { Network } from '../models/network.ts';
import { parameterCount } from '../models/weights.ts';
import { bytesFor, checkMemory } from '../tensors/memory.ts';
import type { EpochSpec } from './epoch-spec.ts';
import { optimizers } from './optimizers/index.ts';

type Training = Pick<EpochSpec, 'optimizer' | 'trainable'>;

const ADVICE = 'Use a smaller model, freeze some of it, or choose an optimizer with less state, such as sgd.';

/** Gradient checkpointing was measured to keep a fifth of a ViT's activations, and a third of a ResNet's. */
const CHECKPOINTED_SHARE = 1 / 3;

/** In bytes. `changing` is the trainable weights and the live statistics. */
export function sizesOf(
  { weights }: Network,
  spec: EpochSpec,
): Record<'weights' | 'changing' | 'gradients' | 'slots' | 'averages', number> {
  const gradients = bytesFor(weights.filter(({ name }) => name in spec.trainable));
  const statistics = bytesFor(weights.filter(({ name }) => spec.statistics.includes(name)));
  const slots = gradients * optimizers.create(spec.optimizer).slots.length;
  // Frozen weights are averaged too.
  const averages = spec.ema ? bytesFor(weights.filter(({ role }) => role !== 'fixed')) : 0;
  return { weights: bytesFor(weights), changing: gradients + statistics, gradients, slots, averages };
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

interface Hardware {
  /** The runtime's. */
  name: string;
  onGpu?: boolean;
}

/** A lower bound: it leaves out the activations, and whatever a GPU holds. */
function stateBytes(network: Network, spec: EpochSpec, { name, onGpu }: Hardware): number {
  const { weights, changing, gradients, slots, averages } = sizesOf(network, spec);
  if (onGpu) return weights + slots + averages;
  const accumulated = spec.span.accumulate > 1 ? gradients : 0;
  const variables = changing + slots + averages + accumulated;
  // A loaded runtime's name may go on to say which build it is.
  const provider = RUNTIME_NAMES.find((each) => name.startsWith(each)) ?? defaultRuntime();
  const copies = variables > (providerOf(provider).mostBytesInPlace ?? Infinity) ? 2 : 1;
  return weights - changing + copies * variables + gradients;
}

export function checkTrainingMemory(network: Network, spec: EpochSpec, runtime: Hardware): void {
  const what = `Training a model of ${counted(parameterCount(network.weights), 'parameter')}`;
  checkMemory(stateBytes(network, spec, runtime), what, ADVICE);
}

/** A rough estimate of an epoch's peak on the default runtime, in each replica. `splits` are those of its tasks. */
export function trainingMemory(network: Network, spec: EpochSpec, splits: readonly SplitFacts[]): number {
  const activations = spec.tasks.map(({ batching, views, frames }, index) => {
    const length = longestIn(splits[index], network);
    const { batchSize = Infinity, maxTokens = Infinity } = batching;
    const samples = Math.min(batchSize, Math.ceil(maxTokens / length), splits[index].count);
    const copies = views * Number(frames?.count ?? 1) * (spec.rDrop ? 2 : 1);
    return samples * copies * activationBytes(network, length, spec.trainable);
  });
  const share = (spec.gradientCheckpointing ? CHECKPOINTED_SHARE : 1) / (spec.replicas ?? 1);
  return stateBytes(network, spec, { name: defaultRuntime() }) + share * Math.max(...activations);
}
