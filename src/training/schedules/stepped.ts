// Schedules that hold a rate for a while, and the one that strings others together.
import * as z from 'zod';
import { range, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { metricLink } from '../../common/links.ts';
import { count, countFromZero, direction, nonNegative, positive, share } from '../../common/schema.ts';
import {
  checkNoTotal,
  type ScheduleContext,
  schedules,
  totalOption,
  warmupOptions,
  withWarmup,
} from './schedule.ts';
import { improves } from './scores.ts';

const DEFAULT_FACTOR = 0.1;

const factor = positive.default(DEFAULT_FACTOR).describe('What each drop multiplies the rate by.');
const multiples = z.array(nonNegative).min(1);
const scales = multiples.optional();

function checkScalesAlone(options: { scales?: number[]; factor: number }): void {
  if (options.scales && options.factor !== DEFAULT_FACTOR)
    throw new UserError('`scales` gives every rate, so `factor` would do nothing.', ['factor']);
}

schedules.define({
  type: 'constant',
  version: 1,
  description: "The optimizer's rate.",
  options: warmupOptions,
  create: (options) => withWarmup(options, (context) => () => context.lr),
});

schedules.define({
  type: 'step',
  version: 1,
  description: 'Drops at even intervals. Give one of `everyEpochs`, `everyUpdates`, `drops` and `scales`.',
  options: {
    everyEpochs: count.optional().describe('The epochs between two drops.'),
    everyUpdates: count.optional().describe('The updates between two drops.'),
    drops: count.optional().describe('This many drops, spread evenly over the run.'),
    scales: scales.describe("Multiples of the optimizer's rate, each for an equal share of the run."),
    factor,
    ...warmupOptions,
    ...totalOption,
  },
  create(options) {
    const { everyEpochs, everyUpdates, drops = 0 } = options;
    if ([everyEpochs, everyUpdates, drops, options.scales].filter(Boolean).length !== 1) {
      throw new UserError('Give exactly one of `everyEpochs`, `everyUpdates`, `drops` and `scales`.');
    }
    checkScalesAlone(options);
    if (everyEpochs || everyUpdates) checkNoTotal(options, everyEpochs ? 'everyEpochs' : 'everyUpdates');
    const levels = options.scales ?? range(drops + 1).map((drop) => options.factor ** drop);
    return withWarmup(options, (context) => (update) => {
      if (everyEpochs) return context.lr * options.factor ** Math.floor((context.epoch - 1) / everyEpochs);
      if (everyUpdates) return context.lr * options.factor ** Math.floor(update / everyUpdates);
      const level = Math.floor((update * levels.length) / context.totalUpdates());
      return context.lr * levels[Math.min(levels.length - 1, level)];
    });
  },
});

schedules.define({
  type: 'multistep',
  version: 1,
  description: 'Drops after given epochs.',
  options: {
    milestones: z
      .array(count)
      .min(1)
      .optional()
      .describe('The epochs after which it drops. Default, with `scales`: evenly spaced.'),
    scales: scales.describe("Multiples of the optimizer's rate, one more than there are milestones."),
    factor,
    ...warmupOptions,
  },
  create(options) {
    const { milestones, scales: levels } = options;
    if (!milestones && !levels) throw new UserError('Give `milestones`, or `scales`.');
    if (milestones && levels && levels.length !== milestones.length + 1) {
      throw new UserError(`needs ${milestones.length + 1} items: one more than \`milestones\`.`, ['scales']);
    }
    checkScalesAlone(options);
    return withWarmup(options, ({ lr, epoch, totalEpochs }) => {
      const evenly = (parts: number): number =>
        Math.min(parts - 1, Math.floor((epoch - 1) / Math.ceil(totalEpochs() / parts)));
      const passed =
        milestones?.filter((milestone) => milestone < epoch).length ?? evenly(levels?.length ?? 1);
      return () => lr * (levels?.[passed] ?? options.factor ** passed);
    });
  },
});

schedules.define({
  type: 'fixed',
  version: 1,
  description: "fairseq's default: a rate for each epoch, and then a drop every epoch.",
  options: {
    scales: multiples
      .default([1])
      .describe("Multiples of the optimizer's rate, by epoch. The last one holds from then on."),
    annealFrom: count.optional().describe('The first epoch that drops.'),
    factor,
    warmupUpdates: countFromZero
      .default(0)
      .describe('Update n, from 1, runs at n / `warmupUpdates` of the rate.'),
  },
  create({ scales: levels, annealFrom = Number.POSITIVE_INFINITY, ...options }) {
    if (options.factor !== DEFAULT_FACTOR && !Number.isFinite(annealFrom))
      throw new UserError('Nothing drops without `annealFrom`. Add it, or remove `factor`.', ['factor']);
    const last = levels[levels.length - 1];
    return ({ lr, epoch }) => {
      const drops = epoch + 1 - annealFrom;
      const scale = drops > 0 ? last * options.factor ** drops : (levels[epoch - 1] ?? last);
      return (update) => lr * scale * Math.min(1, (update + 1) / options.warmupUpdates);
    };
  },
});

schedules.define({
  type: 'plateau',
  version: 1,
  description: "Drops when a metric stops improving, as PyTorch's `ReduceLROnPlateau` does.",
  options: {
    metric: metricLink('feedback').describe('The metric to watch, such as `valid.loss`.'),
    mode: direction.optional().describe("Which way is better. Default: the metric's own direction."),
    factor,
    patience: countFromZero
      .default(0)
      .describe('The evaluations without improvement that pass before a drop.'),
    threshold: share.default(1e-4).describe('An improvement must exceed this share of the best score.'),
    minLr: nonNegative.default(0).describe('No drop goes below this rate.'),
    ...warmupOptions,
  },
  create: (options) =>
    withWarmup(options, ({ lr, watched = { scores: [], direction: 'min' } }, warmup) => {
      let [rate, waited] = [lr, 0];
      let best: number | undefined;
      for (const { value } of watched.scores.filter(({ updates }) => updates > warmup)) {
        if (improves(value, best, watched.direction, Math.abs(best ?? 0) * options.threshold))
          [best, waited] = [value, 0];
        else if (++waited > options.patience)
          [rate, waited] = [Math.min(rate, Math.max(rate * options.factor, options.minLr)), 0];
      }
      return () => rate;
    }),
});

const part = z.strictObject({
  schedule: schedules.schema.describe("The part's schedule."),
  share: share.positive().optional().describe('Its length, as a share of all updates.'),
  updates: count.optional().describe('Its length in updates.'),
  lr: nonNegative.optional().describe("It uses this rate in place of the optimizer's."),
  rescale: z
    .boolean()
    .default(true)
    .describe('Its schedule spans just this part. If false, it spans all parts.'),
});

/** Rounds up to a whole update, but not for a mere rounding error in a share. */
const ceiling = (position: number): number => Math.ceil(position - 1e-6);

schedules.define({
  type: 'composite',
  version: 1,
  description: 'One schedule after another.',
  options: {
    parts: z.array(part).min(2).describe('The parts in order. All but the last need `share` or `updates`.'),
    ...totalOption,
  },
  create({ parts, totalUpdates }) {
    for (const [index, each] of parts.entries()) {
      const lengths = [each.share, each.updates].filter(Boolean).length;
      if (lengths > 1 || (lengths === 0 && index < parts.length - 1))
        throw new UserError('Give this part `share` or `updates`.', ['parts', index]);
      if ('metric' in each.schedule)
        throw new UserError('A schedule that watches a metric cannot be a part.', ['parts', index]);
    }
    if (sum(parts.map((each) => each.share ?? 0)) > 1.001)
      throw new UserError("The parts' shares add up to more than 1.", ['parts']);
    return (run) => {
      const total = (): number => totalUpdates ?? run.totalUpdates();
      const lengthOf = (index: number): number =>
        parts[index].updates ??
        (parts[index].share ? parts[index].share * total() : total() - startOf(index));
      const startOf = (index: number): number => sum(range(index).map(lengthOf));
      return (update) => {
        const index = parts.findIndex(
          (_, each) => each === parts.length - 1 || update < ceiling(startOf(each + 1)),
        );
        const { schedule, lr = run.lr, rescale } = parts[index];
        const context: ScheduleContext = {
          ...run,
          lr,
          totalUpdates: rescale ? () => lengthOf(index) : total,
        };
        return schedules.create(schedule)(context)(rescale ? Math.max(0, update - startOf(index)) : update);
      };
    };
  },
});
