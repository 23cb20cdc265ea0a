// One turn of an objective on one batch, within a program: what it is given, and the checks of what it gives back.
import { filterEntries, mapValues } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed, suggestion } from '../../common/format.ts';
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';
import { explaining, refusingDraws, untraceable } from '../../compute/trace/refusals.ts';
import { isByToken } from '../../data/columns.ts';
import { paddingMaskOf } from '../../models/layers/modules.ts';
import { type NdArrays, sameShape, scalar } from '../../tensors/arrays.ts';
import { replicaFor } from '../data-parallel/rank-rows.ts';
import { type LossContext, losses } from '../losses/index.ts';
import { type Regularisers, regularisedSum } from '../losses/regularisers.ts';
import { type Draw, drawInput, drawsFrom } from './draws.ts';
import { callable, type Running } from './models.ts';
import { type Objective, type TurnContext, type TurnResult, turnsOf } from './objective.ts';
import { batchOf, columnsOf, modelsOf, type Networks, objectiveOf, type TaskObjective } from './task.ts';

/** The variable that holds an entry of an objective's state. */
export const stateOf = (name: string): string => `state:${name}`;

export interface TurnSpec extends Regularisers {
  task: TaskObjective;
  /** Its place among the objective's turns. */
  turn: number;
  /** The names in the objective's state. */
  state: readonly string[];
}

export interface BatchNumbers {
  /** The samples or tokens that the batch's mean is taken over. */
  size: number;
  /** What the task's summed loss is divided by. Class weights make it differ from `size`. */
  lossSize?: number;
  update: number;
  epoch: number;
}

/** The inputs of a turn's program, besides the batch and the draws. Only an objective of its own reads them. */
export function turnInputs(
  { objective }: TaskObjective,
  { size, lossSize = size, update, epoch }: BatchNumbers,
): NdArrays {
  if (!objective) return {};
  return {
    'batch size': scalar(size),
    'loss size': scalar(lossSize),
    'position update': scalar(update),
    'position epoch': scalar(epoch),
  };
}

/** A batch in which nothing is scored has a size of 0. */
const SMALLEST_SIZE = 1e-30;

/** Each is summed over the batch. */
export interface TurnSums {
  loss: Tensor;
  metrics: Tensors;
  state: Tensors;
}

/** pipe's own inputs. The objective is not shown the places in a packed batch, which hold only for the batch as it is. */
const NOT_OF_THE_BATCH = /[ :/]|^(scale|kept|packed|unpacked)$/;

function described(value: unknown): string {
  return value instanceof tf.Tensor ? `a tensor of [${value.shape.join(', ')}]` : 'no tensor';
}

function checkedMeans(type: string, { reports = {} }: Objective, result: TurnResult): Tensors {
  const fault = (problem: string): UserError => new UserError(`The objective ${type} ${problem}`);
  if (result instanceof Promise)
    throw fault('is async, and so could only be waiting for values. Remove `async`.');
  const parts = result?.loss instanceof tf.Tensor ? {} : result?.loss;
  if (!parts || (!(result.loss instanceof tf.Tensor) && Object.keys(parts).length === 0))
    throw fault('gave no loss. Return { loss }.');
  const twice = Object.keys(result.metrics ?? {}).find((name) => name in parts);
  if (twice) throw fault(`gave "${twice}" both as a loss and as a metric.`);
  const means = { ...parts, ...result.metrics };
  const undeclared = Object.keys(means).filter((name) => !Object.hasOwn(reports, name));
  if (undeclared.length > 0)
    throw fault(`gave ${listed(undeclared)}, which its \`reports\` lacks. List them there.`);
  const all = result.loss instanceof tf.Tensor ? { ...means, loss: result.loss } : means;
  for (const [name, value] of Object.entries(all)) {
    if (value instanceof tf.Tensor && value.rank === 0) continue;
    throw fault(`gave ${described(value)} as its ${name}, which must be a scalar. Take its mean.`);
  }
  return means;
}

function lackedInState(name: string, names: readonly string[]): string {
  const hint = names.length > 0 ? suggestion(name, names) : 'Give it a `state`, with the first values.';
  return `has no "${name}" in its state. ${hint}`;
}

function checkState(type: string, before: Tensors, { state = {} }: TurnResult): void {
  const fault = (problem: string): UserError => new UserError(`The objective ${type} ${problem}`);
  for (const [name, value] of Object.entries(state)) {
    if (!Object.hasOwn(before, name)) throw fault(lackedInState(name, Object.keys(before)));
    const { shape } = before[name];
    if (!(value instanceof tf.Tensor && sameShape(value.shape, shape)))
      throw fault(
        `gave ${described(value)} as its ${name}, which must keep the shape [${shape.join(', ')}].`,
      );
  }
}

const NO_LAYERS = explaining<Tensor>(
  {},
  (name) =>
    `The loss reads the layer "${name}". Get it from \`withLayers\`, and call \`loss(output, layers)\`.`,
);

function summedLoss(spec: TurnSpec, output: Tensor, context: LossContext): Tensor {
  if (!spec.task.loss) throw untraceable('An objective that calls `loss` needs `usesLoss: true`.');
  const { sum, rows } = losses.create(spec.task.loss);
  const { targets } = context.batch;
  if (!rows || !(spec.rDrop || spec.dropWorst)) return sum(output, targets, context);
  return regularisedSum(spec, rows(output, targets, context), output, context);
}

/** `drawFor` stands in for the draws while they are not known yet. */
export function computeTurn(
  networks: Networks,
  spec: TurnSpec,
  inputs: Tensors,
  running: Running,
  drawFor = ({ name }: Draw): Tensor => inputs[drawInput(name)],
): TurnSums {
  const { task } = spec;
  const objective = objectiveOf(task, spec);
  const { isBySample, isSummed } = objective;
  const models = modelsOf(networks, task);
  const { columns, others } = columnsOf(networks, task);
  const [{ output: reader }] = Object.values(models).filter(({ readsData }) => readsData);
  const batch = filterEntries(inputs, (_, name) => !NOT_OF_THE_BATCH.test(name));
  const replica = replicaFor(running.rank, Object.values(batch)[0].shape[0], running.effects());
  const size = inputs['batch size'];

  const state = Object.fromEntries(spec.state.map((name) => [name, running.effects().read(stateOf(name))]));
  const calling = { ...running, keepsOwnRows: isBySample, showsAllLayers: !task.objective };
  const callables = mapValues(models, (model, name) =>
    callable(name, model, batchOf(name, inputs, others), inputs, calling),
  );
  const context: TurnContext = {
    batch: explaining(
      batch,
      (name) => name === 'targets' && 'The batch has `targets` only under `usesTargets: true`.',
    ),
    models: explaining(
      callables,
      (name) => `The objective has no model "${name}". Declare it under its \`models\`.`,
    ),
    random: drawsFrom(drawFor),
    position: { update: inputs['position update'], epoch: inputs['position epoch'] },
    state: explaining(state, (name) => `The objective ${lackedInState(name, spec.state)}`),
    loss(output, layers = NO_LAYERS) {
      const scored = isBySample ? replica.ownRows(inputs) : inputs;
      const given = {
        column: columns.targets,
        views: task.views,
        batch: scored,
        layers,
        ...reader.eachFrame,
      };
      const total = summedLoss(spec, output, given);
      if (isSummed) return isBySample ? replica.unlessIdle(total) : total;
      return tf.div(total, tf.maximum(inputs['loss size'], SMALLEST_SIZE));
    },
    mean(terms) {
      if (!isByToken(columns.targets)) return tf.mean(terms);
      const scored = paddingMaskOf(batch.targets, columns.targets);
      return tf.div(tf.sum(tf.mul(tf.reshape(terms, scored.shape), scored)), tf.maximum(tf.sum(scored), 1));
    },
  };

  const { compute } = turnsOf(objective)[spec.turn];
  if (!task.objective) return { loss: compute(context).loss as Tensor, metrics: {}, state: {} };
  const result = refusingDraws(() => compute(context));
  const means = checkedMeans(task.objective.type, objective, result);
  checkState(task.objective.type, state, result);
  const summed = (mean: Tensor): Tensor => tf.mul(tf.cast(mean, 'float32'), size);
  const loss = result.loss instanceof tf.Tensor ? result.loss : tf.addN(Object.values(result.loss));
  return { loss: summed(loss), metrics: mapValues(means, summed), state: result.state ?? {} };
}
