// The weights of all of a stage's models, as one list. Those of its own model keep their names, and the others' are `MODEL/WEIGHT`.
import { mapValues } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import type { Choice } from '../common/registry.ts';
import type { WeightSpec } from '../models/blueprint.ts';
import type { Network } from '../models/network.ts';
import type { EpochSpec } from './epoch-spec.ts';
import { MAIN_MODEL, type ModelUse, usesOf } from './objectives/objective.ts';
import { type Networks, objectiveOf, qualified } from './objectives/task.ts';
import { emaDecay } from './optimizers/ema.ts';

export interface StageWeight extends WeightSpec {
  model: string;
}

/** `given` has the networks of the models that the pipeline names. */
export function withAverages(given: Networks, models: EpochSpec['models'] = {}): Networks {
  return { ...given, ...mapValues(models, ({ of }, name): Network => given[of ?? name]) };
}

export function weightsOf(networks: Networks): StageWeight[] {
  return Object.entries(networks).flatMap(([model, { weights }]) =>
    weights.map((weight) => ({ ...weight, name: qualified(model, weight.name), model })),
  );
}

/** It is neither frozen nor an average. The stage's own model, which `models` lacks, always is. */
export function isTrainedModel(model: string, models: EpochSpec['models'] = {}): boolean {
  return (models[model]?.role ?? 'trained') === 'trained';
}

export function modelOf(weight: string, { models = {} }: Pick<EpochSpec, 'models'>): string {
  return Object.keys(models).find((model) => weight.startsWith(qualified(model, ''))) ?? MAIN_MODEL;
}

export function optimizerOf(weight: string, spec: Pick<EpochSpec, 'models' | 'optimizer'>): Choice {
  return spec.models?.[modelOf(weight, spec)]?.optimizer ?? spec.optimizer;
}

/** A moving average of a model: the stage's `ema`, or one of an objective's. */
export interface Average {
  /** The input that carries its decay. */
  input: string;
  /** By the variable of each average, that of the weight which it follows. */
  weights: Record<string, string>;
}

interface Decaying extends Average {
  /** For the update after so many. Nothing if the average is left alone then. */
  decayAfter(completed: number): number | undefined;
}

/** The variable of a weight's average under the stage's `ema`. */
export const emaOf = (weight: string): string => `ema:${weight}`;

export function averagesOf(networks: Networks, { ema, tasks }: EpochSpec): Decaying[] {
  function following(model: string, variableOf: (weight: string) => string): Average['weights'] {
    const moving = networks[model].weights.filter(({ role }) => role !== 'fixed');
    return Object.fromEntries(moving.map(({ name }) => [variableOf(name), qualified(model, name)]));
  }
  const uses: Record<string, ModelUse> = Object.assign(
    {},
    ...tasks.toReversed().map((task) => usesOf(objectiveOf(task))),
  );
  const averages = Object.entries(uses).flatMap(([name, use]): Decaying[] => {
    if (use.role !== 'average') return [];
    const given = use.decay;
    function decayAfter(completed: number): number {
      const decay = typeof given === 'function' ? given(completed) : given;
      if (decay >= 0 && decay <= 1) return decay;
      throw new UserError(
        `The decay of ${name} is ${decay} after ${completed} updates, and must be from 0 to 1.`,
      );
    }
    const weights = following(use.of ?? MAIN_MODEL, (weight) => qualified(name, weight));
    return [{ input: `decay ${name}`, weights, decayAfter }];
  });
  if (!ema) return averages;
  const decayAfter = (completed: number): number | undefined => emaDecay(ema, completed + 1);
  return [{ input: 'ema decay', weights: following(MAIN_MODEL, emaOf), decayAfter }, ...averages];
}
