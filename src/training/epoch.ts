// One epoch, as a pure function from one training state to the next. It can stop after any update, and go on from there.
import { range, sum } from '../common/collections.ts';
import { Diverged } from '../common/errors.ts';
import type { Ranks } from '../common/ranks.ts';
import { phase } from '../compute/profile.ts';
import type { Runtime } from '../compute/program.ts';
import { firstNonFinite, floats, loaded, type NdArrays } from '../tensors/arrays.ts';
import { strideOf } from './epoch-spans.ts';
import { type EpochData, microBatchesFrom } from './micro-batches.ts';
import { createTrainer, type MicroBatch, type TrainingState, type UpdateResult } from './trainer.ts';

/** One update or, in a very long epoch, `updates` of them: their summed loss and size, and their mean norm. */
export interface CurveEntry extends UpdateResult {
  updates?: number;
}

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

export function updatesIn(curve: readonly CurveEntry[]): number {
  if (curve.length === 0) return 0;
  return (curve.length - 1) * (curve[0].updates ?? 1) + (curve[curve.length - 1].updates ?? 1);
}

/** Rounded as a saved curve will be, so that a resumed epoch reports the same mean. */
function record(curve: CurveEntry[], { loss, size, norm }: UpdateResult, stride: number): void {
  if (stride === 1) {
    curve.push({ loss: Math.fround(loss), size: Math.fround(size), norm });
    return;
  }
  const isOpen = updatesIn(curve) % stride > 0;
  const { updates = 0, ...before } = (isOpen && curve.pop()) || { loss: 0, size: 0, norm: 0 };
  curve.push({
    loss: Math.fround(before.loss + loss),
    size: Math.fround(before.size + size),
    norm: Math.fround((before.norm * updates + norm) / (updates + 1)),
    updates: updates + 1,
  });
}

export async function trainEpoch(work: EpochWork, resumed: Checkpoint): Promise<Checkpoint> {
  const { spec, rateAt } = work;
  const { start, accumulate, batches, updates } = spec.span;
  const curve = [...resumed.curve];
  const trainer = createTrainer(work.runtime, work.network, spec, resumed.state, work.ranks);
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
      );

    const state = trainer.state(work.inPlace);
    const broken = Object.keys(state.weights).find(
      (name) =>
        state.weights[name] !== resumed.state.weights[name] &&
        firstNonFinite(loaded(state.weights[name])) !== undefined,
    );
    if (broken) throw diverged(`${broken} is no longer finite`, start.updates + updates);
    return { state, curve };
  } finally {
    microBatches.return();
    trainer.close();
  }
}

export function meanLoss(curve: readonly UpdateResult[]): number {
  return sum(curve.map(({ loss }) => loss)) / sum(curve.map(({ size }) => size));
}

export function curveToArrays(curve: readonly CurveEntry[]): NdArrays {
  const fields: (keyof CurveEntry)[] = ['loss', 'size', 'norm'];
  if (curve[0]?.updates) fields.push('updates');
  const columns = fields.map((field) => curve.map((entry) => entry[field] ?? 1));
  return Object.fromEntries(fields.map((field, at) => [field, floats([curve.length], columns[at])]));
}

export function curveFromArrays({ loss, size, norm, updates }: NdArrays): CurveEntry[] {
  return range(loss.shape[0]).map((index) => ({
    loss: loss.values[index],
    size: size.values[index],
    norm: norm.values[index],
    ...(updates && { updates: updates.values[index] }),
  }));
}
