// PNG files through fast-png, which is plain JavaScript and so gives the same bytes on every machine.
import type * as FastPng from 'fast-png';
import { UserError } from '../../common/errors.ts';
import { shapeText } from '../../common/format.ts';
import { requireOwn } from '../../common/package.ts';
import { type NdArray, sizeOf } from '../../tensors/arrays.ts';

const SMALL = { pixels: 128 * 128, bytes: 2 ** 16 };

/** Chunks that can change how the pixels look: palettes, transparency, colour spaces, metadata and animation. */
const SPECIAL_CHUNKS = /PLTE|tRNS|iCCP|gAMA|cHRM|cICP|sBIT|eXIf|acTL|zTXt|iTXt/;

export const fastPng = (): typeof FastPng => requireOwn('fast-png');

/**
 * Setting up sharp takes several times as long as decoding a small, plain PNG file, so those are decoded here.
 * Any other file gives undefined and is left to sharp, which also says what is wrong with a damaged one.
 */
export function decodeSmallPng(bytes: Buffer): NdArray | undefined {
  const text = bytes.length <= SMALL.bytes ? bytes.toString('latin1') : '';
  if (!text.startsWith('IHDR', 12) || SPECIAL_CHUNKS.test(text)) return undefined;
  const { decode } = fastPng();
  try {
    const [width, height, isInterlaced] = [bytes.readUInt32BE(16), bytes.readUInt32BE(20), bytes[28]];
    if (!width || !height || width * height > SMALL.pixels || isInterlaced) return undefined;
    const { depth, channels, data } = decode(bytes, { checkCrc: true });
    if (depth !== 8 || ![1, 3].includes(channels)) return undefined;
    return { shape: [height, width, channels], dtype: 'uint8', values: data as Uint8Array };
  } catch {
    return undefined;
  }
}

/** The PNG file of an image of [height, width, 1, 3 or 4 channels]: bytes, or floats from 0 to 1. */
export function png({ shape, dtype, values }: NdArray): Uint8Array {
  const [height, width, channels] = shape;
  if (
    shape.length !== 3 ||
    ![1, 3, 4].includes(channels) ||
    values.length !== sizeOf(shape) ||
    !values.length
  )
    throw new UserError(
      `A picture is [height, width, 1, 3 or 4], and this is ${values.length} values of shape ${shapeText(shape)}.`,
    );
  const scale = dtype === 'float32' ? 255 : 1;
  const data = Uint8ClampedArray.from(values, (value) => value * scale);
  return Buffer.from(fastPng().encode({ width, height, channels, data }, { zlib: { level: 6 } }));
}
