// A split as training and evaluation see it. storage/ says how it is kept.
import { remember } from '../../common/collections.ts';
import type { NdArray } from '../../tensors/arrays.ts';
import type { Columns, Lengths } from '../columns.ts';

/** By port, and `targets`: the arrays that stand for one value. modalities/ says which those are. */
export type StoredSample = Record<string, NdArray[]>;

export interface Split extends Columns {
  count: number;
  /** For a table: the columns whose cells are stored. */
  cells?: string[];
  labels?: NdArray;
  /** For text: each sample's input length, and then its target length. */
  lengths?: ArrayLike<number>;
  /** For rows with no target that were set apart: where each stands among the rows of its files, from 0. */
  places?: ArrayLike<number>;
  /** How much of it stays in memory. */
  bytesHeld: number;
  /** The arrays are not the caller's to change. */
  read(samples: readonly number[]): StoredSample[];
}

/** Every sample's class, numbered as the split's own targets are. */
export function labelsOf({ labels }: Split): NdArray {
  if (!labels) throw new Error('The targets of this split are not classes.');
  return labels;
}

/** A sample's input and target lengths in tokens, the end token included. 0 for what is not text. */
export function lengthsOf(
  { lengths }: Pick<Split, 'lengths'>,
  index: number,
): [input: number, target: number] {
  return lengths ? [lengths[2 * index], lengths[2 * index + 1]] : [0, 0];
}

export function countClasses(labels: Iterable<number>, classes: number): number[] {
  const counts: number[] = Array(classes).fill(0);
  for (const label of labels) counts[label]++;
  return counts;
}

export function countLengths(lengths: ArrayLike<number>): Lengths {
  const counts = new Map<string, Lengths[number]>();
  for (let index = 0; index < lengths.length / 2; index++) {
    const pair = lengthsOf({ lengths }, index);
    remember(counts, pair.join(), (): Lengths[number] => [...pair, 0])[2]++;
  }
  return [...counts.values()].sort((a, b) => a[0] - b[0] || a[1] - b[1]);
}
