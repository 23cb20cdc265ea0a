// What is hashed for an epoch. The names on the left are in every user's store, so they never change,
// whatever the code calls things. An entry that is added must be undefined at its default.
import type { Digest } from '../common/identity.ts';
import type { Lesson, Recipe } from './epoch-spec.ts';

/** The name under which a key lists the training tasks. */
export const TASKS_ENTRY = 'lessons';

/** An entry for each field, so that the checker refuses a spec that has gained a field which the key lacks. */
type EntriesFor<Spec> = Record<keyof Spec, unknown>;

function taskKey(lesson: Lesson): EntriesFor<Lesson> {
  const batching: EntriesFor<Lesson['batching']> = {
    batchSize: lesson.batching.batchSize,
    maxTokens: lesson.batching.maxTokens,
    batchMultiple: lesson.batching.batchMultiple,
    shuffle: lesson.batching.shuffle,
    curriculum: lesson.batching.curriculum,
    overfitBatches: lesson.batching.overfitBatches,
    dropLast: lesson.batching.dropLast,
    sameClass: lesson.batching.sameClass,
  };
  return {
    output: lesson.output,
    loss: lesson.loss,
    batching,
    weight: lesson.weight,
    frames: lesson.frames,
    augment: lesson.augment,
    views: lesson.views,
    movesTargets: lesson.movesTargets,
    normalize: lesson.normalize,
  };
}

export type EpochKey = EntriesFor<Omit<Recipe, 'lessons'>> & { [TASKS_ENTRY]: unknown; rates: Digest };

/** `rates` is the digest of the epoch's learning rates. Components and their options count as the pipeline spells them. */
export function epochKey(recipe: Recipe, rates: Digest): EpochKey {
  const { start, accumulate, batches, updates } = recipe.span;
  return {
    seed: recipe.seed,
    [TASKS_ENTRY]: recipe.lessons.map(taskKey),
    span: { start: { updates: start.updates, batches: start.batches }, accumulate, batches, updates },
    optimizer: recipe.optimizer,
    rates,
    trainable: recipe.trainable,
    statistics: recipe.statistics,
    parameters: recipe.parameters,
    undecayed: recipe.undecayed,
    clipNorm: recipe.clipNorm,
    ema: recipe.ema,
    precision: recipe.precision,
    rDrop: recipe.rDrop,
    dropWorst: recipe.dropWorst,
    quantNoise: recipe.quantNoise,
    preciseBatches: recipe.preciseBatches,
    replicas: recipe.replicas,
  };
}
