// Metrics that compare all of a split's outputs with one another, and so keep them: correlations and the area under the ROC curve.
import { mean, range, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { type Column, describeColumn, outputCount } from '../../data/columns.ts';
import { argMax } from '../../tensors/arrays.ts';
import { decisions, logSumExp } from './decisions.ts';
import { type Metric, metrics, type Predictions } from './metric.ts';

/** What one output gave for each sample, and what it should have. */
interface Series {
  given: number[];
  wanted: number[];
}

/** From 1. Equal values share the mean of their ranks. */
function ranksOf(values: readonly number[]): number[] {
  if (values.some(Number.isNaN)) return values.map(() => Number.NaN);
  const order = range(values.length).sort((a, b) => values[a] - values[b]);
  const ranks: number[] = Array(values.length).fill(0);
  for (let start = 0, end = 0; start < order.length; start = end) {
    while (values[order[end]] === values[order[start]]) end++;
    for (const at of order.slice(start, end)) ranks[at] = (start + 1 + end) / 2;
  }
  return ranks;
}

function pearson({ given, wanted }: Series): number {
  const [a, b] = [given, wanted].map((values) => {
    const middle = mean(values);
    return values.map((value) => value - middle);
  });
  const dot = (x: number[], y: number[]): number => sum(x.map((value, at) => value * y[at]));
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
}

function spearman({ given, wanted }: Series): number {
  return pearson({ given: ranksOf(given), wanted: ranksOf(wanted) });
}

/** The share of the pairs of a positive and a negative sample that are in the right order. Nothing if there is no pair. */
function auroc({ given, wanted }: Series): number | undefined {
  const positives = ranksOf(given).filter((_, at) => wanted[at] > 0.5);
  const pairs = positives.length * (given.length - positives.length);
  return pairs > 0 ? (sum(positives) - (positives.length * (positives.length + 1)) / 2) / pairs : undefined;
}

/** For each class. They order samples as its probability does, and do not round to 1 where the model is sure. */
function logOdds(scores: ArrayLike<number>): number[] {
  const all = Array.from(scores);
  const [top, total] = [argMax(all), logSumExp(all)];
  return all.map((score, own) => {
    const isExact = own === top || all.length === 2;
    return (
      score - (isExact ? logSumExp(all.toSpliced(own, 1)) : total + Math.log1p(-Math.exp(score - total)))
    );
  });
}

function addTo(all: readonly Series[], predictions: Predictions, column: Column): void {
  if (column.kind === 'values') {
    for (const [at, value] of predictions.output.values.entries()) {
      all[at % all.length].given.push(value);
      all[at % all.length].wanted.push(predictions.targets.values[at]);
    }
    return;
  }
  for (const { scores, label } of decisions(predictions, column)) {
    for (const [own, odds] of logOdds(scores).entries()) {
      all[own].given.push(odds);
      all[own].wanted.push(+(own === label));
    }
  }
}

/** The mean of `score` over the model's outputs. */
function seriesMetric(
  name: string,
  takes: Metric['takes'],
  score: (series: Series) => number | undefined,
): Metric {
  return {
    reports: { [name]: 'max' },
    takes,
    check(targets) {
      if (targets.kind === 'values' && targets.shape.length > 1)
        throw new UserError(
          `${name} needs a number or a vector as each target, and these are ${describeColumn(targets)}.`,
        );
    },
    start(column) {
      const all = range(outputCount(column)).map((): Series => ({ given: [], wanted: [] }));
      return {
        add: (predictions) => addTo(all, predictions, column),
        result: () => ({ metrics: { [name]: mean(all.flatMap((series) => score(series) ?? [])) } }),
      };
    },
  };
}

metrics.define({
  type: 'pearson',
  version: 1,
  description: "Pearson's correlation between the predicted numbers and the targets.",
  options: {},
  create: () => seriesMetric('pearson', ['values'], pearson),
});

metrics.define({
  type: 'spearman',
  version: 1,
  description: "Spearman's correlation of ranks. Equal numbers share the mean of their ranks.",
  options: {},
  create: () => seriesMetric('spearman', ['values'], spearman),
});

metrics.define({
  type: 'auroc',
  version: 1,
  description:
    'The area under the ROC curve: the mean over the classes, each against the rest, or over the labels of multi-label targets.',
  options: {},
  create: () => seriesMetric('auroc', ['classes', 'values'], auroc),
});
