// Holds a training state inside a runtime, and applies one update after another to it.
import { filterEntries, mapValues, range, remember, sum } from '../common/collections.ts';
import type { RandomKey } from '../common/random.ts';
import type { Ranks } from '../common/ranks.ts';
import type { Program, Runtime } from '../compute/program.ts';
import { type Batch, sampleCount, tokenCount } from '../data/batching/collate.ts';
import { packingOf } from '../data/batching/packing.ts';
import { isByToken } from '../data/columns.ts';
import { checkTextsFit } from '../models/sessions.ts';
import { type NdArrays, scalar } from '../tensors/arrays.ts';
import type { EpochSpec } from './epoch-spec.ts';
import { losses, sizeUnder } from './losses/index.ts';
import { keptCount } from './losses/regularisers.ts';
import { drawInputs } from './objectives/draws.ts';
import { turnsOf } from './objectives/objective.ts';
import { batchOf, columnsOf, modelsOf, type Networks, objectiveOf } from './objectives/task.ts';
import { turnInputs } from './objectives/turn.ts';
import { optimizers } from './optimizers/index.ts';
import { METRIC, scalarOf } from './programs.ts';
import { averagesOf, modelOf } from './stage-models.ts';
import { stateVariables, type TrainingState } from './state.ts';
import { turnPlanner } from './turn-plans.ts';

export interface MicroBatch {
  task: number;
  batch: Batch;
  /** Names the batch's dropout masks, and the objective's draws. */
  random: RandomKey;
}

export interface Total {
  sum: number;
  size: number;
}

export interface UpdateResult {
  /** Summed over the update's `size` samples or tokens, and over its turns. */
  loss: number;
  size: number;
  norm: number;
  /** What the objective reported. */
  metrics?: Record<string, Total>;
}

export interface Trainer {
  /** `completed` counts the updates before this one. */
  update(microBatches: readonly MicroBatch[], lr: number, completed: number): Promise<UpdateResult>;
  /** Sets each live statistic to its mean over the batches. */
  refreshStatistics(microBatches: Iterable<MicroBatch>, completed: number): Promise<void>;
  /** What cannot change is the starting state's own tensors. With `inPlace`, the rest holds only until the next update. */
  state(inPlace?: boolean): TrainingState;
  close(): void;
}

/** A batch within an update. */
interface Counted extends MicroBatch {
  /** The samples or tokens that go into the loss, and what it is divided by. */
  kept: number;
  size: number;
  lossSize?: number;
  /** The updates before this one. */
  completed: number;
}

/** Adds what a program gave for a batch of this size. The turns' gradients count as parts of one. */
function addTo(result: UpdateResult, outputs: NdArrays, size: number): void {
  const { loss, norm } = outputs;
  result.loss += loss.values[0];
  if (norm) result.norm = Math.fround(Math.hypot(result.norm, norm.values[0]));
  for (const output of Object.keys(outputs)) {
    if (!output.startsWith(METRIC)) continue;
    const [name, { values }] = [output.slice(METRIC.length), outputs[output]];
    result.metrics ??= {};
    const before = result.metrics[name] ?? { sum: 0, size: 0 };
    result.metrics[name] = { sum: before.sum + values[0], size: before.size + size };
  }
}

export function createTrainer(
  runtime: Runtime,
  networks: Networks,
  spec: EpochSpec,
  start: TrainingState,
  ranks?: Ranks,
): Trainer {
  const state = stateVariables(networks, spec, start);
  const { variables, constants, steps } = state;
  const gradientCheckpointing = spec.gradientCheckpointing && { scale: 'scale' };
  const session = runtime.open(variables, {
    precision: spec.precision,
    gradientCheckpointing,
    ranks,
    constants,
  });
  const planner = turnPlanner(networks, spec, state, ranks && { rank: ranks.rank, size: ranks.size });
  const averages = averagesOf(networks, spec);
  const optimizerOf = mapValues(networks, (_, model) =>
    optimizers.create(spec.models?.[model]?.optimizer ?? spec.optimizer),
  );
  const tasks = spec.tasks.map((task) => ({
    ...columnsOf(networks, task),
    loss: task.loss && losses.create(task.loss),
    turns: turnsOf(objectiveOf(task)),
    readers: Object.keys(filterEntries(modelsOf(networks, task), ({ readsData }) => readsData)),
  }));
  const mostTurns = Math.max(...tasks.map(({ turns }) => turns.length));

  function counted(microBatch: MicroBatch, completed: number): Counted {
    const { task, batch, random } = microBatch;
    const { columns, others, readers, loss } = tasks[task];
    for (const model of readers) checkTextsFit(networks[model], batchOf(model, batch, others));
    const kept = keptCount(spec, sizeUnder(loss, batch, columns.targets), completed);
    const { normalize, objective } = spec.tasks[task];
    let size = kept;
    if (objective) size = tokenCount(batch, columns.targets);
    else if (normalize === 'samples' && isByToken(columns.targets)) size = sampleCount(batch);
    return { task, batch, random, kept, size, completed };
  }

  /** An objective's terms count by their samples. So each batch gets that share of the update's class weights. */
  function shareClassWeights(batches: readonly Counted[]): void {
    for (const each of batches) {
      if (!spec.tasks[each.task].objective || !tasks[each.task].loss?.size) continue;
      const own = batches.filter(({ task }) => task === each.task);
      each.lossSize =
        (each.size * sum(own.map(({ kept }) => kept))) / (sum(own.map(({ size }) => size)) || 1);
    }
  }

  /** The inputs of a turn's last batch. It also advances each weight's step count. */
  function scalarsFor(groups: readonly string[][], lr: number): NdArrays {
    const inputs: NdArrays = {};
    for (const [group, names] of groups.entries()) {
      const step = (steps.get(names[0]) ?? 0) + 1;
      for (const name of names) steps.set(name, step);
      const scalars = optimizerOf[modelOf(names[0], spec)].scalars(lr * spec.trainable[names[0]], step);
      for (const name of Object.keys(scalars)) inputs[scalarOf(group, name)] = scalar(scalars[name]);
    }
    return inputs;
  }

  function run(program: Program, microBatch: Counted, turn: number, ...more: NdArrays[]): Promise<NdArrays> {
    const { task, batch, random, kept, size, lossSize, completed } = microBatch;
    // Spreading these into a literal would take a tenth of a small model's update.
    const inputs: NdArrays = Object.assign(
      {},
      batch,
      // A rank takes its rows inside the program, and places in the whole batch would not fit those.
      !ranks && packingOf(batch, tasks[task].columns),
      turnInputs(spec.tasks[task], { size, lossSize, update: completed, epoch: spec.epoch ?? 1 }),
      drawInputs(planner.drawsFor(microBatch, turn), random),
      { kept: scalar(kept) },
      ...more,
    );
    // Each rank draws masks of its own, or the rows of every rank would lose the same units.
    const masks = [...random, ...(turn > 0 ? ['turn', turn] : []), ...(ranks ? ['rank', ranks.rank] : [])];
    return session.run(program, inputs, masks);
  }

  /** `decays` are those of the averages that move after it. */
  async function takeTurn(
    batches: readonly Counted[],
    turn: number,
    lr: number,
    decays: NdArrays,
    result: UpdateResult,
  ): Promise<void> {
    const plan = planner.planFor(batches, turn);
    const scale = scalar(1 / (sum(batches.map(({ size }) => size)) || 1));
    const moving = averages
      .filter(({ input }) => input in decays)
      .map(({ input, weights }) => ({ input, weights }));
    for (const [index, microBatch] of batches.entries()) {
      const last = index === batches.length - 1 ? [decays, scalarsFor(plan.groups, lr)] : [];
      const program = plan.programFor(index, microBatch, moving);
      addTo(result, await run(program, microBatch, turn, { scale }, ...last), microBatch.size);
    }
  }

  function decaysAfter(completed: number): NdArrays {
    const decays = averages.flatMap(({ input, decayAfter }) => {
      const decay = decayAfter(completed);
      return decay === undefined ? [] : [[input, scalar(decay)]];
    });
    return Object.fromEntries(decays);
  }

  return {
    async update(microBatches, lr, completed) {
      const all = microBatches.map((each) => counted(each, completed));
      shareClassWeights(all);
      const isDue = (turn: number, { task }: MicroBatch): boolean =>
        turn < tasks[task].turns.length && (completed + 1) % (tasks[task].turns[turn].every ?? 1) === 0;
      const byTurn = range(mostTurns).map((turn) => all.filter((each) => isDue(turn, each)));
      const last = byTurn.findLastIndex(({ length }) => length > 0);
      const result: UpdateResult = { loss: 0, size: sum(all.map(({ size }) => size)), norm: 0 };
      for (const [turn, batches] of byTurn.entries())
        if (batches.length > 0)
          await takeTurn(batches, turn, lr, turn === last ? decaysAfter(completed) : {}, result);
      return result;
    },

    async refreshStatistics(microBatches, completed) {
      const totals = new Map<string, { values: Float64Array; count: number }>();
      for (const microBatch of microBatches) {
        for (const turn of range(tasks[microBatch.task].turns.length)) {
          const program = planner.statisticsProgramFor(microBatch.task, turn);
          const observed = await run(program, counted(microBatch, completed), turn);
          for (const name of spec.statistics.filter((name) => name in observed)) {
            const { values } = observed[name];
            const total = remember(totals, name, () => ({
              values: new Float64Array(values.length),
              count: 0,
            }));
            for (const [index, value] of values.entries()) total.values[index] += value;
            total.count++;
          }
        }
      }
      const means = mapValues(Object.fromEntries(totals), ({ values, count }, name) => ({
        shape: variables[name].shape,
        dtype: variables[name].dtype,
        values: Float32Array.from(values, (total) => total / count),
      }));
      session.set(means);
    },

    state: (inPlace) => state.read(session, inPlace),
    close: () => session.close(),
  };
}
