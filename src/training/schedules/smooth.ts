// Schedules that change the rate with every update.
import * as z from 'zod';
import { sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { count, countFromZero, nonNegative, positive, share } from '../../common/schema.ts';
import {
  checkNoTotal,
  type Schedule,
  type ScheduleContext,
  schedules,
  totalOption,
  type Warmup,
  warmupOptions,
  withWarmup,
} from './schedule.ts';

/** From 0 at the end of the warm-up to 1 at the end of the run, and 1 from there on. */
function progress(context: ScheduleContext, warmup: number, update: number): number {
  return update >= context.totalUpdates() ? 1 : (update - warmup) / (context.totalUpdates() - warmup);
}

/** A schedule whose rate after the warm-up depends only on the progress. */
function decaying(options: Warmup, rateAt: (lr: number, done: number) => number): Schedule {
  return withWarmup(
    options,
    (context, warmup) => (update) => rateAt(context.lr, progress(context, warmup, update)),
  );
}

const endLr = nonNegative.default(0).describe('The rate at the end.');
const decayOptions = { ...warmupOptions, ...totalOption, endLr };

schedules.define({
  type: 'linear',
  version: 1,
  description: "A straight line from the optimizer's rate to `endLr`.",
  options: decayOptions,
  create: ({ endLr, ...options }) => decaying(options, (lr, done) => lr + (endLr - lr) * done),
});

schedules.define({
  type: 'polynomial',
  version: 1,
  description: 'Falls to `endLr` as `(1 − progress)^power`.',
  options: { ...decayOptions, power: positive.default(1).describe('With 1, it falls in a straight line.') },
  create: ({ endLr, power, ...options }) =>
    decaying(options, (lr, done) => endLr + (lr - endLr) * (1 - done) ** power),
});

function cycleAt(position: number, period: number, growth: number): { cycle: number; phase: number } {
  if (growth === 1) return { cycle: Math.floor(position / period), phase: (position % period) / period };
  let [cycle, start, length] = [0, 0, period];
  while (start + length <= position) [cycle, start, length] = [cycle + 1, start + length, length * growth];
  return { cycle, phase: (position - start) / length };
}

schedules.define({
  type: 'cosine',
  version: 1,
  description: 'Half a cosine down to `minLr`, where it stays. With `period`, it restarts instead.',
  options: {
    ...warmupOptions,
    warmupFrom: nonNegative.optional().describe('The first rate of the warm-up. Default: `minLr`.'),
    ...totalOption,
    minLr: nonNegative.default(0).describe('The lowest rate.'),
    period: count.optional().describe('The updates of the first cycle.'),
    periodFactor: z
      .number()
      .min(1)
      .default(1)
      .describe('Each cycle is this many times as long as the one before.'),
    restartFactor: positive
      .default(1)
      .describe("Each cycle's rates are this many times those of the one before."),
  },
  derive: ({ minLr, warmupFrom = minLr }) => ({ warmupFrom }),
  create({ minLr, period, periodFactor, restartFactor, warmupFrom = minLr, ...options }) {
    if (period === undefined && (periodFactor !== 1 || restartFactor !== 1))
      throw new UserError('Restarts need a `period`.');
    if (period) checkNoTotal(options, 'period');
    const after = (context: ScheduleContext, warmup: number) => (update: number) => {
      const { cycle, phase } = period
        ? cycleAt(update - warmup, period, periodFactor)
        : { cycle: 0, phase: progress(context, warmup, update) };
      const aboveMin = ((context.lr - minLr) * (1 + Math.cos(Math.PI * phase))) / 2;
      return restartFactor ** cycle * (minLr + aboveMin);
    };
    return withWarmup({ ...options, warmupFrom }, after, minLr);
  },
});

schedules.define({
  type: 'inverseSqrt',
  version: 1,
  description: 'After the warm-up, falls with the square root of the update count.',
  options: {
    ...warmupOptions,
    warmupUpdates: count.optional().describe('The updates of the linear warm-up. Default: 4000.'),
  },
  derive: ({ warmupUpdates = 4000, warmupRatio }) => (warmupRatio === undefined ? { warmupUpdates } : {}),
  create: ({ warmupUpdates = 0, ...options }) =>
    withWarmup({ ...options, warmupUpdates }, (context, warmup) => (update) => {
      // A ratio can round down to no warm-up at all.
      return context.lr * Math.sqrt(Math.max(1, warmup) / Math.max(1, update));
    }),
});

schedules.define({
  type: 'triStage',
  version: 1,
  description: 'Rises linearly, holds, and then falls exponentially.',
  options: {
    warmupUpdates: warmupOptions.warmupUpdates,
    holdUpdates: countFromZero.default(0).describe('Then it holds for this many.'),
    decayUpdates: countFromZero.default(0).describe('Then it falls over this many.'),
    ratios: z
      .tuple([share, share, share])
      .optional()
      .describe('The three lengths as shares of the run, instead.'),
    ...totalOption,
    startScale: nonNegative.default(0.01).describe("The first rate, as a multiple of the optimizer's."),
    endScale: positive.default(0.01).describe("The last rate, as a multiple of the optimizer's."),
  },
  create({ warmupUpdates, holdUpdates, decayUpdates, ratios, totalUpdates, startScale, endScale }) {
    const lengths = [warmupUpdates, holdUpdates, decayUpdates];
    if (sum(lengths) > 0 === !!ratios)
      throw new UserError('Give either `ratios`, or `warmupUpdates`, `holdUpdates` and `decayUpdates`.');
    if (ratios && Math.abs(sum(ratios) - 1) > 1e-6) throw new UserError('must sum to 1.', ['ratios']);
    if (totalUpdates && !ratios)
      throw new UserError('`totalUpdates` goes with `ratios`. Remove it.', ['totalUpdates']);
    return ({ lr, ...context }) => {
      const [warmup, hold, decay] =
        ratios?.map((ratio) => Math.floor((totalUpdates ?? context.totalUpdates()) * ratio)) ?? lengths;
      return (update) => {
        if (update < warmup) return lr * (startScale + ((1 - startScale) * update) / warmup);
        if (update < warmup + hold) return lr;
        return lr * endScale ** (update < warmup + hold + decay ? (update - warmup - hold) / decay : 1);
      };
    };
  },
});

schedules.define({
  type: 'triangular',
  version: 1,
  description: "Cycles linearly between the optimizer's rate and `maxLr`.",
  options: {
    maxLr: positive.describe('The rate at the peak of the first cycle.'),
    period: z.int().min(2).default(5000).describe('The updates of one cycle.'),
    factor: positive.default(1).describe("Each cycle's peak is this many times the one before."),
    shrinkMin: z.boolean().default(false).describe('Applies `factor` to the low point too.'),
  },
  create({ maxLr, period, factor, shrinkMin }) {
    if (shrinkMin && factor === 1) throw new UserError('`shrinkMin` needs a `factor`.', ['shrinkMin']);
    return ({ lr }) =>
      (update) => {
        const half = Math.floor(period / 2);
        const cycle = Math.floor(update / (2 * half));
        const [low, high] = [shrinkMin ? lr * factor ** cycle : lr, maxLr * factor ** cycle];
        return low + (high - low) * Math.max(0, 1 - Math.abs(update / half - 2 * cycle - 1));
      };
  },
});
