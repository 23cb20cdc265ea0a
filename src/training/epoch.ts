// One epoch, as a pure function from one training state to the next. It can stop after any update, and go on from there.
import { range } from '../common/collections.ts';
import { Diverged } from '../common/errors.ts';
import type { Ranks } from '../common/ranks.ts';
import { phase } from '../compute/profile.ts';
import type { Runtime } from '../compute/program.ts';
import { firstNonFinite, loaded, type MaybeDeferred } from '../tensors/arrays.ts';
import { type CurveEntry, record, updatesIn } from './curve.ts';
import { strideOf } from './epoch-spans.ts';
import { type EpochData, microBatchesFrom } from './micro-batches.ts';
import { qualifiedAll } from './objectives/task.ts';
import type { TrainingState } from './state.ts';
import { createTrainer, type MicroBatch } from './trainer.ts';

export interface Checkpoint {
  state: TrainingState;
  /** The losses of this epoch so far. */
  curve: CurveEntry[];
}

export interface EpochWork extends EpochData {
  runtime: Runtime;
  ranks?: Ranks;
  /** The learning rate after this epoch has completed so many updates. */
  rateAt(update: number): number;
  /** States are not copied out of the runtime. It is for a runtime whose session outlives the epoch. */
  inPlace?: boolean;
  /** Called after each update. It may take a checkpoint, and may throw to stop the epoch. */
  afterUpdate(curve: readonly CurveEntry[], checkpoint: () => Checkpoint): Promise<void>;
}

function take(batches: Iterator<MicroBatch>, count: number): MicroBatch[] {
  return range(count).map(() => batches.next().value);
}

function diverged(what: string, update: number): Diverged {
  return new Diverged(
    `${what} at update ${update}, so training has diverged. Try a lower rate, a warm-up, or clipNorm.`,
  );
}

function allWeightsOf({ weights, others = {} }: TrainingState): MaybeDeferred {
  return Object.assign(
    {},
    weights,
    ...Object.entries(others).map(([model, own]) => qualifiedAll(model, own)),
  );
}

export async function trainEpoch(work: EpochWork, resumed: Checkpoint): Promise<Checkpoint> {
  const { spec, rateAt } = work;
  const { start, accumulate, batches, updates } = spec.span;
  const curve = [...resumed.curve];
  const trainer = createTrainer(work.runtime, work.networks, spec, resumed.state, work.ranks);
  const taken = updatesIn(curve) * accumulate;
  const microBatches = microBatchesFrom(work, start.batches + taken, batches - taken, 'batch');
  try {
    for (let done = updatesIn(curve); done < updates; done++) {
      const group = phase('batching', () =>
        take(microBatches, Math.min(accumulate, batches - done * accumulate)),
      );
      const completed = start.updates + done;
      const result = await phase('updates', () => trainer.update(group, rateAt(done), completed));
      const { loss, norm } = result;
      if (!Number.isFinite(loss)) throw diverged(`The loss is ${loss}`, completed + 1);
      if (!Number.isFinite(norm)) throw diverged(`The gradient's norm is ${norm}`, completed + 1);
      record(curve, result, strideOf(spec.span));
      await work.afterUpdate(curve, () => ({ state: trainer.state(work.inPlace), curve }));
    }
    microBatches.return();
    if (spec.preciseBatches)
      await trainer.refreshStatistics(
        microBatchesFrom(work, start.batches, spec.preciseBatches, 'statistics'),
        start.updates + updates,
      );

    const state = trainer.state(work.inPlace);
    const [before, after] = [resumed.state, state].map(allWeightsOf);
    const broken = Object.keys(after).find(
      (name) => after[name] !== before[name] && firstNonFinite(loaded(after[name])) !== undefined,
    );
    if (broken) throw diverged(`${broken} is no longer finite`, start.updates + updates);
    return { state, curve };
  } finally {
    microBatches.return();
    trainer.close();
  }
}
