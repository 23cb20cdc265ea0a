// Records which samples a holdout put into which split, and compares two such records.
import { deflateSync, inflateSync } from 'node:zlib';
import { mapValues } from '../../common/collections.ts';
import { digestOf } from '../../common/identity.ts';
import { bytesOf } from '../../tensors/arrays.ts';
import type { Bitset, Membership } from '../columns.ts';
import type { Pool } from './holdout.ts';

function bitsetOf(places: readonly number[], count: number): Bitset {
  const bits = new Uint8Array(Math.ceil(count / 8));
  for (const place of places) bits[place >>> 3] |= 1 << (place & 7);
  return deflateSync(bits).toString('base64');
}

export function membershipOf(
  { fingerprints, groups }: Pool,
  splits: Record<string, readonly number[]>,
): Membership {
  const groupsIn = (rows: readonly number[]): number[] => rows.map((row) => groups?.codes[row] ?? 0);
  return {
    count: fingerprints.length,
    digest: digestOf(bytesOf(Float64Array.from(fingerprints))),
    rows: mapValues(splits, (rows) => bitsetOf(rows, fingerprints.length)),
    groups: groups && mapValues(splits, (rows) => bitsetOf(groupsIn(rows), groups.names.length)),
  };
}

export function sharedCount(first: Bitset, second: Bitset): number {
  const [ours, theirs] = [first, second].map((places) => inflateSync(Buffer.from(places, 'base64')));
  let count = 0;
  for (let at = 0; at < ours.length; at++)
    for (let bits = ours[at] & theirs[at]; bits > 0; bits &= bits - 1) count++;
  return count;
}
