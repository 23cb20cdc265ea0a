// A plugin's data node records which samples it took from other data, so that the check for leaks can follow them.
import { deflateSync, inflateSync } from 'node:zlib';

/** By input, such as `data:train`: for each sample of a split, its row in that input, or -1. */
export type Origins = Record<string, string>;

/** As deflated differences, in Base64. Rows mostly keep their order, so this takes a few bits for each. */
export function packRows(rows: readonly number[]): string {
  return deflateSync(Int32Array.from(rows, (row, at) => row - (rows[at - 1] ?? 0))).toString('base64');
}

export function unpackRows(packed: string): number[] {
  const differences = new Int32Array(Uint8Array.from(inflateSync(Buffer.from(packed, 'base64'))).buffer);
  let row = 0;
  return Array.from(differences, (difference) => (row += difference));
}
