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
import type { NdArrays } from '../tensors/arrays.ts';
import { type Share, type Sharer, sharerFor } from './data-parallel/rank-rows.ts';
import type { EpochSpec, TrainingTask } from './epoch-spec.ts';
import { lossContext, losses } from './losses/index.ts';
import { regularisedSum } from './losses/regularisers.ts';
import { clipByNorm } from './optimizers/clipping.ts';
import { averaged } from './optimizers/ema.ts';
import { optimizers } from './optimizers/index.ts';

// A weight's variable has the weight's name. These are the others.
export const slotOf = (weight: string, slot: string): string => `optimizer:${weight}.${slot}`;
export const averageOf = (weight: string): string => `ema:${weight}`;
export const gradientOf = (weight: string): string => `gradient:${weight}`;

/** The input that carries one of the optimizer's scalars for a group of weights. */
export const scalarOf = (group: number, name: string): string => `${name}:${group}`;

/** The part of a spec that programs are made from. It stays the same from epoch to epoch, and so do they. */
export type UpdateRule = Pick<
  EpochSpec,
  'optimizer' | 'undecayed' | 'clipNorm' | 'statistics' | 'quantNoise' | 'rDrop' | 'dropWorst'
>;

export function updateRuleOf({
  optimizer,
  undecayed,
  clipNorm,
  statistics,
  quantNoise,
  rDrop,
  dropWorst,
}: EpochSpec): UpdateRule {
  return { optimizer, undecayed, clipNorm, statistics, quantNoise, rDrop, dropWorst };
}

type Scoring = Pick<TrainingTask, 'output' | 'loss' | 'views'>;

export interface ProgramSpec {
  task: Scoring;
  /** The weights that this batch gives a gradient. */
  learning: readonly string[];
  /** Those that earlier batches of the update have given one. */
  carried: readonly string[];
  /** On an update's last batch: its weights, in groups that share the optimizer's scalars. */
  groups?: readonly (readonly string[])[];
  averaging?: boolean;
  /** With replicas: this rank's rows. */
  share?: Share;
}

function trainingMode(
  method: UpdateRule,
  effects: Effects,
  observe: Mode['observe'],
  { share }: Sharer,
): Mode {
  const noise = method.quantNoise;
  const addNoise: Mode['addNoise'] = (weight, spec) =>
    noise?.weights.includes(spec.name)
      ? fromRows(quantizers.create(noise.method).noise(toRows(weight, spec), noise.rate, effects.mask), spec)
      : weight;
  return { training: true, live: new Set(method.statistics), observe, addNoise, share };
}

function applyGradients(
  method: UpdateRule,
  groups: readonly (readonly string[])[],
  gradients: Tensors,
  inputs: Tensors,
  effects: Effects,
): void {
  const optimizer = optimizers.create(method.optimizer);
  for (const [group, names] of groups.entries()) {
    const scalars = mapValues(optimizer.scalars(0, 1), (_, name) => inputs[scalarOf(group, name)]);
    for (const name of names) {
      const slots = Object.fromEntries(
        optimizer.slots.map((slot) => [slot, effects.read(slotOf(name, slot))]),
      );
      const decays = !method.undecayed.includes(name);
      const updated = optimizer.update({
        weight: effects.read(name),
        gradient: gradients[name],
        slots,
        scalars,
        decays,
      });
      effects.write(name, updated.weight);
      for (const slot of optimizer.slots) effects.write(slotOf(name, slot), updated.slots[slot]);
    }
  }
}

/** If not, the loss compares or ranks samples, and each replica needs the outputs of all. */
function isBySample({ rDrop, dropWorst }: UpdateRule, { loss }: Scoring): boolean {
  return !!losses.create(loss).isBySample && !rDrop && !dropWorst;
}

function summedLoss(
  method: UpdateRule,
  task: Scoring,
  head: Output,
  batch: Tensors,
  pass: Pass,
  sharer: Sharer,
): Tensor {
  const { sum, rows, layers = [] } = losses.create(task.loss);
  const own = sharer.own(batch);
  const ownOutput = head.forward(own, pass);
  if (isBySample(method, task))
    return sharer.counted(sum(ownOutput, own.targets, lossContext(head, own, pass, task.views)));

  const { targets, kept } = batch;
  const output = sharer.gathered(ownOutput);
  const read = Object.fromEntries(layers.map((name) => [name, sharer.gathered(pass.activations[name])]));
  const context = lossContext(
    head,
    batch,
    { ...pass, activations: { ...pass.activations, ...read } },
    task.views,
  );
  if (!rows || !(method.rDrop || method.dropWorst)) return sum(output, targets, context);
  return regularisedSum(method, {
    rows: rows(output, targets, context),
    output,
    targets,
    column: context.column,
    kept,
  });
}

/** Takes a batch, `scale` (one over the update's size), `kept` (for `dropWorst`) and the scalars. Gives the summed `loss`, and the gradient's `norm`. */
export function batchProgram(
  network: Network,
  method: UpdateRule,
  { task, learning, carried, groups, averaging, share }: ProgramSpec,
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
    const sharer = sharerFor(share, effects);
    const computeLoss = (): Tensor =>
      summedLoss(
        method,
        task,
        output,
        inputs,
        network.pass(effects, trainingMode(method, effects, observe, sharer)),
        sharer,
      );

    const weights = Object.fromEntries(learning.map((name) => [name, effects.read(name)]));
    const { value: loss, gradients } = valueAndGradients(computeLoss, weights, inputs.scale);
    if (method.rDrop && !hasMasks)
      throw new UserError('R-Drop compares two passes through dropout, and the model has none.', ['rDrop']);
    for (const name of carried) {
      const earlier = effects.read(gradientOf(name));
      gradients[name] = gradients[name] ? tf.add(earlier, gradients[name]) : earlier;
    }

    const results: Tensors = { loss: isBySample(method, task) ? sharer.summed(loss) : loss };
    if (groups) {
      // Once an update, however many batches it has.
      const clipped = clipByNorm(mapValues(gradients, sharer.summed), method.clipNorm);
      applyGradients(method, groups, clipped.gradients, inputs, effects);
      results.norm = clipped.norm;
    } else {
      for (const name of learning) outer.write(gradientOf(name), gradients[name]);
    }
    for (const { name } of averaging ? network.weights.filter(({ role }) => role !== 'fixed') : []) {
      outer.write(
        averageOf(name),
        averaged(effects.read(averageOf(name)), written[name] ?? effects.read(name), inputs.emaDecay),
      );
    }
    tf.dispose(written);
    return results;
  };
}

/** Gives each live statistic's value on this batch alone, and changes nothing. */
export function statisticsProgram(
  network: Network,
  method: UpdateRule,
  task: Scoring,
  share?: Share,
): Program {
  return (inputs, effects) => {
    const observed: Tensors = {};
    const sharer = sharerFor(share, effects);
    const observe = (name: string, value: Tensor): unknown => Object.assign(observed, { [name]: value });
    const mode = trainingMode(method, effects, observe, sharer);
    const result = network.outputs[task.output].forward(sharer.own(inputs), network.pass(effects, mode));
    // A program needs a result even if this task meets no live statistic.
    return Object.keys(observed).length > 0 ? observed : { '': tf.sum(result) };
  };
}

/** The trainable weights that a task's loss depends on. As in PyTorch, the others take no step and no decay. */
export function weightsReached(
  network: Network,
  spec: EpochSpec,
  task: TrainingTask,
  batch: NdArrays,
  variables: NdArrays,
): string[] {
  const { layers = [] } = losses.create(task.loss);
  const forward = sharedProgram(network, ['forward', task.output, layers], () => (inputs, effects) => {
    const pass = network.pass(effects);
    const result = network.outputs[task.output].forward(inputs, pass);
    return { result, ...Object.fromEntries(layers.map((name) => [`layer ${name}`, pass.activations[name]])) };
  });
  const read = new Set(
    inOrder(trace(forward, batch, (name) => variables[name]).graph).map(({ attributes }) => attributes.name),
  );
  // Sorted, since the order of a sum changes its rounding, and the order of a map is not in the key.
  return Object.keys(spec.trainable)
    .filter((name) => read.has(name))
    .sort();
}
