// Writes PNG files with no native library, so that a step's picture has the same pixels everywhere.
import { crc32, deflateSync } from 'node:zlib';
import { UserError } from '../../common/errors.ts';
import { shapeText } from '../../common/format.ts';
import { type NdArray, sizeOf } from '../../tensors/arrays.ts';

const SIGNATURE = Buffer.from('\x89PNG\r\n\x1a\n', 'latin1');

/** By the number of channels. */
const COLOUR_TYPES: Record<number, number | undefined> = { 1: 0, 3: 2, 4: 6 };

function word(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

function chunk(type: string, ...parts: Uint8Array[]): Buffer {
  const body = Buffer.concat([Buffer.from(type, 'latin1'), ...parts]);
  return Buffer.concat([word(body.length - 4), body, word(crc32(body))]);
}

/** The PNG file of an image of [height, width, 1, 3 or 4 channels]: bytes, or floats from 0 to 1. */
export function png({ shape, dtype, values }: NdArray): Uint8Array {
  const [height, width, channels] = shape;
  const colourType = COLOUR_TYPES[channels];
  if (shape.length !== 3 || colourType === undefined || values.length !== sizeOf(shape) || !values.length)
    throw new UserError(
      `A picture is [height, width, 1, 3 or 4], and this is ${values.length} values of shape ${shapeText(shape)}.`,
    );
  const scale = dtype === 'float32' ? 255 : 1;
  const rowLength = width * channels;
  // Each row starts with a 0, which says that it is not filtered.
  const rows = new Uint8ClampedArray(height * (rowLength + 1));
  for (let at = 0; at < values.length; at++) rows[at + Math.floor(at / rowLength) + 1] = values[at] * scale;
  return Buffer.concat([
    SIGNATURE,
    chunk('IHDR', word(width), word(height), Uint8Array.of(8, colourType, 0, 0, 0)),
    chunk('IDAT', deflateSync(new Uint8Array(rows.buffer))),
    chunk('IEND'),
  ]);
}
