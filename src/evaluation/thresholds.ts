// Chooses the score from which on a sample counts as positive.
import { UserError } from '../common/errors.ts';
import { matthews } from './metrics/scores.ts';
import { cutsOf, positivesIn, type Series } from './metrics/series.ts';
import { FROM_TALLY, type Tally } from './metrics/tallies.ts';

const { precision, recall, f1 } = FROM_TALLY;

/** Each gets the tallies of the positive class and of the rest. */
export const OBJECTIVES = {
  f1,
  accuracy: (own, rest) => (own.hits + rest.hits) / (own.actual + rest.actual),
  balancedAccuracy: (own, rest) => (recall(own) + recall(rest)) / 2,
  matthews: (own, rest) => matthews([own, rest]),
} satisfies Record<string, (own: Tally, rest: Tally) => number>;

/** One of the three. */
export interface ThresholdRule {
  maximize?: keyof typeof OBJECTIVES;
  precision?: number;
  recall?: number;
}

function merit(rule: ThresholdRule, own: Tally, count: number): number {
  if (rule.precision) return precision(own) >= rule.precision ? recall(own) : -Infinity;
  if (rule.recall) return recall(own) >= rule.recall ? precision(own) : -Infinity;
  const [predicted, actual] = [count - own.predicted, count - own.actual];
  return OBJECTIVES[rule.maximize ?? 'f1'](own, {
    hits: predicted - (own.actual - own.hits),
    predicted,
    actual,
  });
}

/**
 * It lies halfway between two scores, so that another runtime's rounding decides the same.
 * `what` names the class or the label in messages.
 */
export function chooseThreshold(
  series: Series,
  rule: ThresholdRule,
  what: string,
): { threshold: number; tally: Tally } {
  const [count, actual] = [series.given.length, positivesIn(series)];
  if (!series.given.every(Number.isFinite))
    throw new UserError('Some outputs of the model are not finite, so it has no threshold.', ['model']);
  if (actual === 0 || actual === count)
    throw new UserError(
      `${actual === 0 ? 'No' : 'Every'} sample of the split has ${what}, so no threshold can be chosen for it. Use a split that has both kinds.`,
      ['split'],
    );
  const cuts = cutsOf(series).map((cut) => ({ ...cut, actual }));
  const merits = cuts.map((cut) => merit(rule, cut, count));
  const top = merits.reduce((a, b) => Math.max(a, b));
  // Of equally good ones the highest is taken, but at one precision a lower one finds more for nothing.
  const best = rule.recall ? merits.lastIndexOf(top) : merits.indexOf(top);
  if (top === -Infinity) {
    const most = cuts.reduce((highest, cut) => Math.max(highest, precision(cut)), 0);
    throw new UserError(
      `No threshold gives ${what} a precision of ${rule.precision}. The highest is ${Math.floor(1000 * most) / 1000}.`,
      ['precision'],
    );
  }
  const { lowest, ...tally } = cuts[best];
  return { threshold: (lowest + (cuts[best + 1]?.lowest ?? lowest - 2)) / 2, tally };
}
