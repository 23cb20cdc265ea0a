// How well a model's scores put the positive samples before the others, whatever the threshold.
import * as z from 'zod';
import { mean, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import type { Column } from '../../data/columns.ts';
import { className } from '../../data/formats/names.ts';
import { type Metric, metrics } from './metric.ts';
import { classNumber } from './scores.ts';
import { cutsOf, positivesIn, ranksOf, type Series, seriesMetric } from './series.ts';

/** The share of the pairs of a positive and a negative sample that are in the right order. NaN if there is no pair. */
function auroc({ given, wanted }: Series): number {
  const positives = ranksOf(given).filter((_, at) => wanted[at] > 0.5);
  const pairs = positives.length * (given.length - positives.length);
  if (pairs === 0) return Number.NaN;
  return (sum(positives) - (positives.length * (positives.length + 1)) / 2) / pairs;
}

/** The precision at each threshold, weighted by the recall that it adds. With no positive sample it is 0. */
function averagePrecision(series: Series): number {
  if (series.given.some(Number.isNaN)) return Number.NaN;
  const cuts = cutsOf(series);
  const terms = cuts.map(
    ({ hits, predicted }, at) => ((hits - (cuts[at - 1]?.hits ?? 0)) * hits) / predicted,
  );
  return sum(terms) / (positivesIn(series) || 1);
}

/** Of two classes, the one that their names mark as positive. */
export function positiveClass(names: readonly string[]): string | undefined {
  const spelled = names.map((name) => name.toLowerCase());
  const pair = [
    ['0', '1'],
    ['-1', '1'],
    ['false', 'true'],
  ].find((each) => `${each}` === `${spelled.toSorted()}`);
  return pair && names[spelled.indexOf(pair[1])];
}

const options = {
  average: z
    .enum(['macro', 'micro', 'weighted'])
    .optional()
    .describe('How the classes or labels are averaged, as in scikit-learn. Default: `macro`.'),
  class: className.optional().describe('Only this class is scored, against the rest.'),
};

type Options = z.output<z.ZodObject<typeof options>>;

function averaged(score: (series: Series) => number, all: Series[], how: Options['average']): number {
  if (how === 'micro') {
    const [given, wanted] = [all.flatMap((each) => each.given), all.flatMap((each) => each.wanted)];
    return score({ given, wanted });
  }
  if (how !== 'weighted') return mean(all.map(score));
  // A class with no sample weighs nothing, even if its score is NaN.
  const present = all.filter((series) => positivesIn(series) > 0);
  const total = sum(present.map(positivesIn));
  return sum(present.map((series) => score(series) * positivesIn(series))) / (total || 1);
}

/** `usual` gives the class to score if the options name neither one nor an average. */
function rankingMetric(
  name: string,
  score: (series: Series) => number,
  { average, class: given }: Options,
  usual?: (column: Column) => string | undefined,
): Metric {
  if (average && given !== undefined)
    throw new UserError('The score of one `class` is not averaged. Remove this.', ['average']);
  function numberIn(column: Column): number | undefined {
    const only = given ?? (average ? undefined : usual?.(column));
    return only === undefined ? undefined : classNumber(column, only);
  }
  const metric = seriesMetric(
    name,
    given === undefined ? ['classes', 'values'] : ['classes'],
    (all, column) => {
      const only = numberIn(column);
      return only === undefined ? averaged(score, all, average) : score(all[only]);
    },
  );
  return {
    ...metric,
    check(targets, data) {
      metric.check?.(targets, data);
      numberIn(targets);
    },
  };
}

metrics.define({
  type: 'auroc',
  version: 2,
  description:
    'The area under the ROC curve: the mean over the classes, each against the rest, or over the labels of multi-label targets.',
  options,
  derive: ({ average, class: only }) =>
    average === 'macro' && only === undefined ? { average: undefined } : {},
  create: (given) => rankingMetric('auroc', auroc, given),
});

/** The two classes have different scores, and their mean is not what anybody reports. */
function positiveOfTwo(column: Column): string | undefined {
  if (column.kind !== 'classes' || column.names.length !== 2) return undefined;
  const positive = positiveClass(column.names);
  if (positive !== undefined) return positive;
  throw new UserError(
    `Say which of ${listed(column.names)} is the positive class, as in {type: averagePrecision, class: ${column.names[1]}}.`,
  );
}

metrics.define({
  type: 'averagePrecision',
  version: 2,
  description:
    "scikit-learn's average precision, which sums up the curve of precision against recall. Of two classes, the positive one is scored.",
  options,
  create: (given) => rankingMetric('averagePrecision', averagePrecision, given, positiveOfTwo),
});
