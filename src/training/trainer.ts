// Holds a training state inside a runtime, and applies one update after another to it.
import { filterEntries, mapValues, remember, sum, unique } from '../common/collections.ts';
import type { RandomKey } from '../common/random.ts';
import type { Ranks } from '../common/ranks.ts';
import type { Program, Runtime } from '../compute/program.ts';
import { type Batch, sampleCount, tokenCount } from '../data/batching/collate.ts';
import { asVariables, type Network } from '../models/network.ts';
import { sharedProgram } from '../models/programs.ts';
import { ints, type NdArrays, scalar, zeros } from '../tensors/arrays.ts';
import { checkSharable } from './data-parallel/checks.ts';
import { type Share, shareOf } from './data-parallel/rank-rows.ts';
import type { Recipe } from './epoch-spec.ts';
import { keptCount } from './losses/regularisers.ts';
import { emaDecay } from './optimizers/ema.ts';
import { optimizers } from './optimizers/index.ts';
import {
  averageOf,
  batchProgram,
  gradientOf,
  methodOf,
  scalarOf,
  slotOf,
  statisticsProgram,
  type Variant,
  weightsReached,
} from './programs.ts';

/** It holds no best score, schedule or total, and nothing for a weight that was never trained. */
export interface TrainingState {
  weights: NdArrays;
  /** `WEIGHT.SLOT`, and `WEIGHT.step`, which counts that weight's updates. */
  optimizer: NdArrays;
  ema?: NdArrays;
}

export interface Portion {
  lesson: number;
  batch: Batch;
  /** Names the batch's dropout masks. */
  random: RandomKey;
}

export interface Outcome {
  /** Summed over the update's `size` samples or tokens. */
  loss: number;
  size: number;
  norm: number;
}

export interface Trainer {
  /** `completed` counts the updates before this one. */
  update(portions: readonly Portion[], lr: number, completed: number): Promise<Outcome>;
  /** Sets each live statistic to its mean over the batches. */
  refreshStatistics(portions: Iterable<Portion>): Promise<void>;
  state(): TrainingState;
  close(): void;
}

export function createTrainer(
  runtime: Runtime,
  network: Network,
  recipe: Recipe,
  start: TrainingState,
  ranks?: Ranks,
): Trainer {
  const method = methodOf(recipe);
  const optimizer = optimizers.create(recipe.optimizer);
  const changing = network.weights.filter(({ role }) => role !== 'fixed').map(({ name }) => name);
  const trainable = Object.keys(recipe.trainable);
  const steps = new Map(trainable.map((name) => [name, start.optimizer[`${name}.step`]?.values[0] ?? 0]));

  const variables = asVariables(start.weights);
  for (const name of trainable) {
    const blank = (): NdArrays[string] => zeros(start.weights[name].shape);
    for (const slot of optimizer.slots)
      variables[slotOf(name, slot)] = start.optimizer[`${name}.${slot}`] ?? blank();
    if (recipe.span.accumulate > 1) variables[gradientOf(name)] = blank();
  }
  for (const name of recipe.ema ? changing : [])
    variables[averageOf(name)] = (start.ema ?? start.weights)[name];
  const session = runtime.open(variables, { precision: recipe.precision, ranks });
  const shareIn = (batch: Batch): Share | undefined => ranks && shareOf(ranks, sampleCount(batch));
  // Each rank draws masks of its own, or the rows of every share would lose the same units.
  const ownKey = (random: RandomKey): RandomKey => (ranks ? [...random, 'rank', ranks.rank] : random);

  const reached = new Map<number, string[]>();
  const programs = new Map<string, Program>();
  const learningOf = ({ lesson, batch }: Portion): string[] =>
    remember(reached, lesson, () =>
      weightsReached(network, recipe, recipe.lessons[lesson], batch, variables),
    );

  function groupsOf(names: readonly string[]): string[][] {
    const groups = new Map<string, string[]>();
    for (const name of names)
      remember(groups, `${recipe.trainable[name]} ${steps.get(name)}`, () => []).push(name);
    return [...groups.values()];
  }

  /** The inputs of an update's last batch. It counts the step for each weight. */
  function scalarsFor(groups: readonly string[][], lr: number): NdArrays {
    const entries = groups.flatMap((names, group) => {
      const step = (steps.get(names[0]) ?? 0) + 1;
      for (const name of names) steps.set(name, step);
      const scalars = optimizer.scalars(lr * recipe.trainable[names[0]], step);
      return Object.entries(scalars).map(([name, value]) => [scalarOf(group, name), scalar(value)]);
    });
    return Object.fromEntries(entries);
  }

  async function run(
    portion: Portion,
    rest: Omit<Variant, 'lesson' | 'learning'>,
    inputs: NdArrays,
  ): Promise<NdArrays> {
    const share = shareIn(portion.batch);
    const program = remember(programs, JSON.stringify([portion.lesson, rest, share]), () => {
      const { output, loss, views } = recipe.lessons[portion.lesson];
      if (share) checkSharable(network, output, method.statistics, portion.batch, variables);
      const variant = { lesson: { output, loss, views }, learning: learningOf(portion), share, ...rest };
      return sharedProgram(network, ['batch', method, variant], () => batchProgram(network, method, variant));
    });
    return session.run(program, { ...portion.batch, ...inputs }, ownKey(portion.random));
  }

  const read = (names: readonly string[], variableOf: (name: string) => string): NdArrays => {
    const values = session.get(names.map(variableOf));
    return Object.fromEntries(names.map((name) => [name, values[variableOf(name)]]));
  };

  return {
    async update(portions, lr, completed) {
      const keptOf = ({ batch }: Portion): number => keptCount(recipe, tokenCount(batch), completed);
      const sizes = portions.map((portion) =>
        recipe.lessons[portion.lesson].normalize === 'samples' && portion.batch.previous
          ? sampleCount(portion.batch)
          : keptOf(portion),
      );
      const scale = scalar(1 / sum(sizes));
      const touchedBy = (some: readonly Portion[]): string[] => unique(some.flatMap(learningOf)).sort();
      let loss = 0;
      for (const [index, portion] of portions.slice(0, -1).entries()) {
        const carried = touchedBy(portions.slice(0, index));
        const results = await run(portion, { carried }, { scale, kept: scalar(keptOf(portion)) });
        loss += results.loss.values[0];
      }
      const groups = groupsOf(touchedBy(portions));
      const decay = recipe.ema && emaDecay(recipe.ema, completed + 1);
      const last = { carried: touchedBy(portions.slice(0, -1)), groups, averaging: decay !== undefined };
      const final = portions[portions.length - 1];
      const results = await run(final, last, {
        scale,
        kept: scalar(keptOf(final)),
        emaDecay: scalar(decay ?? 0),
        ...scalarsFor(groups, lr),
      });
      return { loss: loss + results.loss.values[0], size: sum(sizes), norm: results.norm.values[0] };
    },

    async refreshStatistics(portions) {
      const totals = new Map<string, { values: Float64Array; count: number }>();
      for (const { lesson, batch, random } of portions) {
        const share = shareIn(batch);
        const program = remember(programs, JSON.stringify(['statistics', lesson, share]), () =>
          statisticsProgram(network, method, recipe.lessons[lesson], share),
        );
        const observed = filterEntries(await session.run(program, batch, ownKey(random)), (_, name) =>
          recipe.statistics.includes(name),
        );
        for (const [name, { values }] of Object.entries(observed)) {
          const total = remember(totals, name, () => ({ values: new Float64Array(values.length), count: 0 }));
          for (const [index, value] of values.entries()) total.values[index] += value;
          total.count++;
        }
      }
      session.set(
        mapValues(Object.fromEntries(totals), ({ values, count }, name) => ({
          ...start.weights[name],
          values: Float32Array.from(values, (total) => total / count),
        })),
      );
    },

    state() {
      const slots: NdArrays = { ...start.optimizer };
      for (const [name, step] of [...steps].filter((entry) => entry[1] > 0)) {
        slots[`${name}.step`] = ints([], [step]);
        for (const [slot, value] of Object.entries(read(optimizer.slots, (each) => slotOf(name, each))))
          slots[`${name}.${slot}`] = value;
      }
      const weights = { ...start.weights, ...session.get(changing) };
      return {
        weights,
        optimizer: slots,
        ema: recipe.ema && { ...start.weights, ...read(changing, averageOf) },
      };
    },

    close: () => session.close(),
  };
}
