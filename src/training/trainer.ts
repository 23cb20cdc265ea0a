// Holds a training state inside a runtime, and applies one update after another to it.
import { mapValues, remember, sum, unique } from '../common/collections.ts';
import type { RandomKey } from '../common/random.ts';
import type { Ranks } from '../common/ranks.ts';
import type { Program, Runtime } from '../compute/program.ts';
import { type Batch, sampleCount } from '../data/batching/collate.ts';
import { packingOf } from '../data/batching/packing.ts';
import { isByToken } from '../data/columns.ts';
import type { WeightSpec } from '../models/blueprint.ts';
import type { Network } from '../models/network.ts';
import { sharedProgram } from '../models/programs.ts';
import { openNetwork } from '../models/sessions.ts';
import { asVariables } from '../models/weights.ts';
import {
  deferred,
  ints,
  loaded,
  type MaybeDeferred,
  type NdArrays,
  scalar,
  zeros,
} from '../tensors/arrays.ts';
import { columnsFor } from './batches.ts';
import { checkNoMixing } from './data-parallel/checks.ts';
import { type RankRows, rankRowsOf } from './data-parallel/rank-rows.ts';
import type { EpochSpec } from './epoch-spec.ts';
import { losses, sizeUnder } from './losses/index.ts';
import { keptCount } from './losses/regularisers.ts';
import { emaDecay } from './optimizers/ema.ts';
import { optimizers, slotOf } from './optimizers/index.ts';
import {
  averageOf,
  batchProgram,
  gradientOf,
  type ProgramSpec,
  scalarOf,
  statisticsProgram,
  updateRuleOf,
  weightsReached,
} from './programs.ts';

/** What one epoch hands to the next. Scores and schedules are worked out anew, so they are not part of it. */
export interface TrainingState {
  weights: MaybeDeferred;
  /** `WEIGHT.SLOT`, and `WEIGHT.step`, which counts its updates. Only for weights that have been trained. */
  optimizer: MaybeDeferred;
  ema?: MaybeDeferred;
}

export interface MicroBatch {
  task: number;
  batch: Batch;
  /** Names the batch's dropout masks. */
  random: RandomKey;
}

export interface UpdateResult {
  /** Summed over the update's `size` samples or tokens. */
  loss: number;
  size: number;
  norm: number;
}

export interface Trainer {
  /** `completed` counts the updates before this one. */
  update(microBatches: readonly MicroBatch[], lr: number, completed: number): Promise<UpdateResult>;
  /** Sets each live statistic to its mean over the batches. */
  refreshStatistics(microBatches: Iterable<MicroBatch>): Promise<void>;
  /** What cannot change is the starting state's own tensors. With `inPlace`, the rest holds only until the next update. */
  state(inPlace?: boolean): TrainingState;
  close(): void;
}

/** What follows from the tasks of an update's batches. It holds for as long as updates have the same tasks. */
interface UpdatePlan {
  tasks: string;
  /** For each batch: the weights that have a gradient from those before it. */
  accumulated: string[][];
  groups: string[][];
  programs: Map<string, Program>;
}

export function createTrainer(
  runtime: Runtime,
  network: Network,
  spec: EpochSpec,
  start: TrainingState,
  ranks?: Ranks,
): Trainer {
  const rule = updateRuleOf(spec);
  const optimizer = optimizers.create(spec.optimizer);
  const namesOf = (test: (weight: WeightSpec) => boolean): string[] =>
    network.weights.filter(test).map(({ name }) => name);
  const changes = ({ name, role }: WeightSpec): boolean => name in spec.trainable || role === 'statistic';
  const averaged = namesOf(({ role }) => role !== 'fixed');
  const trainable = Object.keys(spec.trainable);
  const steps = new Map(
    trainable.map((name) => [name, loaded(start.optimizer[`${name}.step`] ?? scalar(0)).values[0]]),
  );

  const variables = asVariables(start.weights);
  for (const name of trainable) {
    const blank = deferred(start.weights[name], () => zeros(start.weights[name].shape));
    for (const slot of optimizer.slots)
      variables[slotOf(name, slot)] = start.optimizer[`${name}.${slot}`] ?? blank;
    if (spec.span.accumulate > 1) variables[gradientOf(name)] = blank;
  }
  for (const name of spec.ema ? averaged : [])
    variables[averageOf(name)] = (start.ema ?? start.weights)[name];
  const constants = namesOf((weight) => !changes(weight));
  const gradientCheckpointing = spec.gradientCheckpointing && { scale: 'scale' };
  const options = { precision: spec.precision, gradientCheckpointing, ranks, constants };
  const session = openNetwork(runtime, network, variables, options);
  const rankRowsIn = (batch: Batch): RankRows | undefined => ranks && rankRowsOf(ranks, sampleCount(batch));
  // Each rank draws masks of its own, or the rows of every rank would lose the same units.
  const ownKey = (random: RandomKey): RandomKey => (ranks ? [...random, 'rank', ranks.rank] : random);

  const reached = new Map<number, string[]>();
  const programs = new Map<string, Program>();
  const trainedBy = ({ task, batch }: MicroBatch): string[] =>
    remember(reached, task, () => weightsReached(network, spec, spec.tasks[task], batch, variables));

  /** Weights with the same rate and step count share the optimizer's scalars. */
  function groupsOf(names: readonly string[]): string[][] {
    const groups = new Map<string, string[]>();
    for (const name of names)
      remember(groups, `${spec.trainable[name]} ${steps.get(name)}`, () => []).push(name);
    return [...groups.values()];
  }

  let latest: UpdatePlan | undefined;

  function planFor(microBatches: readonly MicroBatch[]): UpdatePlan {
    const tasks = microBatches.map(({ task }) => task).join();
    if (latest?.tasks === tasks) return latest;
    const trainedByAny = (some: readonly MicroBatch[]): string[] => unique(some.flatMap(trainedBy)).sort();
    const accumulated = microBatches.map((_, index) => trainedByAny(microBatches.slice(0, index)));
    latest = { tasks, accumulated, groups: groupsOf(trainedByAny(microBatches)), programs: new Map() };
    return latest;
  }

  /** The inputs of an update's last batch. It also advances each weight's step count. */
  function scalarsFor(groups: readonly string[][], lr: number): NdArrays {
    const inputs: NdArrays = {};
    for (const [group, names] of groups.entries()) {
      const step = (steps.get(names[0]) ?? 0) + 1;
      for (const name of names) steps.set(name, step);
      const scalars = optimizer.scalars(lr * spec.trainable[names[0]], step);
      for (const name of Object.keys(scalars)) inputs[scalarOf(group, name)] = scalar(scalars[name]);
    }
    return inputs;
  }

  function programFor(microBatch: MicroBatch, rest: Omit<ProgramSpec, 'task' | 'trained'>): Program {
    const rankRows = rankRowsIn(microBatch.batch);
    return remember(programs, JSON.stringify([microBatch.task, rest, rankRows]), () => {
      const { output, loss, views } = spec.tasks[microBatch.task];
      if (rankRows) checkNoMixing(network, output, rule.statistics, microBatch.batch, variables);
      const whole = { ...rest, task: { output, loss, views }, trained: trainedBy(microBatch), rankRows };
      return sharedProgram(network, ['batch', rule, whole], () => batchProgram(network, rule, whole));
    });
  }

  /** `updatesEma` is given for an update's last batch alone. */
  function run(
    plan: UpdatePlan,
    index: number,
    microBatch: MicroBatch,
    inputs: NdArrays,
    updatesEma?: boolean,
  ): Promise<NdArrays> {
    const { batch, random } = microBatch;
    const program = remember(plan.programs, `${index} ${sampleCount(batch)} ${updatesEma}`, () => {
      const last = updatesEma !== undefined && { groups: plan.groups, updatesEma };
      return programFor(microBatch, { accumulated: plan.accumulated[index], ...last });
    });
    // A rank takes its rows inside the program, and places in the whole batch would not fit those.
    const packing = ranks ? {} : packingOf(batch, network.definition);
    return session.run(program, Object.assign({}, batch, packing, inputs), ownKey(random));
  }

  const targets = spec.tasks.map(({ output, loss }) => columnsFor(network.outputs[output], loss).targets);
  const taskLosses = spec.tasks.map(({ loss }) => losses.create(loss));

  return {
    async update(microBatches, lr, completed) {
      const kept = microBatches.map(({ task, batch }) =>
        keptCount(spec, sizeUnder(taskLosses[task], batch, targets[task]), completed),
      );
      const sizes = microBatches.map(({ task, batch }, index) =>
        spec.tasks[task].normalize === 'samples' && isByToken(targets[task])
          ? sampleCount(batch)
          : kept[index],
      );
      const scale = scalar(1 / (sum(sizes) || 1));
      const plan = planFor(microBatches);
      const last = microBatches.length - 1;
      let loss = 0;
      for (let index = 0; index < last; index++) {
        const results = await run(plan, index, microBatches[index], { scale, kept: scalar(kept[index]) });
        loss += results.loss.values[0];
      }
      const decay = spec.ema && emaDecay(spec.ema, completed + 1);
      const inputs = {
        scale,
        kept: scalar(kept[last]),
        emaDecay: scalar(decay ?? 0),
        ...scalarsFor(plan.groups, lr),
      };
      const results = await run(plan, last, microBatches[last], inputs, decay !== undefined);
      return { loss: loss + results.loss.values[0], size: sum(sizes), norm: results.norm.values[0] };
    },

    async refreshStatistics(microBatches) {
      const totals = new Map<string, { values: Float64Array; count: number }>();
      for (const { task, batch, random } of microBatches) {
        const rankRows = rankRowsIn(batch);
        const program = remember(programs, JSON.stringify(['statistics', task, rankRows]), () =>
          statisticsProgram(network, rule, spec.tasks[task], rankRows),
        );
        const observed = await session.run(program, batch, ownKey(random));
        for (const name of spec.statistics.filter((name) => name in observed)) {
          const { values } = observed[name];
          const total = remember(totals, name, () => ({ values: new Float64Array(values.length), count: 0 }));
          for (const [index, value] of values.entries()) total.values[index] += value;
          total.count++;
        }
      }
      const means = mapValues(Object.fromEntries(totals), ({ values, count }, name) => ({
        shape: start.weights[name].shape,
        dtype: start.weights[name].dtype,
        values: Float32Array.from(values, (total) => total / count),
      }));
      session.set(means);
    },

    state(inPlace) {
      const read = (names: readonly string[], variableOf: (name: string) => string): NdArrays => {
        const values = session.get(names.map(variableOf), inPlace);
        return Object.fromEntries(names.map((name) => [name, values[variableOf(name)]]));
      };
      const slots = { ...start.optimizer };
      for (const [name, step] of [...steps].filter((entry) => entry[1] > 0)) {
        slots[`${name}.step`] = ints([], [step]);
        for (const [slot, value] of Object.entries(read(optimizer.slots, (each) => slotOf(name, each))))
          slots[`${name}.${slot}`] = value;
      }
      const weights = { ...start.weights, ...session.get(namesOf(changes), inPlace) };
      const ema = spec.ema && { ...start.weights, ...read(averaged, averageOf) };
      return { weights, optimizer: slots, ema };
    },

    close: () => session.close(),
  };
}
