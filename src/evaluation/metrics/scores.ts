// Metrics of a model's scores against the targets.
import * as z from 'zod';
import { mean, range, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { suggestion } from '../../common/format.ts';
import { count } from '../../common/schema.ts';
import { type Column, outputCount } from '../../data/columns.ts';
import { className } from '../../data/formats/names.ts';
import { argMax } from '../../tensors/arrays.ts';
import { type Decision, decisions, isExactMatch, isInTop, negativeLogLikelihood } from './decisions.ts';
import { type Meter, type Metric, metrics, type Predictions, ratioMetric } from './metric.ts';
import { FROM_TALLY, type Tally } from './tallies.ts';

/** The terms of a mean of `measure` over the samples or the tokens. */
function meanOf(measure: (decision: Decision) => number) {
  return (predictions: Predictions, column: Column): [number, number][] =>
    decisions(predictions, column).map((decision) => [measure(decision), 1]);
}

function topK(name: string, k: number): Metric {
  const hits = meanOf((decision) => +isInTop(k, decision));
  return ratioMetric(name, 'max', ['classes', 'text', 'tags', 'masks'], hits);
}

metrics.define({
  type: 'accuracy',
  version: 1,
  description:
    'The share of samples, tokens or pixels whose class scores highest. Always reported for classes, text and masks.',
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
    ratioMetric('exactMatch', 'max', ['text'], (predictions, column) =>
      range(predictions.targets.shape[0]).map((row) => [
        +isExactMatch(decisions(predictions, column, row), column),
        1,
      ]),
    ),
});

metrics.define({
  type: 'perplexity',
  version: 1,
  description: 'e to the mean cross entropy of a token, with no smoothing. Always reported for text.',
  options: {},
  create: () =>
    ratioMetric('perplexity', 'min', ['text', 'classes'], meanOf(negativeLogLikelihood), Math.exp),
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

/** With float targets, each output is a label of its own, which is predicted when its logit is above 0. */
export function countInto(tallies: Tally[], predictions: Predictions, column: Column): void {
  const note = (label: number, predicted: boolean, actual: boolean): void => {
    tallies[label].hits += +(predicted && actual);
    tallies[label].predicted += +predicted;
    tallies[label].actual += +actual;
  };
  if (column.kind === 'values') {
    for (const [at, logit] of predictions.output.values.entries())
      note(
        at % tallies.length,
        (predictions.decided?.values[at] ?? logit) > 0,
        predictions.targets.values[at] > 0.5,
      );
    return;
  }
  for (const { scores, label, chosen = argMax(scores) } of decisions(predictions, column)) {
    note(chosen, true, chosen === label);
    if (chosen !== label) note(label, false, true);
  }
}

/** Tallies each class, and gives them all to `score` at the end. */
function tallyMeter(name: string, column: Column, score: (tallies: Tally[]) => number): Meter {
  const tallies = range(outputCount(column)).map(() => ({ hits: 0, predicted: 0, actual: 0 }));
  return {
    add: (predictions) => countInto(tallies, predictions, column),
    result: () => ({ metrics: { [name]: score(tallies) } }),
  };
}

function totalOf(tallies: readonly Tally[]): Tally {
  const total = (field: keyof Tally): number => sum(tallies.map((tally) => tally[field]));
  return { hits: total('hits'), predicted: total('predicted'), actual: total('actual') };
}

export function classNumber(column: Column, name: string, option = 'class'): number {
  const names = 'names' in column ? column.names : [];
  if (names.includes(name)) return names.indexOf(name);
  throw new UserError(`The model has no class "${name}". ${suggestion(name, names)}`, [option]);
}

for (const [type, score] of Object.entries(FROM_TALLY)) {
  metrics.define({
    type,
    version: 1,
    description: `The ${type === 'f1' ? 'F1 score' : type}, for classes or for multi-label float targets.`,
    options: {
      average: z
        .enum(['macro', 'micro', 'weighted'])
        .optional()
        .describe(
          'The score is averaged as in scikit-learn, over the classes that occur or are predicted, or over all labels. Default: `macro`.',
        ),
      class: className
        .optional()
        .describe("Only this class is scored, as with scikit-learn's `binary` average."),
    },
    derive: (given) => (given.class === undefined ? { average: given.average ?? 'macro' } : {}),
    create({ average, class: only }) {
      if (average && only !== undefined)
        throw new UserError('The score of one `class` is not averaged. Remove this.', ['average']);
      function scoreOf(tallies: Tally[], column: Column): number {
        if (only !== undefined) return score(tallies[classNumber(column, only)]);
        if (average === 'micro') return score(totalOf(tallies));
        if (average === 'weighted')
          return sum(tallies.map((tally) => score(tally) * tally.actual)) / totalOf(tallies).actual || 0;
        const counted = tallies.filter(
          ({ predicted, actual }) => column.kind === 'values' || predicted + actual > 0,
        );
        return mean(counted.map(score));
      }
      return {
        reports: { [type]: 'max' },
        takes: only === undefined ? ['classes', 'tags', 'masks', 'values'] : ['classes', 'tags', 'masks'],
        versionFor: ({ kind }) => (kind === 'values' && average !== 'micro' ? 2 : 1),
        check(targets) {
          if (only !== undefined) classNumber(targets, only);
        },
        start: (column) => tallyMeter(type, column, (tallies) => scoreOf(tallies, column)),
      };
    },
  });
}

export function matthews(tallies: readonly Tally[]): number {
  const { hits, actual: count } = totalOf(tallies);
  const dot = (a: keyof Tally, b: keyof Tally): number => sum(tallies.map((tally) => tally[a] * tally[b]));
  const spread = (count ** 2 - dot('predicted', 'predicted')) * (count ** 2 - dot('actual', 'actual'));
  return spread > 0 ? (hits * count - dot('predicted', 'actual')) / Math.sqrt(spread) : 0;
}

metrics.define({
  type: 'matthews',
  version: 1,
  description:
    "Matthews' correlation coefficient, as scikit-learn's. It is 0 if only one class occurs or is predicted.",
  options: {},
  create: () => ({
    reports: { matthews: 'max' },
    takes: ['classes', 'tags', 'masks'],
    start: (column) => tallyMeter('matthews', column, matthews),
  }),
});

metrics.define({
  type: 'confusion',
  version: 1,
  description:
    'The output `confusion`: JSON with `classes`, and `counts` by true class and then by predicted class.',
  options: {},
  create: () => ({
    reports: {},
    takes: ['classes', 'tags', 'masks'],
    files: ['confusion'],
    start(column) {
      const classes = 'names' in column ? column.names : [];
      const counts = classes.map(() => classes.map(() => 0));
      return {
        add(predictions) {
          for (const { scores, label, chosen = argMax(scores) } of decisions(predictions, column))
            counts[label][chosen]++;
        },
        result: () => ({ files: { 'confusion.json': `${JSON.stringify({ classes, counts })}\n` } }),
      };
    },
  }),
});
