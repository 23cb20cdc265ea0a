// Checks records against their CRC-32s. For small records a call costs more than its bytes, so one call checks a whole batch.
import { crc32 } from 'node:zlib';
import { range } from '../../common/collections.ts';

/** For larger records, a call for each costs little. */
const LARGEST_JOINED = 8192;

/** Gives the CRC of two records end to end, from that of each, as zlib's `crc32_combine` does. The second has `size` bytes. */
function joiner(size: number): (first: number, second: number) => number {
  // What the first CRC becomes over that many bytes is linear in its bits, so a table for each of its bytes gives it.
  const zeros = new Uint8Array(size);
  const ofBit = range(32).map((bit) => crc32(zeros, 2 ** bit) ^ crc32(zeros));
  const table = Int32Array.from(range(4 * 256), (entry) =>
    range(8).reduce((crc, bit) => ((entry >> bit) & 1 ? crc ^ ofBit[8 * (entry >> 8) + bit] : crc), 0),
  );
  return (first, second) =>
    table[first & 255] ^
    table[256 + ((first >> 8) & 255)] ^
    table[512 + ((first >> 16) & 255)] ^
    table[768 + (first >>> 24)] ^
    second;
}

/** The function takes the records of some samples, end to end, and gives the first sample whose record is damaged. */
export function damageFinder(
  sizes: Int32Array,
  checks: Int32Array,
): (records: Uint8Array, samples: readonly number[]) => number | undefined {
  const isUniform = sizes[0] <= LARGEST_JOINED && sizes.every((size) => size === sizes[0]);
  const join = isUniform ? joiner(sizes[0]) : undefined;
  return (records, samples) => {
    if (join && (crc32(records) | 0) === samples.reduce((crc, sample) => join(crc, checks[sample]), 0))
      return undefined;
    let end = 0;
    return samples.find((sample) => {
      end += sizes[sample];
      return (crc32(records.subarray(end - sizes[sample], end)) | 0) !== checks[sample];
    });
  };
}
