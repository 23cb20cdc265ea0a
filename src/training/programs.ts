// The work on one batch, as a program that can be compiled: forward, backward and, on an update's last batch, the optimizer.
import { mapValues } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { inOrder } from '../compute/ir/graph.ts';
import type { Effects, Program } from '../compute/program.ts';
import { type Tensor, type Tensors, tf } from '../compute/tf.ts';
import { valueAndGradients } from '../compute/trace/gradients.ts';
import { trace } from '../compute/trace/tracer.ts';
import type { Pass } from '../models/blueprint.ts';
import type { Mode, Network, Output } from '../models/network.ts';
import { sharedProgram } from '../models/programs.ts';
import { quantizers } from '../models/quantization/quantizers.ts';
import { fromRows, toRows } from '../models/quantization/storage.ts';
import type { NdArrays, Spec } from '../tensors/arrays.ts';
import { type RankRows, type Replica, replicaFor } from './data-parallel/rank-rows.ts';
import type { EpochSpec, TrainingTask } from './epoch-spec.ts';
import { lossContext, losses } from './losses/index.ts';
import { regularisedSum } from './losses/regularisers.ts';
import { clipByNorm } from './optimizers/clipping.ts';
import { averaged } from './optimizers/ema.ts';
import { optimizers, updateWeight } from './optimizers/index.ts';

// A weight's variable has the weight's name. These, and `slotOf`, name the others.
export const averageOf = (weight: string): string => `ema:${weight}`;
export const gradientOf = (weight: string): string => `gradient:${weight}`;

/** The input that carries one of the optimizer's scalars for a group of weights. */
export const scalarOf = (group: number, name: string): string => `${name}:${group}`;

/** The part of a spec that programs are made from. It stays the same from epoch to epoch, and so do they. */
export type UpdateRule = Pick<
  EpochSpec,
  'optimizer' | 'undecayed' | 'clipNorm' | 'statistics' | 'evalBlocks' | 'quantNoise' | 'rDrop' | 'dropWorst'
>;

export function updateRuleOf(spec: EpochSpec): UpdateRule {
  const { optimizer, undecayed, clipNorm, statistics, evalBlocks, quantNoise, rDrop, dropWorst } = spec;
  return { optimizer, undecayed, clipNorm, statistics, evalBlocks, quantNoise, rDrop, dropWorst };
}

type TaskLoss = Pick<TrainingTask, 'output' | 'loss' | 'views'>;

export interface ProgramSpec {
  task: TaskLoss;
  /** The weights that get a gradient from this batch. */
  trained: readonly string[];
  /** The weights that have a gradient from earlier batches of the update. */
  accumulated: readonly string[];
  /** On an update's last batch: its weights, in groups that share the optimizer's scalars. */
  groups?: readonly (readonly string[])[];
  updatesEma?: boolean;
  /** With replicas: this rank's rows. */
  rankRows?: RankRows;
}

function trainingMode(rule: UpdateRule, effects: Effects, observe: Mode['observe'], replica: Replica): Mode {
  const noise = rule.quantNoise;
  const addNoise: Mode['addNoise'] = (weight, spec) =>
    noise?.weights.includes(spec.name)
      ? fromRows(quantizers.create(noise.method).noise(toRows(weight, spec), noise.rate, effects.mask), spec)
      : weight;
  const { statistics, evalBlocks } = rule;
  return { training: true, live: new Set(statistics), evalBlocks, observe, addNoise, share: replica.share };
}

function applyGradients(
  rule: UpdateRule,
  groups: readonly (readonly string[])[],
  gradients: Tensors,
  inputs: Tensors,
  effects: Effects,
): void {
  const optimizer = optimizers.create(rule.optimizer);
  for (const [group, names] of groups.entries()) {
    const scalars = mapValues(optimizer.scalars(0, 1), (_, name) => inputs[scalarOf(group, name)]);
    for (const name of names) {
      const decays = !rule.undecayed.includes(name);
      updateWeight(optimizer, effects, name, { gradient: gradients[name], scalars, decays });
    }
  }
}

/** Whether each sample's loss depends on it alone. If not, each replica needs the outputs of all the others. */
export function isBySample({ rDrop, dropWorst }: UpdateRule, { loss }: TaskLoss): boolean {
  return !!losses.create(loss).isBySample && !rDrop && !dropWorst;
}

function summedLoss(
  rule: UpdateRule,
  task: TaskLoss,
  head: Output,
  batch: Tensors,
  pass: Pass,
  replica: Replica,
): Tensor {
  const { sum, rows, layers = [] } = losses.create(task.loss);
  const own = replica.ownRows(batch);
  const ownOutput = head.forward(own, pass);
  if (isBySample(rule, task))
    return replica.unlessIdle(sum(ownOutput, own.targets, lossContext(head, own, pass, task.views)));

  const output = replica.allGather(ownOutput);
  const context = lossContext(head, batch, pass, task.views);
  const gathered = layers.map((name) => [name, replica.allGather(context.layers[name])]);
  context.layers = { ...context.layers, ...Object.fromEntries(gathered) };
  if (!rows || !(rule.rDrop || rule.dropWorst)) return sum(output, batch.targets, context);
  return regularisedSum(rule, rows(output, batch.targets, context), output, context);
}

/**
 * The program's inputs are a batch, `scale` (one over the update's size), `kept` (for `dropWorst`) and the
 * optimizer's scalars. It gives the summed `loss` and, on an update's last batch, the gradient's `norm`.
 */
export function batchProgram(
  network: Network,
  rule: UpdateRule,
  { task, trained, accumulated, groups, updatesEma, rankRows }: ProgramSpec,
): Program {
  const output = network.outputs[task.output];
  return (inputs, outer) => {
    const written: Tensors = {};
    let hasMasks = false;
    const effects: Effects = {
      ...outer,
      mask(...given) {
        hasMasks = true;
        return outer.mask(...given);
      },
      write(name, value) {
        // Kept, since the average needs it after the forward pass has been cleared away.
        written[name] = tf.keep(tf.clone(value));
        outer.write(name, value);
      },
    };
    const observe = (name: string, value: Tensor, momentum: number): void =>
      effects.write(name, tf.add(tf.mul(effects.read(name), 1 - momentum), tf.mul(value, momentum)));
    const replica = replicaFor(rankRows, effects);
    const mode = trainingMode(rule, effects, observe, replica);
    const computeLoss = (): Tensor =>
      summedLoss(rule, task, output, inputs, network.pass(effects, { ...mode, stored: inputs }), replica);

    const weights = Object.fromEntries(trained.map((name) => [name, effects.read(name)]));
    const { value: loss, gradients } = valueAndGradients(computeLoss, weights, inputs.scale);
    if (rule.rDrop && !hasMasks)
      throw new UserError('R-Drop compares two passes through dropout, and the model has none.', ['rDrop']);
    for (const name of accumulated) {
      const earlier = effects.read(gradientOf(name));
      gradients[name] = gradients[name] ? tf.add(earlier, gradients[name]) : earlier;
    }

    const results: Tensors = { loss: isBySample(rule, task) ? replica.allReduce(loss) : loss };
    if (groups) {
      // Once an update, however many batches it has.
      const clipped = clipByNorm(mapValues(gradients, replica.allReduce), rule.clipNorm);
      applyGradients(rule, groups, clipped.gradients, inputs, effects);
      results.norm = clipped.norm;
    } else {
      for (const name of trained) outer.write(gradientOf(name), gradients[name]);
    }
    for (const { name } of updatesEma ? network.weights.filter(({ role }) => role !== 'fixed') : []) {
      const [average, weight] = [effects.read(averageOf(name)), written[name] ?? effects.read(name)];
      outer.write(averageOf(name), averaged(average, weight, inputs.emaDecay));
    }
    tf.dispose(written);
    return results;
  };
}

/** Gives each live statistic's value on this batch alone, and changes nothing. */
export function statisticsProgram(
  network: Network,
  rule: UpdateRule,
  task: TaskLoss,
  rankRows?: RankRows,
): Program {
  return (inputs, effects) => {
    const observed: Tensors = {};
    const replica = replicaFor(rankRows, effects);
    const observe = (name: string, value: Tensor): unknown => Object.assign(observed, { [name]: value });
    const mode = trainingMode(rule, effects, observe, replica);
    const result = network.outputs[task.output].forward(replica.ownRows(inputs), network.pass(effects, mode));
    // A program needs a result even if this task meets no live statistic.
    return Object.keys(observed).length > 0 ? observed : { '': tf.sum(result) };
  };
}

function forwardProgram(network: Network, task: TaskLoss): Program {
  const { layers = [] } = losses.create(task.loss);
  return sharedProgram(network, ['forward', task.output, layers], () => (inputs, effects) => {
    const pass = network.pass(effects, { stored: inputs });
    const result = network.outputs[task.output].forward(inputs, pass);
    return { result, ...Object.fromEntries(layers.map((name) => [`layer ${name}`, pass.activations[name]])) };
  });
}

/** The trainable weights that a task's loss depends on. As in PyTorch, the others take no step and no decay. */
export function weightsReached(
  network: Network,
  spec: EpochSpec,
  task: TrainingTask,
  batch: NdArrays,
  variables: Record<string, Spec>,
): string[] {
  const { graph } = trace(forwardProgram(network, task), batch, (name) => variables[name]);
  const read = new Set(
    inOrder(graph).flatMap(({ op, attributes }) => (op === 'Variable' ? attributes.name : [])),
  );
  // Sorted, since the order of a sum changes its rounding, and the order of a map is not in the key.
  return Object.keys(spec.trainable)
    .filter((name) => read.has(name))
    .sort();
}
