// Sums up a model's mistakes while it is validated. Neither its memory nor its result grows with the data.
import { range } from '../../common/collections.ts';
import { type Column, outputCount } from '../../data/columns.ts';
import { isSigmoidLoss } from '../../models/definition.ts';
import type { Output } from '../../models/network.ts';
import { probabilityOf } from '../../models/thresholds.ts';
import { rowOf, type Values } from '../../tensors/arrays.ts';
import { logSumExp } from '../metrics/decisions.ts';
import type { Predictions } from '../metrics/metric.ts';
import { countInto } from '../metrics/scores.ts';
import { FROM_TALLY, type Tally } from '../metrics/tallies.ts';
import { shortened } from '../showing/text-list.ts';
import type { Example, Mistakes } from './mistakes.ts';

const MOST = {
  examples: 12,
  classes: 1000,
  inMatrix: 30,
  points: 300,
  outputs: 4,
  listed: 8,
  characters: 60,
};

export interface MistakeFinder {
  /** `total` samples are scored in all. */
  add(predictions: Predictions, samples: readonly number[], total: number): void;
  result(): Mistakes;
}

/** Tells of one wrong sample. It is described only if it is among the worst so far. */
type Offer = (badness: number, describe: () => Omit<Example, 'sample'>) => void;

interface Judge {
  /** Gives the function that looks at one of the batch's samples. */
  batch(predictions: Predictions, total: number): (row: number, offer: Offer) => void;
  result(): Omit<Mistakes, 'samples' | 'worst'>;
}

const rounded = (value: number): number => Number(value.toPrecision(5));

function listOf(items: readonly (string | number)[]): string {
  const shown = items.slice(0, MOST.listed).join(', ');
  return items.length > MOST.listed ? `${shown}, …` : shown || 'none';
}

const emptyTallies = (count: number): Tally[] =>
  range(count).map(() => ({ hits: 0, predicted: 0, actual: 0 }));

function classFigures(
  tallies: readonly Tally[],
  names: readonly string[],
): Pick<Mistakes, 'classes' | 'classCount'> {
  // A class that neither occurs nor is predicted has no figures.
  const merit = (tally: Tally): number => (tally.actual + tally.predicted > 0 ? FROM_TALLY.f1(tally) : 2);
  const kept = range(tallies.length)
    .sort((a, b) => merit(tallies[a]) - merit(tallies[b]))
    .slice(0, MOST.classes)
    .sort((a, b) => a - b);
  return {
    classes: kept.map((label) => ({ name: names[label], ...tallies[label] })),
    classCount: names.length,
  };
}

/** Counts of pairs of classes, each under `wanted * classes + chosen`. */
type Pairs = Map<number, number>;

const commonestFirst = (pairs: Pairs): number[] =>
  [...pairs].sort((a, b) => b[1] - a[1] || a[0] - b[0]).map(([pair]) => pair);

function confusionOf(
  tallies: readonly Tally[],
  confused: Pairs,
  names: readonly string[],
): Mistakes['confusion'] {
  const width = names.length;
  const involved = commonestFirst(confused).flatMap((pair) => [Math.floor(pair / width), pair % width]);
  const shown = [...new Set([...involved, ...range(width)])].slice(0, MOST.inMatrix).sort((a, b) => a - b);
  const countOf = (wanted: number, chosen: number): number =>
    wanted === chosen ? tallies[wanted].hits : (confused.get(wanted * width + chosen) ?? 0);
  return {
    names: shown.map((label) => names[label]),
    counts: shown.map((wanted) => shown.map((chosen) => countOf(wanted, chosen))),
    totals: shown.map((label) => tallies[label].actual),
  };
}

/** As `argMax`, but without a view of the scores, which would take longer than the search for each pixel of a mask. */
function likeliest(scores: Values, start: number, width: number, classes: number): number {
  if (width < classes) return +(scores[start] > 0);
  let best = start;
  for (let at = start + 1; at < start + width; at++) if (scores[at] > scores[best]) best = at;
  return best - start;
}

/** A sample has one class, or one for each word or pixel. The surer the model is of a wrong class, the worse. */
function classJudge(names: readonly string[], hasOneClass: boolean, isSigmoid: boolean): Judge {
  const [tallies, confused] = [emptyTallies(names.length), new Map() as Pairs];
  const count = (pairs: Pairs, pair: number): unknown => pairs.set(pair, (pairs.get(pair) ?? 0) + 1);
  const named = (pair: number): Pick<Example, 'wanted' | 'predicted'> => ({
    wanted: names[Math.floor(pair / names.length)],
    predicted: names[pair % names.length],
  });
  return {
    batch({ output, targets, decided }) {
      const [width, length] = [output.values.length / targets.values.length, rowOf(targets, 0).length];
      // A single output for two classes is the second one's logit.
      const scoresAt = (at: number): ArrayLike<number> =>
        width < names.length ? [0, output.values[at]] : output.values.subarray(at * width, (at + 1) * width);
      return (row, offer) => {
        const own: Pairs = new Map();
        let [wrong, scored] = [0, 0];
        for (let at = row * length; at < (row + 1) * length; at++) {
          const label = targets.values[at];
          if (label < 0) continue;
          const chosen = decided?.values[at] ?? likeliest(output.values, at * width, width, names.length);
          scored++;
          tallies[label].actual++;
          tallies[chosen].predicted++;
          if (chosen === label) tallies[label].hits++;
          else {
            wrong++;
            count(own, label * names.length + chosen);
            count(confused, label * names.length + chosen);
          }
        }
        if (wrong === 0) return;
        if (!hasOneClass)
          return offer(wrong, () => ({ ...named(commonestFirst(own)[0]), wrong: [wrong, scored] }));
        const [scores, [pair]] = [scoresAt(row), own.keys()];
        const [total, chosen] = [logSumExp(scores), scores[pair % names.length]];
        const probability = isSigmoid && width > 1 ? probabilityOf(chosen) : Math.exp(chosen - total);
        offer(total - scores[targets.values[row]], () => ({
          ...named(pair),
          probability: rounded(probability),
        }));
      };
    },
    result: () => ({ ...classFigures(tallies, names), confusion: confusionOf(tallies, confused, names) }),
  };
}

function labelJudge(column: Column, width: number): Judge {
  const tallies = emptyTallies(width);
  return {
    batch(predictions) {
      countInto(tallies, predictions, column);
      const { output, targets, decided = output } = predictions;
      return (row, offer) => {
        const [logits, wanted, chosen] = [output, targets, decided].map((array) => rowOf(array, row));
        let [wrong, badness] = [0, 0];
        for (let label = 0; label < width; label++) {
          if (chosen[label] > 0 === wanted[label] > 0.5) continue;
          wrong++;
          badness += wanted[label] > 0.5 ? -logits[label] : logits[label];
        }
        if (wrong === 0) return;
        offer(badness, () => ({
          wanted: listOf(range(width).filter((label) => wanted[label] > 0.5)),
          predicted: listOf(range(width).filter((label) => chosen[label] > 0)),
        }));
      };
    },
    result: () => classFigures(tallies, range(width).map(String)),
  };
}

function numberJudge(width: number): Judge {
  const points = range(Math.min(width, MOST.outputs)).map((): [number, number][] => []);
  let seen = 0;
  return {
    batch:
      ({ output, targets }, total) =>
      (row, offer) => {
        const [predicted, wanted] = [rowOf(output, row), rowOf(targets, row)];
        let error = 0;
        for (let at = 0; at < width; at++) error += (predicted[at] - wanted[at]) ** 2;
        // Spread evenly over the split.
        const isDrawn = (seen++ * MOST.points) % total < MOST.points;
        if (isDrawn && Number.isFinite(error))
          for (const [at, each] of points.entries()) each.push([rounded(wanted[at]), rounded(predicted[at])]);
        const inWords = (values: ArrayLike<number>): string => listOf(Array.from(values, rounded));
        if (error > 0) offer(error, () => ({ wanted: inWords(wanted), predicted: inWords(predicted) }));
      },
    result: () => ({ points }),
  };
}

function judgeFor(column: Column | undefined, loss: { type: string }): Judge | undefined {
  if (column && 'names' in column) {
    const names = column.names.map((name) => shortened(name, MOST.characters));
    return classJudge(names, column.kind === 'classes', isSigmoidLoss(loss));
  }
  // Soft targets are no quantities, and nor are logits.
  if (column?.kind !== 'values' || column.shape.length !== 1 || loss.type === 'crossEntropy')
    return undefined;
  return isSigmoidLoss(loss) ? labelJudge(column, column.shape[0]) : numberJudge(column.shape[0]);
}

/** A plugin's loss may compare its targets with an output of quite another shape. */
function fitsTargets({ shape, columns: { targets } }: Output): boolean {
  if (!targets) return false;
  const [width, wanted] = [shape[shape.length - 1], outputCount(targets)];
  const hasManyTargets = targets.kind !== 'classes' && targets.kind !== 'values';
  const isSingleLogit = 'names' in targets && width === 1 && wanted === 2;
  return (width === wanted || isSingleLogit) && shape.length > 1 === hasManyTargets;
}

/** Nothing for targets whose mistakes it cannot show, such as texts. `loss` is what the model was trained with. */
export function mistakeFinder(output: Output, loss: { type: string }): MistakeFinder | undefined {
  const judge = fitsTargets(output) ? judgeFor(output.columns.targets, loss) : undefined;
  if (!judge) return undefined;
  const worst: { badness: number; example: Example }[] = [];
  let count = 0;
  return {
    add(predictions, samples, total) {
      count += samples.length;
      const look = judge.batch(predictions, total);
      for (const [row, sample] of samples.entries())
        look(row, (badness, describe) => {
          const place = worst.findLastIndex((each) => each.badness >= badness) + 1;
          if (place >= MOST.examples || !Number.isFinite(badness)) return;
          worst.splice(place, 0, { badness, example: { sample, ...describe() } });
          worst.splice(MOST.examples);
        });
    },
    result: () => ({ samples: count, worst: worst.map(({ example }) => example), ...judge.result() }),
  };
}
