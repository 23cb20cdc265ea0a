// A short cut for small, plain PNG files. Setting up sharp takes many times as long as decoding one of them.
// Anything else, and anything wrong, is left to sharp.
import { crc32, inflateSync } from 'node:zlib';
import type { NdArray } from '../../tensors/arrays.ts';

const SIGNATURE = '\x89PNG\r\n\x1a\n\0\0\0\rIHDR';
const MOST_PIXELS = 128 * 128;

/** By colour type. */
const CHANNELS: Record<number, number | undefined> = { 0: 1, 2: 3 };

/** Chunks that say nothing about how the pixels look. */
const HARMLESS = new Set(['IHDR', 'pHYs', 'tIME', 'tEXt', 'sRGB']);

/** The compressed pixels, if every chunk is sound and harmless. */
function compressedIn(bytes: Buffer): Buffer | undefined {
  const parts: Buffer[] = [];
  for (let at = 8; at + 12 <= bytes.length; ) {
    const end = at + 8 + bytes.readUInt32BE(at);
    if (end + 4 > bytes.length || crc32(bytes.subarray(at + 4, end)) !== bytes.readUInt32BE(end))
      return undefined;
    const type = bytes.toString('latin1', at + 4, at + 8);
    if (type === 'IEND') return Buffer.concat(parts);
    if (type === 'IDAT') parts.push(bytes.subarray(at + 8, end));
    else if (!HARMLESS.has(type)) return undefined;
    at = end + 4;
  }
  return undefined;
}

/** What a byte was stored as the difference from, under each of the five filters. */
function predicted(filter: number, left: number, above: number, corner: number): number {
  if (filter < 3) return filter === 0 ? 0 : filter === 1 ? left : above;
  if (filter === 3) return (left + above) >> 1;
  const toLeft = Math.abs(above - corner);
  const toAbove = Math.abs(left - corner);
  const toCorner = Math.abs(left + above - 2 * corner);
  if (toLeft <= toAbove && toLeft <= toCorner) return left;
  return toAbove <= toCorner ? above : corner;
}

export function plainPng(bytes: Buffer): NdArray | undefined {
  if (bytes.length < 33 || bytes.toString('latin1', 0, SIGNATURE.length) !== SIGNATURE) return undefined;
  const [width, height, depth, channels, isInterlaced] = [
    bytes.readUInt32BE(16),
    bytes.readUInt32BE(20),
    bytes[24],
    CHANNELS[bytes[25]],
    bytes[28],
  ];
  if (depth !== 8 || !channels || isInterlaced || !width || !height || width * height > MOST_PIXELS)
    return undefined;
  const [stride, compressed] = [width * channels, compressedIn(bytes)];
  let rows: Buffer | undefined;
  try {
    rows = compressed && inflateSync(compressed, { maxOutputLength: height * (stride + 1) });
  } catch {
    return undefined;
  }
  if (rows?.length !== height * (stride + 1)) return undefined;

  const values = new Uint8Array(height * stride);
  for (let row = 0, from = 0, at = 0; row < height; row++) {
    const filter = rows[from++];
    if (filter > 4) return undefined;
    for (let place = 0; place < stride; place++, at++) {
      const left = place >= channels ? values[at - channels] : 0;
      const above = row > 0 ? values[at - stride] : 0;
      const corner = row > 0 && place >= channels ? values[at - stride - channels] : 0;
      values[at] = rows[from++] + predicted(filter, left, above, corner);
    }
  }
  return { shape: [height, width, channels], dtype: 'uint8', values };
}
