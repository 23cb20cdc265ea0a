// Schedules that hold a rate for a while, and the one that strings others together.
import * as z from 'zod';
import { range, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { metricLink } from '../../common/links.ts';
import { count, countFromZero, direction, nonNegative, positive, share } from '../../common/schema.ts';
import { type Course, checkNoTotal, schedules, totalOption, warmupOptions, withWarmup } from './schedule.ts';
import { improves } from './scores.ts';

const DEFAULT_FACTOR = 0.1;

const factor = positive.default(DEFAULT_FACTOR).describe('What each drop multiplies the rate by.');
const scales = z.array(nonNegative).min(1).optional();

function checkScalesAlone(options: { scales?: number[]; factor: number }): void {
  if (options.scales && options.factor !== DEFAULT_FACTOR)
    throw new UserError('`scales` gives every rate, so `factor` would do nothing.', ['factor']);
}

schedules.define({
  type: 'constant',
  version: 1,
  description: "The optimizer's rate.",
  options: warmupOptions,
  create: (options) =>
    withWarmup(
      options,
      ({ lr }) =>
        () =>
          lr,
    ),
});

schedules.define({
  type: 'step',
  version: 1,
  description: 'Drops at even intervals. Give one of `everyEpochs`, `everyUpdates`, `drops` and `scales`.',
  options: {
    everyEpochs: count.optional(),
    everyUpdates: count.optional(),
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
    return withWarmup(options, (course) => (update) => {
      if (everyEpochs) return course.lr * options.factor ** Math.floor((course.epoch - 1) / everyEpochs);
      if (everyUpdates) return course.lr * options.factor ** Math.floor(update / everyUpdates);
      return (
        course.lr *
        levels[Math.min(levels.length - 1, Math.floor((update * levels.length) / course.totalUpdates()))]
      );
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
    scales: z
      .array(nonNegative)
      .min(1)
      .default([1])
      .describe("Multiples of the optimizer's rate, by epoch. The last one goes on."),
    annealFrom: count.optional().describe('The first epoch that drops.'),
    factor,
    warmupUpdates: countFromZero
      .default(0)
      .describe('Update n, from 1, runs at n / `warmupUpdates` of the rate.'),
  },
  create({ scales: levels, annealFrom = Number.POSITIVE_INFINITY, ...options }) {
    if (options.factor !== DEFAULT_FACTOR && !Number.isFinite(annealFrom))
      throw new UserError('Nothing drops without `annealFrom`. Add it, or remove `factor`.', ['factor']);
    return ({ lr, epoch }) =>
      (update) => {
        const last = levels[levels.length - 1];
        const scale =
          epoch < annealFrom
            ? (levels[epoch - 1] ?? last)
            : last * options.factor ** (epoch + 1 - annealFrom);
        return lr * scale * Math.min(1, (update + 1) / options.warmupUpdates);
      };
  },
});

schedules.define({
  type: 'plateau',
  version: 1,
  description: "Drops when a metric stops improving, as PyTorch's `ReduceLROnPlateau` does.",
  options: {
    metric: metricLink('feedback').describe('Such as `valid.loss`.'),
    mode: direction.optional().describe('Known metrics know theirs.'),
    factor,
    patience: countFromZero
      .default(0)
      .describe('The evaluations without improvement that pass before a drop.'),
    threshold: share.default(1e-4).describe('An improvement must exceed this share of the best score.'),
    minLr: nonNegative.default(0),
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
  schedule: schedules.schema,
  share: share.positive().optional(),
  updates: count.optional(),
  lr: nonNegative.optional(),
  rescale: z.boolean().default(true),
});

/** The first update that is not before `position`, forgiving the rounding of shares. */
function ceiling(position: number): number {
  return Math.ceil(position - 1e-6);
}

schedules.define({
  type: 'composite',
  version: 1,
  description: 'One schedule after another.',
  options: {
    parts: z
      .array(part)
      .min(2)
      .describe(
        "Each `{schedule, share or updates, lr, rescale=true}`. The last needs no length. `lr` stands in for the optimizer's. A part sees itself as the whole run, unless `rescale` is false.",
      ),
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
        const course: Course = { ...run, lr, totalUpdates: rescale ? () => lengthOf(index) : total };
        return schedules.create(schedule)(course)(rescale ? Math.max(0, update - startOf(index)) : update);
      };
    };
  },
});
