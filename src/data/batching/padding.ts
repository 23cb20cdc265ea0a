// Rows of token numbers of different lengths, as arrays.

import { counted } from '../../common/format.ts';
import { type NdArray, type NdArrays, zeros } from '../../tensors/arrays.ts';
import { type Columns, isByToken, paddingOf, type TextColumn, truncatedLength } from '../columns.ts';

/** One sample's part of a batch, before padding. */
export interface TokenRows {
  /** By their names in the batch. */
  rows: Record<string, ArrayLike<number>>;
  isTruncated?: boolean;
}

/** Is told of each sample that lost tokens to the model's `maxLength`. */
export type OnTruncated = (row: number) => void;

/** Every length is a compiled graph of its own, so text is padded to one of four lengths in each doubling. */
export function bucketLength(length: number): number {
  const step = Math.max(4, 2 ** (Math.ceil(Math.log2(length)) - 3));
  return Math.ceil(length / step) * step;
}

function longestOf(rows: readonly ArrayLike<number>[]): number {
  return rows.reduce((longest, row) => Math.max(longest, row.length), 1);
}

function padRows(rows: readonly ArrayLike<number>[], padding: number, width: number): NdArray {
  const padded = zeros([rows.length, width], 'int32');
  (padded.values as Int32Array).fill(padding);
  for (const [index, row] of rows.entries()) padded.values.set(row, index * width);
  return padded;
}

/** Pads all the rows of these samples to one width. */
export function padded(
  column: TextColumn,
  samples: readonly TokenRows[],
  onTruncated?: OnTruncated,
  targetPadding = paddingOf(column),
): NdArrays {
  for (const [row, { isTruncated }] of samples.entries()) if (isTruncated) onTruncated?.(row);
  const longest = longestOf(samples.flatMap(({ rows }) => Object.values(rows)));
  const width = Math.min(bucketLength(longest), column.own?.maxLength ?? Number.POSITIVE_INFINITY);
  const arrays = Object.keys(samples[0].rows).map((name) => {
    const rows = samples.map((sample) => sample.rows[name]);
    const padding = { segments: 0, targets: targetPadding }[name] ?? paddingOf(column);
    return [name, padRows(rows, padding, width)];
  });
  return Object.fromEntries(arrays);
}

/** Tells that `count` samples lost tokens. `kind` says what they are for, as in "3 training samples". */
export function truncationNotice(count: number, kind: string, model: Columns): string {
  const lost = isByToken(model.targets) ? 'neither read nor scored' : 'not read';
  return `${counted(count, `${kind} sample`)} had more than the model's maxLength of ${truncatedLength(model)} tokens. What was cut off is ${lost}.`;
}
