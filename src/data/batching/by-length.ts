// Batches of texts for a pretrained model that is not being trained, and whose every token is costly.
import { filterEntries, mapValues, range } from '../../common/collections.ts';
import { ints, rowOf } from '../../tensors/arrays.ts';
import { type Columns, NO_TOKEN } from '../columns.ts';
import { type Batch, sampleCount } from './collate.ts';
import { packingOf } from './packing.ts';

/** Larger batches are no faster on a CPU. The logits of this many tokens take 200 MB in GPT-2. */
const MOST_TOKENS = 1024;

/** Each width is compiled anew, and padding is computed like any token. Sixteen widths in each doubling balance the two. */
function widthFor(length: number): number {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(length)) - 5);
  return Math.ceil(length / step) * step;
}

/** How many texts of this length make a batch. */
export function textsInBatch(length: number): number {
  return Math.max(1, Math.floor(MOST_TOKENS / widthFor(Math.max(1, length))));
}

/** Texts of about one length go together. Gives each batch as places in `lengths`. */
export function batchesByLength(
  lengths: readonly number[],
  batchSize = Number.POSITIVE_INFINITY,
): number[][] {
  const longestFirst = range(lengths.length).sort((a, b) => lengths[b] - lengths[a]);
  const batches: number[][] = [];
  for (let start = 0; start < lengths.length; ) {
    const size = Math.min(batchSize, textsInBatch(lengths[longestFirst[start]]));
    batches.push(longestFirst.slice(start, start + size));
    start += size;
  }
  return batches;
}

const TEXTS = ['tokens', 'second', 'previous'];

/** For each sample of a batch: the tokens of its longest text. */
export function textLengths(batch: Batch): number[] {
  const texts = Object.values(filterEntries(batch, (_, name) => TEXTS.includes(name)));
  return range(sampleCount(batch)).map((row) =>
    Math.max(...texts.map((text) => rowOf(text, row).findLastIndex((token) => token !== NO_TOKEN) + 1)),
  );
}

/** A batch of texts without the padding that training, which compiles far fewer widths, gives it. */
function narrowed(batch: Batch): Batch {
  const rows = sampleCount(batch);
  const lengthOf = (names: string[]): number =>
    Math.max(1, ...textLengths(filterEntries(batch, (_, name) => names.includes(name))));
  const [read, written] = [['tokens', 'second'], ['previous']];
  return mapValues(batch, (array, name) => {
    if (array.dtype !== 'int32' || array.shape.length !== 2) return array;
    const isWritten = batch.previous && (name === 'previous' || name === 'targets');
    const width = Math.min(array.shape[1], widthFor(lengthOf(isWritten ? written : read)));
    return ints(
      [rows, width],
      range(rows).flatMap((row) => [...rowOf(array, row).subarray(0, width)]),
    );
  });
}

/** Batches that are fuller than this share their shapes, and packing them would not pay for compiling more. */
const MOST_FILLED = 0.92;

/** A batch of texts with as little padding to compute as pays. */
export function compacted(batch: Batch, columns: Columns): Batch {
  const [narrow, { targets }] = [narrowed(batch), columns];
  // A decoder takes a batch apart by its rows.
  if (targets?.kind === 'text' && !targets.masked) return narrow;
  return { ...narrow, ...packingOf(narrow, columns, (length) => 16 * Math.ceil(length / 16), MOST_FILLED) };
}
