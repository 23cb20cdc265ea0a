// What an objective is: the code that turns a batch into losses, with whatever models, noise and state that takes.
import { mapValues } from '../../common/collections.ts';
import type { Random } from '../../common/random.ts';
import { type Choice, createRegistry } from '../../common/registry.ts';
import type { Direction } from '../../common/schema.ts';
import type { Tensor, Tensors } from '../../compute/tf.ts';
import type { Columns } from '../../data/columns.ts';
import type { NdArrays, Shape } from '../../tensors/arrays.ts';

/** An objective's name for the stage's `model`. It is trained, and it is what the stage passes on. */
export const MAIN_MODEL = 'model';

export type ModelUse =
  | {
      role: 'trained' | 'frozen';
      /** False if it gets only tensors that the objective makes, as a generator does. Default: true. */
      readsData?: boolean;
    }
  | {
      role: 'average';
      /** The trained model that it starts as a copy of, and follows after every update. Default: `model`. */
      of?: string;
      /** The share of the old average that is kept, or a function of the updates completed before this one. */
      decay: number | ((update: number) => number);
    };

/** What is known of a model before anything runs. Shapes are one sample's, and an axis of any length is -1. */
export interface ModelFacts {
  inputs: Record<string, Shape>;
  shape: Shape;
  layers: Record<string, Shape>;
  /** What it reads, and what it was built to predict. */
  columns: Columns;
  /** For a tf.layers model that gives probabilities, and no logits: `softmax` or `sigmoid`. */
  finalActivation?: string;
}

export interface CallOptions {
  /** Which of its `heads`. Default: the one that the pipeline names. */
  head?: string;
  /** With dropout and the batch's statistics. Default: true for a trained model, and false for the others. */
  training?: boolean;
}

/** Without `inputs`, a model runs on the batch, prepared as it reads it. */
export interface ObjectiveModel extends ModelFacts {
  (inputs?: Tensor | Tensors, options?: CallOptions): Tensor;
  /** One pass, which also gives the outputs of these layers. */
  withLayers(
    names: readonly string[],
    inputs?: Tensor | Tensors,
    options?: CallOptions,
  ): { output: Tensor; layers: Tensors };
  weight(name: string): Tensor;
}

/** A draw follows from the seed, the batch's position and its name. One name is one draw, in every turn. */
export interface Draws {
  normal(name: string, shape: Shape): Tensor;
  /** From 0 to 1. */
  uniform(name: string, shape: Shape): Tensor;
  /** From 0 up to, but not including, `limit`. */
  integers(name: string, shape: Shape, limit: number): Tensor;
}

export interface TurnContext {
  /** The inputs by their form, such as `image`, and `targets` if the objective uses them. Views follow one another. */
  batch: Tensors;
  models: Record<string, ObjectiveModel>;
  random: Draws;
  /** Scalars: the updates completed before this one, and the epoch, from 1. */
  position: { update: Tensor; epoch: Tensor };
  state: Tensors;
  /** With `usesLoss`: the mean of the stage's `loss` between this output and the batch's targets. */
  loss(output: Tensor, layers?: Tensors): Tensor;
  /** The mean of one term for each sample or, if the targets are texts or tags, for each token that is scored. */
  mean(terms: Tensor): Tensor;
}

export interface TurnResult {
  /** A mean over the batch. Several are added up, and each is reported under its name. */
  loss: Tensor | Tensors;
  /** More means to report. */
  metrics?: Tensors;
  /** The entries of the state that change. The next batch or turn sees them. */
  state?: Tensors;
}

/** One step of the optimizer within an update. It sees the weights that the turn before it left. */
export interface Turn {
  /** The models whose weights it changes. Default: all that are trained. */
  trains?: readonly string[];
  /** It is taken once in this many updates, in the last of them. Default: 1. */
  every?: number;
  compute(context: TurnContext): TurnResult;
}

interface Needs {
  /** By the names under which a pipeline gives them. An average needs no entry in the pipeline. */
  models?: Record<string, ModelUse>;
  /** How many differently augmented copies of each sample a batch must hold. */
  views?: number;
  /** The batch has `targets`. */
  usesTargets?: boolean;
  /** It calls `loss`, and so has `targets` too. */
  usesLoss?: boolean;
  /** The names of its losses and metrics, each with the direction in which it is better. */
  reports?: Record<string, Direction | null>;
  /** The first values of the tensors that it keeps from one batch to the next. */
  state?(models: Record<string, ModelFacts>, random: Random): NdArrays;
  /** Throws a UserError if it cannot work with these models. */
  check?(models: Record<string, ModelFacts>): void;
  /** @internal Its loss is a sum, and so is what `loss` gives it. Multiplying a mean back would round otherwise. */
  isSummed?: boolean;
  /** @internal Each sample's term depends on that sample alone, so each replica can score its own. */
  isBySample?: boolean;
}

/** One that has a single turn gives just its `compute`. */
export type Objective = Needs & (Pick<Turn, 'compute'> | { turns: readonly Turn[] });

export const objectives = createRegistry<Objective>('objective');

export function turnsOf(objective: Objective): readonly Turn[] {
  return 'turns' in objective ? objective.turns : [{ compute: objective.compute }];
}

/** With the main model first. */
export function usesOf({ models }: Objective): Record<string, ModelUse> {
  return { [MAIN_MODEL]: { role: 'trained' }, ...models };
}

/** The names of what the objectives report, each with its direction if it has one. */
export function reportedBy(chosen: readonly Choice[]): Record<string, Direction | undefined> {
  const reports: Needs['reports'] = Object.assign(
    {},
    ...chosen.map((choice) => objectives.create(choice).reports),
  );
  return mapValues(reports ?? {}, (direction) => direction ?? undefined);
}
