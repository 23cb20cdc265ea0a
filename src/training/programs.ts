// One turn's work on one batch, as a program that can be compiled: forward, backward and, on the last batch, the optimizer.
import { mapValues } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import type { Effects, Program } from '../compute/program.ts';
import { type Tensor, type Tensors, tf } from '../compute/tf.ts';
import { stopGradient, valueAndGradients } from '../compute/trace/gradients.ts';
import type { Pass } from '../models/blueprint.ts';
import type { Mode } from '../models/network.ts';
import { quantizers } from '../models/quantization/quantizers.ts';
import { fromRows, toRows } from '../models/quantization/storage.ts';
import type { Rank } from './data-parallel/rank-rows.ts';
import type { EpochSpec } from './epoch-spec.ts';
import type { Running } from './objectives/models.ts';
import { MAIN_MODEL } from './objectives/objective.ts';
import { type Networks, objectiveOf, qualified } from './objectives/task.ts';
import { computeTurn, stateOf, type TurnSpec } from './objectives/turn.ts';
import { clipByNorm } from './optimizers/clipping.ts';
import { averaged } from './optimizers/ema.ts';
import { optimizers, updateWeight } from './optimizers/index.ts';
import { type Average, modelOf, optimizerOf } from './stage-models.ts';

/** The variable in which a weight's gradients add up. */
export const gradientOf = (weight: string): string => `gradient:${weight}`;

/** The input that carries one of the optimizer's scalars for a group of weights. */
export const scalarOf = (group: number, name: string): string => `${name}:${group}`;

/** The start of the names under which a program gives an objective's metrics. */
export const METRIC = 'metric ';

/** The part of a spec that programs are made from. It stays the same from epoch to epoch, and so do they. */
export type UpdateRule = Pick<
  EpochSpec,
  'optimizer' | 'models' | 'undecayed' | 'clipNorm' | 'statistics' | 'evalBlocks' | 'quantNoise'
>;

export function updateRuleOf(spec: EpochSpec): UpdateRule {
  const { optimizer, models, undecayed, clipNorm, statistics, evalBlocks, quantNoise } = spec;
  return { optimizer, models, undecayed, clipNorm, statistics, evalBlocks, quantNoise };
}

export interface ProgramSpec extends TurnSpec {
  /** The weights that get a gradient from this batch. */
  trained: readonly string[];
  /** The weights that have a gradient from earlier batches of the turn. */
  accumulated: readonly string[];
  /** On a turn's last batch: its weights, in groups that share an optimizer and its scalars. */
  groups?: readonly (readonly string[])[];
  /** On an update's last batch: the averages that move. */
  averages?: readonly Average[];
  rank?: Rank;
}

/** A model's live statistics, by their own names. */
export function statisticsOf(model: string, rule: UpdateRule): string[] {
  const own = rule.statistics.filter((name) => modelOf(name, rule) === model);
  return own.map((name) => name.slice(qualified(model, '').length));
}

function trainingMode(rule: UpdateRule, model: string, effects: Effects, observe: Pass['observe']): Mode {
  const { role = 'trained', evalBlocks } = rule.models?.[model] ?? { evalBlocks: rule.evalBlocks };
  // The others use the batch's statistics if they are told to train, and keep their own.
  if (role !== 'trained') return { training: true, live: { has: () => true } };
  const noise = model === MAIN_MODEL ? rule.quantNoise : undefined;
  const addNoise: Mode['addNoise'] = (weight, spec) =>
    noise?.weights.includes(spec.name)
      ? fromRows(quantizers.create(noise.method).noise(toRows(weight, spec), noise.rate, effects.mask), spec)
      : weight;
  return { training: true, live: new Set(statisticsOf(model, rule)), evalBlocks, observe, addNoise };
}

function applyGradients(
  rule: UpdateRule,
  groups: readonly (readonly string[])[],
  gradients: Tensors,
  inputs: Tensors,
  effects: Effects,
): void {
  for (const [group, names] of groups.entries()) {
    const optimizer = optimizers.create(optimizerOf(names[0], rule));
    const scalars = mapValues(optimizer.scalars(0, 1), (_, name) => inputs[scalarOf(group, name)]);
    for (const name of names) {
      const decays = !rule.undecayed.includes(name);
      updateWeight(optimizer, effects, name, { gradient: gradients[name], scalars, decays });
    }
  }
}

/** A program's effects, with what they have done so far. */
function recording(outer: Effects) {
  const kept: Tensor[] = [];
  const record = {
    hasMasks: false,
    written: {} as Tensors,
    /** For a value that is needed after the forward pass has been cleared away. */
    keep: (value: Tensor): Tensor => kept[kept.push(tf.keep(stopGradient(value))) - 1],
    dispose: (): void => tf.dispose(kept),
  };
  const effects: Effects = {
    ...outer,
    mask(...given) {
      record.hasMasks = true;
      return outer.mask(...given);
    },
    write(name, value) {
      record.written[name] = record.keep(value);
      outer.write(name, value);
    },
  };
  return { effects, record };
}

/**
 * The program's inputs are a batch, `scale` (one over the turn's size), `kept` (for `dropWorst`), the objective's own
 * inputs, and the optimizer's scalars. It gives the summed `loss` and metrics and, on a turn's last batch, the gradient's `norm`.
 */
export function batchProgram(networks: Networks, rule: UpdateRule, spec: ProgramSpec): Program {
  const { trained, accumulated, groups, averages = [], rank } = spec;
  return (inputs, outer) => {
    const { effects, record } = recording(outer);
    const running: Running = {
      rank,
      effects() {
        const before = { ...record.written };
        return { ...effects, read: (name) => before[name] ?? effects.read(name) };
      },
      trainingMode: (model, own) =>
        trainingMode(rule, model, own, (name, value, momentum) => {
          const moved = tf.add(tf.mul(own.read(name), 1 - momentum), tf.mul(value, momentum));
          effects.write(qualified(model, name), moved);
        }),
    };
    const results: Tensors = {};
    function computeLoss(): Tensor {
      const { loss, metrics, state } = computeTurn(networks, spec, inputs, running);
      for (const [name, value] of Object.entries(metrics)) results[METRIC + name] = record.keep(value);
      for (const [name, value] of Object.entries(state)) outer.write(stateOf(name), value);
      return loss;
    }

    const weights = Object.fromEntries(trained.map((name) => [name, effects.read(name)]));
    const { value: loss, gradients } = valueAndGradients(computeLoss, weights, inputs.scale);
    if (spec.rDrop && !record.hasMasks)
      throw new UserError('R-Drop compares two passes through dropout, and the model has none.', ['rDrop']);
    for (const name of accumulated) {
      const earlier = effects.read(gradientOf(name));
      gradients[name] = gradients[name] ? tf.add(earlier, gradients[name]) : earlier;
    }

    const allReduce = (term: Tensor): Tensor => (rank ? effects.sumOverRanks(term) : term);
    const sums: Tensors = mapValues(results, (value) => tf.clone(value));
    sums.loss = objectiveOf(spec.task, spec).isBySample ? allReduce(loss) : loss;
    if (groups) {
      // Once a turn, however many batches it has.
      const clipped = clipByNorm(mapValues(gradients, allReduce), rule.clipNorm);
      applyGradients(rule, groups, clipped.gradients, inputs, effects);
      sums.norm = clipped.norm;
    } else {
      for (const name of trained) outer.write(gradientOf(name), gradients[name]);
    }
    for (const { input, weights: followed } of averages) {
      for (const [average, name] of Object.entries(followed)) {
        const weight = record.written[name] ?? effects.read(name);
        outer.write(average, averaged(effects.read(average), weight, inputs[input]));
      }
    }
    record.dispose();
    return sums;
  };
}

/** Gives each live statistic's value on this batch alone, and changes nothing. Of several passes, the last counts. */
export function statisticsProgram(
  networks: Networks,
  rule: UpdateRule,
  spec: TurnSpec,
  rank?: Rank,
): Program {
  return (inputs, effects) => {
    const observed: Tensors = {};
    const { loss } = computeTurn(networks, spec, inputs, {
      rank,
      effects: () => effects,
      ignoresFeatures: true,
      trainingMode: (model, own) =>
        trainingMode(rule, model, own, (name, value) => {
          observed[qualified(model, name)] = value;
        }),
    });
    // A program needs a result even if this task meets no live statistic.
    return Object.keys(observed).length > 0 ? observed : { '': loss };
  };
}
