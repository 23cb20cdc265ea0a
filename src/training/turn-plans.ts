// Which weights a turn trains on each of its batches, and the programs that do it.

import { groupBy, mapValues, range, remember, unique } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { listed } from '../common/format.ts';
import type { Program } from '../compute/program.ts';
import { type Batch, sampleCount } from '../data/batching/collate.ts';
import { networkName, sharedProgram } from '../models/programs.ts';
import { checkNoMixing } from './data-parallel/checks.ts';
import type { Rank } from './data-parallel/rank-rows.ts';
import type { EpochSpec } from './epoch-spec.ts';
import type { Draw } from './objectives/draws.ts';
import { MAIN_MODEL, turnsOf } from './objectives/objective.ts';
import { surveyor } from './objectives/survey.ts';
import { entriesOf, type Networks, objectiveOf } from './objectives/task.ts';
import type { TurnSpec } from './objectives/turn.ts';
import { batchProgram, type ProgramSpec, statisticsOf, statisticsProgram, updateRuleOf } from './programs.ts';
import { type Average, isTrainedModel, modelOf, weightsOf } from './stage-models.ts';
import type { StateVariables } from './state.ts';

interface TaskBatch {
  task: number;
  batch: Batch;
}

/** What follows from the tasks of a turn's batches. */
export interface TurnPlan {
  /** The weights that it trains. A model's weights with the same rate and step count share the optimizer's scalars. */
  groups: string[][];
  /** For its batch number `index`. `averages` move after the last. */
  programFor(index: number, batch: TaskBatch, averages: readonly Average[]): Program;
}

export interface TurnPlanner {
  planFor(batches: readonly TaskBatch[], turn: number): TurnPlan;
  drawsFor(batch: TaskBatch, turn: number): Draw[];
  statisticsProgramFor(task: number, turn: number): Program;
}

export function turnPlanner(
  networks: Networks,
  spec: EpochSpec,
  { variables, stateNames, steps }: StateVariables,
  rank?: Rank,
): TurnPlanner {
  const rule = updateRuleOf(spec);
  const turns = spec.tasks.map((task) => turnsOf(objectiveOf(task, spec)));
  const trainedModels = Object.keys(networks).filter((name) => isTrainedModel(name, spec.models));
  const networkNames = mapValues(networks, networkName);

  function turnSpec(index: number, turn: number): TurnSpec {
    const { output, otherOutputs, objective, loss, views } = spec.tasks[index];
    const task = { output, otherOutputs, objective, loss, views };
    return { task, turn, state: stateNames, rDrop: spec.rDrop, dropWorst: spec.dropWorst };
  }

  const surveyors = turns.map((own, task) =>
    own.map((_, turn) => surveyor(networks, turnSpec(task, turn), variables)),
  );

  /** Sorted, since the order of a sum changes its rounding, and the order of a map is not in the key. */
  function trainedBy({ task, batch }: TaskBatch, turn: number): string[] {
    const { objective } = spec.tasks[task];
    const { reached } = surveyors[task][turn](batch);
    const { trains = trainedModels } = turns[task][turn];
    if (
      objective &&
      !weightsOf(networks).some(({ name, model }) => reached.has(name) && trains.includes(model))
    )
      throw new UserError(
        `The loss of ${objective.type} depends on no weight of ${listed(trains)}, so nothing would learn.`,
      );
    const isTrained = (name: string): boolean => reached.has(name) && trains.includes(modelOf(name, spec));
    return Object.keys(spec.trainable).filter(isTrained).sort();
  }

  function groupsOf(names: readonly string[]): string[][] {
    const keyOf = (name: string): string =>
      `${modelOf(name, spec)} ${spec.trainable[name]} ${steps.get(name)}`;
    return [...groupBy(names, keyOf).values()];
  }

  function checkCalls({ task, batch }: TaskBatch, turn: number): void {
    for (const { model, output, inputs } of surveyors[task][turn](batch).calls) {
      // A plain loss is surveyed once, on a batch that may have had a single sample.
      const given = spec.tasks[task].objective ? inputs : batch;
      checkNoMixing(networks[model], output, statisticsOf(model, rule), given, entriesOf(model, variables));
    }
  }

  const programs = new Map<string, Program>();

  function programOf(
    { task, batch }: TaskBatch,
    turn: number,
    own: Omit<ProgramSpec, keyof TurnSpec>,
  ): Program {
    return remember(programs, JSON.stringify([task, turn, own, rank && sampleCount(batch)]), () => {
      if (rank) checkCalls({ task, batch }, turn);
      const whole = { ...turnSpec(task, turn), ...own };
      const purpose = ['batch', networkNames, rule, whole];
      return sharedProgram(networks[MAIN_MODEL], purpose, () => batchProgram(networks, rule, whole));
    });
  }

  function newPlan(batches: readonly TaskBatch[], turn: number): TurnPlan {
    const trained = batches.map((batch) => trainedBy(batch, turn));
    const byFirst = range(batches.length + 1).map((count) => unique(trained.slice(0, count).flat()).sort());
    const groups = groupsOf(byFirst[batches.length]);
    const known = new Map<string, Program>();
    return {
      groups,
      programFor: (index, batch, averages) =>
        remember(known, `${index} ${sampleCount(batch.batch)} ${averages.length}`, () => {
          const last = index === batches.length - 1 && { groups, averages };
          return programOf(batch, turn, {
            trained: trained[index],
            accumulated: byFirst[index],
            rank,
            ...last,
          });
        }),
    };
  }

  // Its groups hold only until another turn or task has advanced some of the step counts.
  let latest: { name: string; plan: TurnPlan } | undefined;
  return {
    planFor(batches, turn) {
      const name = `${turn} ${batches.map(({ task, batch }) => `${task} ${surveyors[task][turn](batch).name}`)}`;
      if (latest?.name !== name) latest = { name, plan: newPlan(batches, turn) };
      return latest.plan;
    },
    drawsFor: ({ task, batch }, turn) => surveyors[task][turn](batch).draws,
    statisticsProgramFor: (task, turn) =>
      remember(programs, `statistics ${task} ${turn}`, () =>
        statisticsProgram(networks, rule, turnSpec(task, turn), rank),
      ),
  };
}
