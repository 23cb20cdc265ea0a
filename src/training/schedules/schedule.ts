// What a learning-rate schedule is, and the warm-up that most of them share.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { createRegistry } from '../../common/registry.ts';
import { countFromZero, type Direction, nonNegative, share } from '../../common/schema.ts';
import type { Score } from './scores.ts';

/** What a schedule may know of the run, as of the epoch that is being planned. */
export interface ScheduleContext {
  /** The optimizer's rate. */
  lr: number;
  /** From 1. */
  epoch: number;
  /** A schedule that calls either one reruns every epoch when the stage's length changes. */
  totalUpdates(): number;
  totalEpochs(): number;
  /** For a schedule that has a `metric`: its values so far. This name is in the keys of very long epochs. */
  watched?: { scores: readonly Score[]; direction: Direction };
}

/** Gives the rate as a function of the updates completed, which is 0 for the first. */
export type Schedule = (context: ScheduleContext) => (update: number) => number;

export const schedules = createRegistry<Schedule>('schedule');

export const warmupOptions = {
  warmupUpdates: countFromZero.default(0).describe('The rate rises linearly over this many updates.'),
  warmupRatio: share.optional().describe('The length of the warm-up, as a share of all updates.'),
  warmupFrom: nonNegative.default(0).describe('The rate of the first update of a warm-up.'),
};

export const totalOption = {
  totalUpdates: z.int().min(1).optional().describe('The updates that the schedule spans. Default: all.'),
};

export type Warmup = z.output<z.ZodObject<typeof warmupOptions>> & { totalUpdates?: number };

/** For a schedule whose other options make it independent of the run's length. */
export function checkNoTotal({ totalUpdates, warmupRatio }: Partial<Warmup>, option: string): void {
  if (totalUpdates !== undefined && warmupRatio === undefined)
    throw new UserError(`With \`${option}\`, the schedule has no end. Remove \`totalUpdates\`.`, [
      'totalUpdates',
    ]);
}

/** `after` gives the rates that follow the warm-up. Its context has the schedule's own `totalUpdates`, if any. */
export function withWarmup(
  options: Warmup,
  after: (context: ScheduleContext, warmup: number) => (update: number) => number,
  usualStart = 0,
): Schedule {
  const { warmupUpdates, warmupRatio, warmupFrom, totalUpdates } = options;
  if (warmupUpdates > 0 && warmupRatio !== undefined) {
    throw new UserError('Give `warmupUpdates` or `warmupRatio`, not both.', ['warmupRatio']);
  }
  if (warmupFrom !== usualStart && warmupUpdates === 0 && warmupRatio === undefined)
    throw new UserError('`warmupFrom` needs a warm-up. Add `warmupUpdates`.', ['warmupFrom']);
  return (run) => {
    const context = totalUpdates === undefined ? run : { ...run, totalUpdates: () => totalUpdates };
    const warmup =
      warmupRatio === undefined ? warmupUpdates : Math.floor(context.totalUpdates() * warmupRatio);
    const rateAfter = after(context, warmup);
    return (update) =>
      update < warmup ? warmupFrom + (update * (context.lr - warmupFrom)) / warmup : rateAfter(update);
  };
}
