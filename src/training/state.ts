// What one epoch hands to the next, and how that becomes a session's variables and comes back from them.

import { filterEntries, mapValues } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { shapeText } from '../common/format.ts';
import { randomStream } from '../common/random.ts';
import type { Session } from '../compute/program.ts';
import { asVariables } from '../models/weights.ts';
import {
  deferred,
  ints,
  loaded,
  type MaybeDeferred,
  type NdArrays,
  sameShape,
  zeros,
} from '../tensors/arrays.ts';
import type { EpochSpec } from './epoch-spec.ts';
import { MAIN_MODEL } from './objectives/objective.ts';
import { factsOf, modelsOf, type Networks, objectiveOf, qualified, qualifiedAll } from './objectives/task.ts';
import { stateOf } from './objectives/turn.ts';
import { optimizers, slotOf } from './optimizers/index.ts';
import { gradientOf } from './programs.ts';
import { emaOf, isTrainedModel, optimizerOf, type StageWeight, weightsOf } from './stage-models.ts';

/** Scores and schedules are worked out anew, so they are not part of it. */
export interface TrainingState {
  weights: MaybeDeferred;
  /** The weights of the objective's other models. An average that is missing starts as a copy. */
  others?: Record<string, MaybeDeferred>;
  /**
   * `WEIGHT.SLOT`, and `WEIGHT.step`, which counts its updates. Only for weights that have been trained.
   * The objective's state is here too, as `state:NAME`.
   */
  optimizer: MaybeDeferred;
  ema?: MaybeDeferred;
}

/** The first values of the objectives' state. Tasks share an entry of the same name. */
function firstState(networks: Networks, { tasks, seed }: Pick<EpochSpec, 'tasks' | 'seed'>): NdArrays {
  const states = tasks.map((task) =>
    objectiveOf(task).state?.(mapValues(modelsOf(networks, task), factsOf), randomStream(seed, 'state')),
  );
  const state: NdArrays = Object.assign({}, ...states.toReversed());
  const odd = Object.keys(state).find((name) => !ArrayBuffer.isView(state[name]?.values));
  if (odd)
    throw new UserError(
      `The objective's state has no array as "${odd}". Make it with \`floats\` or \`ints\`.`,
    );
  return state;
}

export interface StateVariables {
  variables: MaybeDeferred;
  /** Those that nothing writes. */
  constants: string[];
  /** The names in the objectives' state. */
  stateNames: string[];
  /** How many updates each trainable weight has had. The trainer advances them. */
  steps: Map<string, number>;
  /** What cannot change is the starting state's own tensors. With `inPlace`, the rest holds only until the next update. */
  read(session: Session, inPlace?: boolean): TrainingState;
}

function carriedState(first: NdArrays, { optimizer }: TrainingState): MaybeDeferred {
  const entries = Object.entries(first).map(([name, fresh]) => {
    const carried = optimizer[stateOf(name)] ?? fresh;
    if (sameShape(carried.shape, fresh.shape) && carried.dtype === fresh.dtype)
      return [stateOf(name), carried];
    throw new UserError(
      `The objective's ${name} is ${shapeText(fresh.shape)}, and the one that is carried over ${shapeText(carried.shape)}.`,
      ['carryOver'],
    );
  });
  return Object.fromEntries(entries);
}

/** Leaves out what belonged to the models and the state of an earlier stage's objective. A later stage would take it for its own. */
function stillInUse({ optimizer }: TrainingState, trained: readonly StageWeight[]): MaybeDeferred {
  return filterEntries(optimizer, (_, entry) =>
    entry.includes('/')
      ? trained.some(({ name }) => entry.startsWith(`${name}.`))
      : !entry.startsWith(stateOf('')),
  );
}

export function stateVariables(networks: Networks, spec: EpochSpec, start: TrainingState): StateVariables {
  const { models = {} } = spec;
  const given: Record<string, MaybeDeferred> = { ...start.others, [MAIN_MODEL]: start.weights };
  const byModel = mapValues(networks, (_, name) => given[name] ?? given[models[name].of as string]);
  const slotsOf = (name: string): readonly string[] => optimizers.create(optimizerOf(name, spec)).slots;
  const changes = ({ name, role, model }: StageWeight): boolean =>
    models[model]?.role === 'average'
      ? role !== 'fixed'
      : name in spec.trainable || (role === 'statistic' && models[model]?.role !== 'frozen');
  const all = weightsOf(networks);
  const changing = new Set(all.filter(changes).map(({ name }) => name));
  const averaged = spec.ema ? networks[MAIN_MODEL].weights.filter(({ role }) => role !== 'fixed') : [];
  const first = firstState(networks, spec);
  const trained = all.filter(({ model }) => isTrainedModel(model, models));
  const carried = stillInUse(start, trained);

  const weights = Object.entries(byModel).map(([model, own]) => qualifiedAll(model, asVariables(own)));
  const variables: MaybeDeferred = Object.assign({}, ...weights);
  const steps = new Map<string, number>();
  for (const name of Object.keys(spec.trainable)) {
    const { shape } = variables[name];
    const blank = deferred(variables[name], () => zeros(shape));
    for (const slot of slotsOf(name))
      variables[slotOf(name, slot)] = start.optimizer[`${name}.${slot}`] ?? blank;
    if (spec.span.accumulate > 1) variables[gradientOf(name)] = blank;
    const step = start.optimizer[`${name}.step`];
    steps.set(name, step ? loaded(step).values[0] : 0);
  }
  for (const { name } of averaged) variables[emaOf(name)] = (start.ema ?? start.weights)[name];
  Object.assign(variables, carriedState(first, start));

  function read(session: Session, inPlace?: boolean): TrainingState {
    const get = (names: readonly string[], variableOf: (name: string) => string): NdArrays => {
      const values = session.get(names.map(variableOf), inPlace);
      return Object.fromEntries(names.map((name) => [name, values[variableOf(name)]]));
    };
    const optimizer = { ...carried, ...session.get(Object.keys(first).map(stateOf), inPlace) };
    for (const [name, step] of [...steps].filter((entry) => entry[1] > 0)) {
      optimizer[`${name}.step`] = ints([], [step]);
      for (const [slot, value] of Object.entries(get(slotsOf(name), (each) => slotOf(name, each))))
        optimizer[`${name}.${slot}`] = value;
    }
    const { [MAIN_MODEL]: own, ...others } = mapValues(byModel, (before, model) => {
      const names = Object.keys(before).filter((name) => changing.has(qualified(model, name)));
      return { ...before, ...get(names, (name) => qualified(model, name)) };
    });
    const names = averaged.map(({ name }) => name);
    return { weights: own, others, optimizer, ema: spec.ema && { ...start.weights, ...get(names, emaOf) } };
  }

  const constants = all.map(({ name }) => name).filter((name) => !changing.has(name));
  return { variables, constants, stateNames: Object.keys(first), steps, read };
}
