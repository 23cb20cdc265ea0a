// The arrays of a key-value cache, with a row for each text that is being written.
import { mapValues, range } from '../../common/collections.ts';
import { NO_TOKEN } from '../../data/columns.ts';
import { type NdArray, type NdArrays, rowOf, takeRows, zeros } from '../../tensors/arrays.ts';

export interface CacheArrays {
  /** [rows, capacity]: the place of each entry in its text, or -1 for padding and for room that is not used yet. */
  positions: NdArray;
  /** Keys and values: [rows, heads, capacity, size]. */
  past: NdArrays;
  /** What comes from the encoder, and does not grow. */
  fixed: NdArrays;
  /** How much of the capacity is used. */
  length: number;
}

/** Writes each of `blocks` equal parts of `source` into that part of `target`, from `offset` on. */
function writeBlocks(target: NdArray, source: NdArray, blocks: number, offset: number): void {
  const [stride, width] = [target.values.length / blocks, source.values.length / blocks];
  for (let block = 0; block < blocks; block++)
    target.values.set(source.values.subarray(block * width, (block + 1) * width), block * stride + offset);
}

/** Adds the entries of new tokens to every row. */
export function append(cache: CacheArrays, positions: NdArray, added: NdArrays): void {
  writeBlocks(cache.positions, positions, positions.shape[0], cache.length);
  for (const [name, entries] of Object.entries(added)) {
    const [rows, heads, , size] = entries.shape;
    writeBlocks(cache.past[name], entries, rows * heads, cache.length * size);
  }
  cache.length += positions.shape[1];
}

/** A full cache, with room for `capacity` entries. */
export function withCapacity({ positions, past, fixed }: CacheArrays, capacity: number): CacheArrays {
  const larger: CacheArrays = {
    positions: zeros([positions.shape[0], capacity], 'int32'),
    past: mapValues(past, ({ shape }) => zeros(shape.with(2, capacity))),
    fixed,
    length: 0,
  };
  (larger.positions.values as Int32Array).fill(NO_TOKEN);
  append(larger, positions, past);
  return larger;
}

/** A cache of `count` rows, which starts with these. Spare rows repeat the last one. */
export function withRows(cache: CacheArrays, rows: readonly number[], count: number): CacheArrays {
  const all = range(count).map((at) => rows[Math.min(at, rows.length - 1)]);
  const take = (array: NdArray): NdArray => takeRows(array, all);
  return {
    ...cache,
    positions: take(cache.positions),
    past: mapValues(cache.past, take),
    fixed: mapValues(cache.fixed, take),
  };
}

/**
 * Gives each text a row of its own that holds what its parent's row does. The first text of a parent keeps that row,
 * so that only the beams that branch are copied.
 */
export function branch(cache: CacheArrays, parents: readonly number[]): number[] {
  const unclaimed = new Set(parents);
  const free = range(cache.positions.shape[0]).filter((row) => !unclaimed.has(row));
  const arrays = [cache.positions, ...Object.values(cache.past), ...Object.values(cache.fixed)];
  return parents.map((parent) => {
    if (unclaimed.delete(parent)) return parent;
    const row = free.pop() as number;
    for (const array of arrays) rowOf(array, row).set(rowOf(array, parent));
    return row;
  });
}
