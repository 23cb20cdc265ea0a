// Metrics of a model's scores against the targets.
import * as z from 'zod';
import { mean, range, sum } from '../../common/collections.ts';
import { count } from '../../common/schema.ts';
import { type Column, hasOwnIds, isByToken, outputCount, paddingOf, UNKNOWN } from '../../data/columns.ts';
import { argMax, takeRows } from '../../tensors/arrays.ts';
import { type Metric, metrics, type Predictions, ratioMetric } from './metric.ts';

/** The scores and the right class of each sample, or of each token that is not padding. */
function* decisions(
  { output, targets }: Predictions,
  column: Column,
): Generator<[scores: ArrayLike<number>, label: number]> {
  const width = output.values.length / targets.values.length;
  for (const [row, label] of targets.values.entries()) {
    if (isByToken(column) && label === paddingOf(column)) continue;
    const scores = output.values.subarray(row * width, (row + 1) * width);
    // A single output for two classes is the second one's logit.
    yield [width === 1 && outputCount(column) === 2 ? [0, scores[0]] : scores, label];
  }
}

/** The terms of a mean of `measure` over the samples or the tokens. */
function meanOf(measure: (scores: ArrayLike<number>, label: number) => number) {
  return (predictions: Predictions, column: Column): [number, number][] =>
    Array.from(decisions(predictions, column), (decision) => [measure(...decision), 1]);
}

/** Of equal scores the first counts as higher, as with argmax. NaN is never right. */
function isInTop(k: number, scores: ArrayLike<number>, label: number): boolean {
  let higher = 0;
  for (let other = 0; other < scores.length; other++) {
    if (scores[other] > scores[label] || (scores[other] === scores[label] && other < label)) higher++;
  }
  return higher < k && !Number.isNaN(scores[label]);
}

function topK(name: string, k: number): Metric {
  const hits = meanOf((scores, label) => +isInTop(k, scores, label));
  return ratioMetric(name, 'max', ['classes', 'text', 'tags'], hits);
}

metrics.define({
  type: 'accuracy',
  version: 1,
  description:
    'The share of samples, or of tokens, whose class scores highest. Always reported for classes and text.',
  options: {},
  create: () => topK('accuracy', 1),
});

metrics.define({
  type: 'topK',
  version: 1,
  description: 'The share whose class is among the `k` highest. Reported as `top5`, for example.',
  options: { k: count.default(5).describe('The right class must be among this many.') },
  create: ({ k }) => topK(`top${k}`, k),
});

metrics.define({
  type: 'exactMatch',
  version: 1,
  description:
    'The share of texts in which every right token scores highest. Greedy decoding gets just these right, and this takes one pass.',
  options: {},
  create: () =>
    ratioMetric('exactMatch', 'max', ['text'], ({ output, targets }, column) =>
      range(targets.shape[0]).map((row) => {
        const sample = { output: takeRows(output, [row]), targets: takeRows(targets, [row]) };
        const tokens = [...decisions(sample, column)];
        // UNKNOWN stands for a token that the model lacks, so predicting it is no match.
        const unknown = hasOwnIds(column) ? undefined : UNKNOWN;
        return [+tokens.every(([scores, label]) => label !== unknown && isInTop(1, scores, label)), 1];
      }),
    ),
});

function negativeLogLikelihood(scores: ArrayLike<number>, label: number): number {
  const top = scores[argMax(scores)];
  let total = 0;
  for (let other = 0; other < scores.length; other++) total += Math.exp(scores[other] - top);
  return top + Math.log(total) - scores[label];
}

function surprisalTerms(predictions: Predictions, column: Column): [number, number][] {
  const { surprisals, targets } = predictions;
  if (!surprisals) return meanOf(negativeLogLikelihood)(predictions, column);
  return Array.from(targets.values, (label, at) =>
    label === paddingOf(column) ? [0, 0] : [surprisals.values[at], 1],
  );
}

metrics.define({
  type: 'perplexity',
  version: 1,
  description: 'e to the mean cross entropy of a token, with no smoothing. Always reported for text.',
  options: {},
  create: () => ratioMetric('perplexity', 'min', ['text', 'classes'], surprisalTerms, Math.exp),
});

metrics.define({
  type: 'mae',
  version: 1,
  description: 'The mean absolute error.',
  options: {},
  create: () =>
    ratioMetric('mae', 'min', ['values'], ({ output, targets }) =>
      Array.from(output.values, (value, at) => [Math.abs(value - targets.values[at]), 1]),
    ),
});

interface Tally {
  hits: number;
  predicted: number;
  actual: number;
}

/** With float targets, each output is a label of its own, which is predicted when its logit is above 0. */
function countInto(tallies: Tally[], predictions: Predictions, column: Column): void {
  const note = (label: number, predicted: boolean, actual: boolean): void => {
    tallies[label].hits += +(predicted && actual);
    tallies[label].predicted += +predicted;
    tallies[label].actual += +actual;
  };
  if (column.kind === 'values') {
    for (const [at, logit] of predictions.output.values.entries())
      note(at % tallies.length, logit > 0, predictions.targets.values[at] > 0.5);
    return;
  }
  for (const [scores, label] of decisions(predictions, column)) {
    const chosen = argMax(scores);
    note(chosen, true, chosen === label);
    if (chosen !== label) note(label, false, true);
  }
}

const FROM_TALLY: Record<string, (tally: Tally) => number> = {
  precision: ({ hits, predicted }) => hits / predicted || 0,
  recall: ({ hits, actual }) => hits / actual || 0,
  f1: ({ hits, predicted, actual }) => (2 * hits) / (predicted + actual) || 0,
};

for (const [type, score] of Object.entries(FROM_TALLY)) {
  metrics.define({
    type,
    version: 1,
    description: `The ${type === 'f1' ? 'F1 score' : type}, for classes or for multi-label float targets.`,
    options: {
      average: z
        .enum(['macro', 'micro', 'weighted'])
        .default('macro')
        .describe(
          'The score is averaged as in scikit-learn, over the classes that occur or are predicted, or over all labels.',
        ),
    },
    create: ({ average }) => ({
      reports: { [type]: 'max' },
      takes: ['classes', 'values'],
      versionFor: ({ kind }) => (kind === 'values' && average !== 'micro' ? 2 : 1),
      start(column) {
        const tallies = range(outputCount(column)).map(() => ({ hits: 0, predicted: 0, actual: 0 }));
        const total = (field: keyof Tally): number => sum(tallies.map((tally) => tally[field]));
        const counts = ({ predicted, actual }: Tally): boolean =>
          column.kind === 'values' || predicted + actual > 0;
        const averages = {
          macro: () => mean(tallies.filter(counts).map(score)),
          micro: () => score({ hits: total('hits'), predicted: total('predicted'), actual: total('actual') }),
          weighted: () => sum(tallies.map((tally) => score(tally) * tally.actual)) / total('actual') || 0,
        };
        return {
          add: (predictions) => countInto(tallies, predictions, column),
          result: () => ({ metrics: { [type]: averages[average]() } }),
        };
      },
    }),
  });
}

metrics.define({
  type: 'confusion',
  version: 1,
  description:
    'The output `confusion`: JSON with `classes`, and `counts` by true class and then by predicted class.',
  options: {},
  create: () => ({
    reports: {},
    takes: ['classes'],
    files: ['confusion'],
    start(column) {
      const classes = column.kind === 'classes' ? column.names : [];
      const counts = classes.map(() => classes.map(() => 0));
      return {
        add(predictions) {
          for (const [scores, label] of decisions(predictions, column)) counts[label][argMax(scores)]++;
        },
        result: () => ({ files: { 'confusion.json': `${JSON.stringify({ classes, counts })}\n` } }),
      };
    },
  }),
});
