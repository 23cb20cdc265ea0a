// For what compares all of a split's outputs with one another, and so keeps them.
import { range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { type Column, describeColumn, outputCount } from '../../data/columns.ts';
import { argMax } from '../../tensors/arrays.ts';
import { decisions, logSumExp } from './decisions.ts';
import type { Metric, Predictions } from './metric.ts';

/** What one output gave for each sample, and what it should have. */
export interface Series {
  given: number[];
  wanted: number[];
}

/** From 1. Equal values share the mean of their ranks. */
export function ranksOf(values: readonly number[]): number[] {
  if (values.some(Number.isNaN)) return values.map(() => Number.NaN);
  const order = range(values.length).sort((a, b) => values[a] - values[b]);
  const ranks: number[] = Array(values.length).fill(0);
  for (let start = 0, end = 0; start < order.length; start = end) {
    while (values[order[end]] === values[order[start]]) end++;
    for (const at of order.slice(start, end)) ranks[at] = (start + 1 + end) / 2;
  }
  return ranks;
}

/** What becomes of the samples if those whose score is at least `lowest` are called positive. */
export interface Cut {
  lowest: number;
  /** The positive samples among them, and all of them. */
  hits: number;
  predicted: number;
}

/** One for each score that occurs, from the highest down. */
export function cutsOf({ given, wanted }: Series): Cut[] {
  const order = range(given.length).sort((a, b) => given[b] - given[a]);
  const cuts: Cut[] = [];
  let hits = 0;
  for (const [place, at] of order.entries()) {
    if (wanted[at] > 0.5) hits++;
    if (given[order[place + 1]] !== given[at]) cuts.push({ lowest: given[at], hits, predicted: place + 1 });
  }
  return cuts;
}

export function positivesIn({ wanted }: Series): number {
  return wanted.filter((value) => value > 0.5).length;
}

/** For each class. They order samples as its probability does, and do not round to 1 where the model is sure. */
export function logOdds(scores: ArrayLike<number>, { output, isSigmoid }: Predictions): number[] {
  const all = Array.from(scores);
  // A single output for two classes is the same under both activations.
  if (isSigmoid && output.shape[1] > 1) return all;
  const [top, total] = [argMax(all), logSumExp(all)];
  return all.map((score, own) => {
    const isExact = own === top || all.length === 2;
    return (
      score - (isExact ? logSumExp(all.toSpliced(own, 1)) : total + Math.log1p(-Math.exp(score - total)))
    );
  });
}

export function addTo(all: readonly Series[], predictions: Predictions, column: Column): void {
  if (column.kind === 'values') {
    for (const [at, value] of predictions.output.values.entries()) {
      all[at % all.length].given.push(value);
      all[at % all.length].wanted.push(predictions.targets.values[at]);
    }
    return;
  }
  for (const { scores, label } of decisions(predictions, column)) {
    for (const [own, odds] of logOdds(scores, predictions).entries()) {
      all[own].given.push(odds);
      all[own].wanted.push(+(own === label));
    }
  }
}

export function emptySeries(count: number): Series[] {
  return range(count).map(() => ({ given: [], wanted: [] }));
}

/** `score` gets a series for each of the model's outputs. */
export function seriesMetric(
  name: string,
  takes: Metric['takes'],
  score: (all: Series[], column: Column) => number,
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
      const all = emptySeries(outputCount(column));
      return {
        add: (predictions) => addTo(all, predictions, column),
        result: () => ({ metrics: { [name]: score(all, column) } }),
      };
    },
  };
}
