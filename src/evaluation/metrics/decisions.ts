// A batch's predictions, one sample or token at a time.
import { type Column, hasOwnIds, isByToken, outputCount, paddingOf, UNKNOWN } from '../../data/columns.ts';
import { argMax } from '../../tensors/arrays.ts';
import type { Predictions } from './metric.ts';

export interface Decision {
  scores: ArrayLike<number>;
  /** The right class. */
  label: number;
  /** Its negative log-probability, if the runtime has computed that. */
  surprisal?: number;
  /** The class that the model's threshold chooses, if it has one. */
  chosen?: number;
}

/** For each sample, or each token that is scored. With `row`, only for that sample's tokens. */
export function decisions(
  { output, targets, surprisals, decided }: Predictions,
  column: Column,
  row?: number,
): Decision[] {
  const count = targets.values.length;
  const [width, length] = [output.values.length / count, count / targets.shape[0]];
  const [start, end] = row === undefined ? [0, count] : [row * length, (row + 1) * length];
  const found: Decision[] = [];
  for (let at = start; at < end; at++) {
    const label = targets.values[at];
    if (isByToken(column) && label === paddingOf(column)) continue;
    const given = output.values.subarray(at * width, (at + 1) * width);
    // A single output for two classes is the second one's logit.
    const scores = width === 1 && outputCount(column) === 2 ? [0, given[0]] : given;
    found.push({ scores, label, surprisal: surprisals?.values[at], chosen: decided?.values[at] });
  }
  return found;
}

/** Of equal scores the first counts as higher, as with argmax. NaN is never right. */
export function isInTop(k: number, { scores, label, chosen }: Decision): boolean {
  const own = scores[label];
  if (k === 1 && chosen !== undefined) return chosen === label && !Number.isNaN(own);
  let higher = 0;
  for (let other = 0; other < scores.length && higher < k; other++) {
    if (scores[other] > own || (scores[other] === own && other < label)) higher++;
  }
  return higher < k && !Number.isNaN(own);
}

export function logSumExp(scores: ArrayLike<number>): number {
  const top = scores[argMax(scores)];
  let total = 0;
  for (let other = 0; other < scores.length; other++) total += Math.exp(scores[other] - top);
  return top + Math.log(total);
}

export function negativeLogLikelihood({ scores, label, surprisal }: Decision): number {
  return surprisal ?? logSumExp(scores) - scores[label];
}

/** Whether greedy decoding writes just these tokens. UNKNOWN stands for one that the model lacks, so it is no match. */
export function isExactMatch(tokens: readonly Decision[], column: Column): boolean {
  const unknown = hasOwnIds(column) ? undefined : UNKNOWN;
  return tokens.every((token) => token.label !== unknown && isInTop(1, token));
}
