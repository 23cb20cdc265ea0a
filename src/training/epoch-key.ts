// What is hashed for an epoch. The names on the left are in every user's store, so they never change,
// whatever the code calls things. An entry that is added must be undefined at its default.
import type { Digest } from '../common/identity.ts';
import type { EpochSpec, TrainingTask } from './epoch-spec.ts';

/** The name under which a key lists the training tasks. */
export const TASKS_ENTRY = 'lessons';

/** An entry for each field, so that the checker refuses a spec that has gained a field which the key lacks. */
type EntriesFor<Spec> = Record<keyof Spec, unknown>;

function taskKey(task: TrainingTask): EntriesFor<TrainingTask> {
  const batching: EntriesFor<TrainingTask['batching']> = {
    batchSize: task.batching.batchSize,
    maxTokens: task.batching.maxTokens,
    batchMultiple: task.batching.batchMultiple,
    maxLength: task.batching.maxLength,
    shuffle: task.batching.shuffle,
    curriculum: task.batching.curriculum,
    overfitBatches: task.batching.overfitBatches,
    dropLast: task.batching.dropLast,
    sameClass: task.batching.sameClass,
    balanceClasses: task.batching.balanceClasses,
  };
  return {
    output: task.output,
    objective: task.objective,
    otherOutputs: task.otherOutputs,
    loss: task.loss,
    batching,
    weight: task.weight,
    frames: task.frames,
    augment: task.augment,
    views: task.views,
    movesTargets: task.movesTargets,
    normalize: task.normalize,
  };
}

export type EpochKey = EntriesFor<Omit<EpochSpec, 'tasks' | 'gradientCheckpointing'>> & {
  [TASKS_ENTRY]: unknown;
  rates: Digest;
};

/** `rates` is the digest of the epoch's learning rates. Components and their options count as the pipeline spells them. */
export function epochKey(spec: EpochSpec, rates: Digest): EpochKey {
  const { start, accumulate, batches, updates } = spec.span;
  return {
    seed: spec.seed,
    [TASKS_ENTRY]: spec.tasks.map(taskKey),
    span: { start: { updates: start.updates, batches: start.batches }, accumulate, batches, updates },
    models: spec.models,
    epoch: spec.epoch,
    optimizer: spec.optimizer,
    rates,
    trainable: spec.trainable,
    statistics: spec.statistics,
    evalBlocks: spec.evalBlocks,
    parameters: spec.parameters,
    undecayed: spec.undecayed,
    clipNorm: spec.clipNorm,
    ema: spec.ema,
    precision: spec.precision,
    rDrop: spec.rDrop,
    dropWorst: spec.dropWorst,
    quantNoise: spec.quantNoise,
    preciseBatches: spec.preciseBatches,
    replicas: spec.replicas,
  };
}
