// What a learning-rate schedule is, and the warm-up that most of them share.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { createRegistry } from '../../common/registry.ts';
import { countFromZero, type Direction, nonNegative, share } from '../../common/schema.ts';
import type { Score } from './scores.ts';

/** What a schedule may know of the run, as of the epoch that is being planned. */
export interface Course {
  /** The optimizer's rate. */
  lr: number;
  /** From 1. */
  epoch: number;
  /** Asking for either ties every rate to the length of the run. */
  totalUpdates(): number;
  totalEpochs(): number;
  /** The watched metric so far, for a schedule that has a `metric`. */
  watched?: { scores: readonly Score[]; direction: Direction };
}

/** Gives the rate as a function of the updates completed, which is 0 for the first. */
export type Schedule = (course: Course) => (update: number) => number;

export const schedules = createRegistry<Schedule>('schedule');

export const warmupOptions = {
  warmupUpdates: countFromZero.default(0).describe('The rate rises linearly over this many updates.'),
  warmupRatio: share.optional().describe('The same, as a share of the whole run.'),
  warmupFrom: nonNegative.default(0).describe('The rate of the first update of a warm-up.'),
};

export const totalOption = { totalUpdates: z.int().min(1).optional().describe('Default: the whole run.') };

export type Warmup = z.output<z.ZodObject<typeof warmupOptions>> & { totalUpdates?: number };

/** For a schedule whose other options make it independent of the run's length. */
export function checkNoTotal({ totalUpdates, warmupRatio }: Partial<Warmup>, option: string): void {
  if (totalUpdates !== undefined && warmupRatio === undefined)
    throw new UserError(`With \`${option}\`, the schedule has no end. Remove \`totalUpdates\`.`, [
      'totalUpdates',
    ]);
}

/** `after` is given the course with the schedule's own total, and the warm-up's length. */
export function withWarmup(
  options: Warmup,
  after: (course: Course, warmup: number) => (update: number) => number,
  usualStart = 0,
): Schedule {
  const { warmupUpdates, warmupRatio, warmupFrom, totalUpdates } = options;
  if (warmupUpdates > 0 && warmupRatio !== undefined) {
    throw new UserError('Give `warmupUpdates` or `warmupRatio`, not both.', ['warmupRatio']);
  }
  if (warmupFrom !== usualStart && warmupUpdates === 0 && warmupRatio === undefined)
    throw new UserError('`warmupFrom` needs a warm-up. Add `warmupUpdates`.', ['warmupFrom']);
  return (run) => {
    const course = totalUpdates === undefined ? run : { ...run, totalUpdates: () => totalUpdates };
    const warmup =
      warmupRatio === undefined ? warmupUpdates : Math.floor(course.totalUpdates() * warmupRatio);
    const rateAfter = after(course, warmup);
    return (update) =>
      update < warmup ? warmupFrom + (update * (course.lr - warmupFrom)) / warmup : rateAfter(update);
  };
}
