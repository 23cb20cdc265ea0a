// Finds samples that stand in two splits, by 53 bits of a hash of each.
import { createHash, hash } from 'node:crypto';
import type { Part } from '../formats/reader.ts';

/** The digest comes as a text of its bytes, since making a Buffer takes longer than hashing a small sample. */
function leadingBits(bytes: string): number {
  let bits = 0;
  for (let at = 5; at >= 0; at--) bits = bits * 256 + bytes.charCodeAt(at);
  return bits * 32 + (bytes.charCodeAt(6) & 31);
}

export function fingerprint(parts: Iterable<Part>): number {
  if (Array.isArray(parts) && parts.length === 1) return fingerprintOf(parts[0]);
  const hasher = createHash('sha1');
  for (const part of parts) hasher.update(part);
  return leadingBits(hasher.digest('binary'));
}

/** The same, but quicker for one part. */
export function fingerprintOf(part: Part): number {
  return leadingBits(hash('sha1', part, 'binary'));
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

export function overlapOf(first: Float64Array, second: Float64Array): Overlap | undefined {
  const sorted = first.toSorted();
  const shared = second.filter((fingerprint) => includes(sorted, fingerprint));
  if (shared.length === 0) return undefined;
  return { count: shared.length, example: [first.indexOf(shared[0]), second.indexOf(shared[0])] };
}
