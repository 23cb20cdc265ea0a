// Which samples share a batch, and in which order the batches of one pass over a split come.
import { chunks, range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { permutation, randomStream, shuffled } from '../../common/random.ts';
import type { SplitFacts } from '../columns.ts';
import { byLabel } from '../splits/holdout.ts';
import { labelsOf, lengthsOf, type Split } from '../splits/split.ts';
import { balancedOrder } from './balanced.ts';

export interface Limits {
  batchSize?: number;
  /** Padding counts: a batch costs its number of samples times the longest. */
  maxTokens?: number;
  /** A batch that is cut by a limit keeps a multiple of this many samples. */
  batchMultiple?: number;
  /** The model truncates texts to this many tokens, so no sample costs more. */
  maxLength?: number;
}

export interface Batching extends Limits {
  shuffle: boolean;
  /** The passes, from the first, in which short samples come first. */
  curriculum?: number;
  /** Repeats only this many batches, the same ones in every pass. */
  overfitBatches?: number;
  /** Leaves out a batch that is short of `batchSize`. */
  dropLast?: boolean;
  /** Each batch holds samples of one class. */
  sameClass?: boolean;
  /** The classes take turns. */
  balanceClasses?: boolean;
}

/** Cuts samples, in the order given, into batches as fairseq's `batch_by_size` does. Gives each batch's size. */
export function batchSizes(lengths: readonly number[], limits: Limits): number[] {
  const { batchSize = Infinity, maxTokens = Infinity, batchMultiple = 1, maxLength = Infinity } = limits;
  const sizes: number[] = [];
  // Samples before `kept` are sure to be in the open batch. Those after it join once they make a whole multiple.
  let [start, kept, longestKept, longestPending] = [0, 0, 0, 0];
  const closeAt = (end: number): void => {
    if (end > start) sizes.push(end - start);
    [start, kept] = [end, end];
  };

  for (const [index, whole] of lengths.entries()) {
    const length = Math.min(whole, maxLength);
    if (length > maxTokens) {
      throw new UserError(
        `A sample has ${length} tokens, so no batch of ${maxTokens} holds it. Raise maxTokens.`,
        ['maxTokens'],
      );
    }
    longestPending = Math.max(longestPending, length);
    const count = index + 1 - start;
    const overflows = count > batchSize || count * Math.max(longestKept, longestPending) > maxTokens;
    if (overflows) {
      closeAt(kept);
      if ((index + 1 - start) * longestPending > maxTokens) {
        closeAt(index);
        longestPending = length;
      }
      longestKept = 0;
    }
    if (overflows || count < batchMultiple || count % batchMultiple === 0) {
      [kept, longestKept, longestPending] = [index + 1, Math.max(longestKept, longestPending), 0];
    }
  }
  closeAt(kept);
  closeAt(lengths.length);
  return sizes;
}

/** The size of each batch of a pass that is cut by `batchSize` alone, in no particular order. */
export function plainBatchSizes(
  { count, classCounts = [] }: SplitFacts,
  { batchSize = count, dropLast, sameClass }: Omit<Batching, 'shuffle'>,
): number[] {
  return (sameClass ? classCounts : [count]).flatMap((samples) => [
    ...Array(Math.floor(samples / batchSize)).fill(batchSize),
    ...(dropLast || samples % batchSize === 0 ? [] : [samples % batchSize]),
  ]);
}

export function batchesPerPass(split: SplitFacts, batching: Omit<Batching, 'shuffle'>): number {
  const { lengths = [] } = split;
  const sorted = (): number[] =>
    lengths.flatMap(([input, target, samples]) => Array(samples).fill(Math.max(input, target)));
  const batches = batching.maxTokens
    ? batchSizes(sorted(), batching).length
    : plainBatchSizes(split, batching).length;
  return Math.min(batches, batching.overfitBatches ?? batches);
}

function shortestFirst(split: Split, order: readonly number[]): number[] {
  const lengths = range(split.count).map((index) => lengthsOf(split, index));
  return order.toSorted((a, b) => lengths[a][0] - lengths[b][0] || lengths[a][1] - lengths[b][1]);
}

/** The batches of pass number `pass`, from 0, as lists of samples. `key` names the data's random stream. */
export function batchesOfPass(
  split: Split,
  batching: Batching,
  key: readonly (string | number)[],
  pass: number,
): number[][] {
  const { shuffle, curriculum = 0, overfitBatches, maxTokens, dropLast, sameClass } = batching;
  const position = overfitBatches ? 0 : pass;
  const random = randomStream(...key, position);
  const isCurriculum = position < curriculum;
  const inTurn = (): number[] => (shuffle ? permutation(random, split.count) : range(split.count));
  const order = batching.balanceClasses
    ? balancedOrder(labelsOf(split).values, position, shuffle ? key : undefined)
    : inTurn();
  if (!maxTokens) {
    const { batchSize = split.count } = batching;
    const ordered = isCurriculum ? shortestFirst(split, order) : order;
    const batches = (sameClass ? byLabel(ordered, labelsOf(split).values) : [ordered])
      .flatMap((samples) => chunks(samples, batchSize))
      .filter(({ length }) => !dropLast || length === batchSize);
    return (sameClass && shuffle ? shuffled(random, batches) : batches).slice(0, overfitBatches);
  }

  const sorted = shortestFirst(split, order);
  const lengths = sorted.map((index) => Math.max(...lengthsOf(split, index)));
  let end = 0;
  const batches = batchSizes(lengths, batching).map((size) => {
    end += size;
    return sorted.slice(end - size, end);
  });
  return (shuffle && !isCurriculum ? shuffled(random, batches) : batches).slice(0, overfitBatches);
}
