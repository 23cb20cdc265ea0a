// Finds samples that stand in two splits, by 53 bits of a hash of each.
import { createHash, hash } from 'node:crypto';
import type { Part } from '../formats/reader.ts';

function leadingBits(bytes: Buffer): number {
  return bytes.readUIntLE(0, 6) * 32 + (bytes[6] & 31);
}

export function fingerprint(parts: Iterable<Part>): number {
  const hasher = createHash('sha1');
  for (const part of parts) hasher.update(part);
  return leadingBits(hasher.digest());
}

/** The same, but quicker for one short text. */
export function fingerprintOf(text: string): number {
  return leadingBits(hash('sha1', text, 'buffer'));
}

export interface Overlap {
  /** How many samples of the second split are in the first. */
  count: number;
  /** The places of one such pair within their splits. */
  example: [number, number];
}

function includes(sorted: Float64Array, value: number): boolean {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return sorted[low] === value;
}

export function overlapOf(first: readonly number[], second: readonly number[]): Overlap | undefined {
  const sorted = Float64Array.from(first).sort();
  const shared = second.filter((fingerprint) => includes(sorted, fingerprint));
  if (shared.length === 0) return undefined;
  return { count: shared.length, example: [first.indexOf(shared[0]), second.indexOf(shared[0])] };
}
