// The models as an objective calls them, within a program.
import { filterEntries } from '../../common/collections.ts';
import { listed, suggestion } from '../../common/format.ts';
import type { Effects } from '../../compute/program.ts';
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';
import { withGradient } from '../../compute/trace/gradients.ts';
import { allowingDraws, explaining, untraceable } from '../../compute/trace/refusals.ts';
import { MAIN_OUTPUT } from '../../models/definition.ts';
import { featureInput, layerNames, type Mode, outputNamed } from '../../models/network.ts';
import { type Rank, replicaFor } from '../data-parallel/rank-rows.ts';
import type { CallOptions, ObjectiveModel } from './objective.ts';
import { entriesOf, factsOf, qualified, type TaskModel } from './task.ts';

/** One pass through a model, as it was asked for. */
export interface Call {
  model: string;
  output: string;
  inputs: Tensors;
  /** The layers that were listed, and its output under MAIN_OUTPUT. */
  results: Tensors;
}

/** How the models run in one program. */
export interface Running {
  /** `read` gives a statistic as the calls so far have left it. */
  effects(): Effects;
  /** How a model runs when it trains. Without this, every model runs as in an evaluation. */
  trainingMode?(model: string, effects: Effects): Mode;
  rank?: Rank;
  /** Each rank keeps its own rows of an output. Otherwise every rank gets them all, and computes the same from them. */
  keepsOwnRows?: boolean;
  /** A plain loss may read layers that it has not listed. They hold only a rank's own rows, so no objective gets them. */
  showsAllLayers?: boolean;
  /** Frozen layers are computed, although the inputs may have their features. */
  ignoresFeatures?: boolean;
  onCall?(call: Call): void;
}

function givenInputs(name: string, { output }: TaskModel, given: Tensor | Tensors): Tensors {
  const ports = Object.keys(output.columns.inputs);
  if (!(given instanceof tf.Tensor)) return given;
  if (ports.length > 1)
    throw untraceable(`The ${name} has several inputs. Give them by name: {${listed(ports, ports.length)}}.`);
  return { [ports[0] ?? 'previous']: given };
}

/** What a model of texts reads besides its ports, and what a batch that is passed on whole may hold. */
const BESIDE_PORTS = ['second', 'previous', 'targets'];

function checkInputs(name: string, model: TaskModel, inputs: Tensors, batch: Tensors): void {
  const shapes = factsOf(model).inputs;
  for (const [port, shape] of Object.entries(shapes)) {
    const found = inputs[port]?.shape;
    if (!found || found.length === shape.length + 1) continue;
    throw untraceable(
      `The ${name} takes ${port} of shape [batch, ${shape.join(', ')}], and is given [${found.join(', ')}].`,
    );
  }
  const ports = Object.keys(shapes);
  const isStray = (port: string): boolean =>
    !(port in shapes || port in batch || BESIDE_PORTS.includes(port));
  if (ports.length > 0 && (!ports.some((port) => port in inputs) || Object.keys(inputs).some(isStray)))
    throw untraceable(
      `The ${name} takes ${listed(ports)}, and is given ${listed(Object.keys(inputs)) || 'nothing'}.`,
    );
}

/** `batch` is this model's: the task's own, or its copy. Features are among `all` the program's inputs. */
export function callable(
  name: string,
  model: TaskModel,
  batch: Tensors,
  all: Tensors,
  running: Running,
): ObjectiveModel {
  const { network, role } = model;
  const { rank, keepsOwnRows } = running;
  const ownEffects = (): Effects => {
    const effects = running.effects();
    return { ...effects, read: (weight) => effects.read(qualified(name, weight)) };
  };
  const features = filterEntries(entriesOf(name, all), (_, input) => input.startsWith(featureInput('')));

  function withLayers(names: readonly string[], given?: Tensor | Tensors, options: CallOptions = {}) {
    if (!given && !model.readsData)
      throw untraceable(`The ${name} does not read the data, so it needs inputs.`);
    const missing = names.find((layer) => !network.layers.has(layer));
    if (missing)
      throw untraceable(
        `The ${name} has no layer "${missing}". ${suggestion(missing, layerNames(network.layers))}`,
      );
    const inputs = given ? givenInputs(name, model, given) : batch;
    if (given) checkInputs(name, model, inputs, batch);
    const { head, training = role === 'trained' } = options;
    const outputName = head === undefined ? model.outputName : outputNamed(network, head);

    const effects = ownEffects();
    const replica = replicaFor(rank, Object.values(inputs)[0].shape[0], effects);
    // A frozen model's features are those of an evaluation.
    const hasFeatures = !given && !running.ignoresFeatures && (role === 'trained' || !training);
    const pass = network.pass(effects, {
      ...(training && running.trainingMode?.(name, effects)),
      // The faster forms of an evaluation have no gradients, and leave out what only a layer would show.
      isExact: running.trainingMode && (role === 'trained' || !!given || names.length > 0),
      share: replica.share,
      stored: hasFeatures ? features : undefined,
    });
    const own = allowingDraws(() => network.outputs[outputName].forward(replica.ownRows(inputs), pass));
    const gather = (x: Tensor): Tensor => (keepsOwnRows ? x : replica.allGather(x));
    const output = gather(own);
    const skipped = names.find((layer) => !pass.activations[layer]);
    if (skipped) throw untraceable(`This call of the ${name} does not pass through its layer "${skipped}".`);
    const layers = Object.fromEntries(names.map((layer) => [layer, gather(pass.activations[layer])]));
    running.onCall?.({
      model: name,
      output: outputName,
      inputs,
      results: { ...layers, [MAIN_OUTPUT]: output },
    });
    if (running.showsAllLayers) return { output, layers: { ...pass.activations, ...layers } };
    const unlisted = (layer: string): string => `To read the layer "${layer}", list it in \`withLayers\`.`;
    return { output, layers: explaining(layers, unlisted) };
  }

  function weight(wanted: string): Tensor {
    const names = network.weights.map((spec) => spec.name);
    if (!names.includes(wanted))
      throw untraceable(`The ${name} has no weight "${wanted}". ${suggestion(wanted, names)}`);
    const value = ownEffects().read(wanted);
    if (!rank) return value;
    // Every rank computes this gradient in full, and the ranks' gradients are added up.
    return withGradient(
      value,
      (x) => ({ value: tf.clone(x), saved: [] }),
      (dy) => tf.mul(dy, rank.rank === 0 ? 1 : 0),
    );
  }

  const call = (given?: Tensor | Tensors, options?: CallOptions): Tensor =>
    withLayers([], given, options).output;
  return Object.assign(call, factsOf(model), { withLayers, weight });
}
