// What a model must meet to be trained in a given way.
import { groupBy, sum } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { counted, listed } from '../common/format.ts';
import { defaultRuntime, providerOf, RUNTIME_NAMES } from '../compute/runtimes/index.ts';
import type { SplitFacts } from '../data/columns.ts';
import { activationBytes, longestIn } from '../models/activations.ts';
import type { Network } from '../models/network.ts';
import { parameterCount } from '../models/weights.ts';
import { bytesFor, checkMemory } from '../tensors/memory.ts';
import type { EpochSpec } from './epoch-spec.ts';
import { MAIN_MODEL } from './objectives/objective.ts';
import { entriesOf, modelsOf, type Networks } from './objectives/task.ts';
import { optimizers } from './optimizers/index.ts';
import { optimizerOf, weightsOf } from './stage-models.ts';

type Training = Pick<EpochSpec, 'trainable'>;

const ADVICE = 'Use a smaller model, freeze some of it, or choose an optimizer with less state, such as sgd.';

/** Gradient checkpointing was measured to keep a fifth of a ViT's activations, and a third of a ResNet's. */
const CHECKPOINTED_SHARE = 1 / 3;

/** In bytes, of all models. `passedOn` leaves out the frozen models. `changing` is the trainable weights, the live statistics and the objective's averages. */
export function sizesOf(
  networks: Networks,
  spec: EpochSpec,
): Record<'weights' | 'passedOn' | 'changing' | 'gradients' | 'slots' | 'averages', number> {
  const weights = weightsOf(networks);
  const trained = weights.filter(({ name }) => name in spec.trainable);
  const following = weights.filter(
    ({ name, model }) => spec.statistics.includes(name) || spec.models?.[model]?.of,
  );
  const byOptimizer = groupBy(trained, ({ name }) => optimizerOf(name, spec));
  const slots = sum(
    [...byOptimizer].map(([choice, some]) => bytesFor(some) * optimizers.create(choice).slots.length),
  );
  // Frozen weights are averaged too.
  const averages = spec.ema
    ? bytesFor(networks[MAIN_MODEL].weights.filter(({ role }) => role !== 'fixed'))
    : 0;
  const gradients = bytesFor(trained);
  const passedOn = bytesFor(weights.filter(({ model }) => spec.models?.[model]?.role !== 'frozen'));
  return {
    weights: bytesFor(weights),
    passedOn,
    changing: gradients + bytesFor(following),
    gradients,
    slots,
    averages,
  };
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
function stateBytes(networks: Networks, spec: EpochSpec, { name, onGpu }: Hardware): number {
  const { weights, changing, gradients, slots, averages } = sizesOf(networks, spec);
  if (onGpu) return weights + slots + averages;
  const accumulated = spec.span.accumulate > 1 ? gradients : 0;
  const variables = changing + slots + averages + accumulated;
  // A loaded runtime's name may go on to say which build it is.
  const provider = RUNTIME_NAMES.find((each) => name.startsWith(each)) ?? defaultRuntime();
  const copies = variables > (providerOf(provider).mostBytesInPlace ?? Infinity) ? 2 : 1;
  return weights - changing + copies * variables + gradients;
}

export function checkTrainingMemory(networks: Networks, spec: EpochSpec, runtime: Hardware): void {
  const what = `Training a model of ${counted(parameterCount(weightsOf(networks)), 'parameter')}`;
  checkMemory(stateBytes(networks, spec, runtime), what, ADVICE);
}

/** A rough estimate of an epoch's peak on the default runtime, in each replica. `splits` are those of its tasks. */
export function trainingMemory(networks: Networks, spec: EpochSpec, splits: readonly SplitFacts[]): number {
  const activations = spec.tasks.map((task, index) => {
    const { batching, views, frames } = task;
    const length = longestIn(splits[index], networks[MAIN_MODEL]);
    const { batchSize = Infinity, maxTokens = Infinity } = batching;
    const samples = Math.min(batchSize, Math.ceil(maxTokens / length), splits[index].count);
    const copies = views * Number(frames?.count ?? 1) * (spec.rDrop ? 2 : 1);
    const ofEach = Object.entries(modelsOf(networks, task)).map(([name, { network }]) =>
      activationBytes(network, longestIn(splits[index], network), entriesOf(name, spec.trainable)),
    );
    return samples * copies * sum(ofEach);
  });
  const share = (spec.gradientCheckpointing ? CHECKPOINTED_SHARE : 1) / (spec.replicas ?? 1);
  return stateBytes(networks, spec, { name: defaultRuntime() }) + share * Math.max(...activations);
}
