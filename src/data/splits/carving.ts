// What a node with a holdout records of where its samples went, so that two nodes' splits can be compared unread.
import { deflateSync, inflateSync } from 'node:zlib';
import { mapValues } from '../../common/collections.ts';
import { digestOf } from '../../common/identity.ts';
import { bytesOf } from '../../tensors/arrays.ts';
import type { Pool } from './holdout.ts';

/** A set of places: one bit for each, deflated, in Base64. */
export type Places = string;

export interface Carving {
  /** How many samples the files of `train` have. */
  count: number;
  /** Of those samples, in their order. */
  digest: string;
  /** By split: the places of its samples among them. */
  rows: Record<string, Places>;
  /** By split: the places of its groups, in the order in which they first occur. */
  groups?: Record<string, Places>;
}

function packed(places: readonly number[], count: number): Places {
  const bits = new Uint8Array(Math.ceil(count / 8));
  for (const place of places) bits[place >>> 3] |= 1 << (place & 7);
  return deflateSync(bits).toString('base64');
}

export function carvingOf({ prints, groups }: Pool, splits: Record<string, readonly number[]>): Carving {
  const groupsIn = (rows: readonly number[]): number[] => rows.map((row) => groups?.codes[row] ?? 0);
  return {
    count: prints.length,
    digest: digestOf(bytesOf(Float64Array.from(prints))),
    rows: mapValues(splits, (rows) => packed(rows, prints.length)),
    groups: groups && mapValues(splits, (rows) => packed(groupsIn(rows), groups.names.length)),
  };
}

export function sharedCount(first: Places, second: Places): number {
  const [ours, theirs] = [first, second].map((places) => inflateSync(Buffer.from(places, 'base64')));
  let count = 0;
  for (let at = 0; at < ours.length; at++)
    for (let bits = ours[at] & theirs[at]; bits > 0; bits &= bits - 1) count++;
  return count;
}
