// Distances between frames, and how well two orders agree.
import * as z from 'zod';
import { type NdArray, takeRows } from '../../plugins/component-kit.ts';
import { dot, mean, range } from '../numbers.ts';

export const distanceOption = z
  .enum(['sqeuclidean', 'cosine'])
  .default('sqeuclidean')
  .describe('How the distance between two frames is measured.');

export type Distance = z.output<typeof distanceOption>;

/** From frame `i` of `a` to frame `j` of `b`. */
export function distanceBetween(kind: Distance, a: NdArray, i: number, b: NdArray, j: number): number {
  const width = a.shape[1];
  let [apart, product, aSquared, bSquared] = [0, 0, 0, 0];
  for (let at = 0; at < width; at++) {
    const x = a.values[i * width + at];
    const y = b.values[j * width + at];
    if (kind === 'sqeuclidean') {
      apart += (x - y) * (x - y);
    } else {
      product += x * y;
      aSquared += x * x;
      bSquared += y * y;
    }
  }
  return kind === 'sqeuclidean' ? apart : 1 - product / (Math.sqrt(aSquared * bSquared) || 1);
}

/** For each frame of `from`, the nearest of `to`. Of equally near ones, the first. */
export function nearestFrames(kind: Distance, from: NdArray, to: NdArray): number[] {
  return range(from.shape[0]).map((frame) => {
    let [best, least] = [0, Number.POSITIVE_INFINITY];
    for (let other = 0; other < to.shape[0]; other++) {
      const distance = distanceBetween(kind, from, frame, to, other);
      if (distance < least) [best, least] = [other, distance];
    }
    return best;
  });
}

export function everyNth(frames: NdArray, stride: number): NdArray {
  const kept = range(frames.shape[0]).filter((frame) => frame % stride === 0);
  return takeRows(frames, kept);
}

/** Kendall's tau-b between `values` and their positions. NaN if they are all the same. */
export function kendallsTau(values: readonly number[]): number {
  let [balance, untied] = [0, 0];
  for (let later = 1; later < values.length; later++) {
    for (let earlier = 0; earlier < later; earlier++) {
      const step = Math.sign(values[later] - values[earlier]);
      balance += step;
      untied += Math.abs(step);
    }
  }
  return balance / Math.sqrt((untied * values.length * (values.length - 1)) / 2);
}

/** Spearman's correlation between `values` and their positions, with ties at their mean rank. 0 if they are all the same. */
export function spearman(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (values.length - 1) / 2;
  const ranks = values.map((value) => mean([sorted.indexOf(value), sorted.lastIndexOf(value)]) - middle);
  const places = values.map((_, at) => at - middle);
  return dot(ranks, places) / (Math.sqrt(dot(ranks, ranks) * dot(places, places)) || 1);
}
