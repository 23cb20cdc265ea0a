// Mask files. They are read for the numbers that they hold, and not for how they look.
import { crc32 } from 'node:zlib';
import { range } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { ints, type NdArray, type Shape } from '../../../tensors/arrays.ts';
import type { MaskColumn } from '../../columns.ts';
import { channelsOf, colourValue, isColour } from '../../modalities/masks.ts';
import { withChannels } from '../../modalities/resize.ts';
import { readWhole } from '../files.ts';
import { causeOf, openPicture } from '../picture-files.ts';
import { fastPng } from '../png.ts';
import type { SourceFile } from '../reader.ts';

export interface MaskReading {
  /** A palette stands for its colours, and not for its indices. */
  byColour?: boolean;
  /** Pixels that are at least this bright become 255, and the others 0. */
  threshold?: number;
}

export interface MaskFile {
  pixels: NdArray;
  /** If the pixels are indices: the colour of each, as three bytes. */
  palette?: Buffer;
}

const PNG = { signature: '\x89PNG', firstChunk: 8, colourType: 25, indexed: 3 };

/** Where the colours of an indexed PNG file lie. Its chunks are a length, a name, the content and a checksum. */
function paletteIn(bytes: Buffer): [start: number, end: number] | undefined {
  if (bytes.toString('latin1', 0, 4) !== PNG.signature || bytes[PNG.colourType] !== PNG.indexed)
    return undefined;
  for (let at = PNG.firstChunk; at + 8 <= bytes.length; at += 12 + bytes.readUInt32BE(at)) {
    if (bytes.toString('latin1', at + 4, at + 8) === 'PLTE') return [at + 8, at + 8 + bytes.readUInt32BE(at)];
  }
  return undefined;
}

/** sharp gives only colours. So the palette is replaced by one in which each grey is its own index. */
function withIndicesAsGreys(bytes: Buffer): { bytes: Buffer; palette?: Buffer } {
  const [start, end] = paletteIn(bytes) ?? [0, 0];
  const palette = bytes.subarray(start, end);
  // An optimiser makes such a palette of a grey file, in any order.
  if (palette.every((level, at) => level === palette[at - (at % 3)])) return { bytes };
  const changed = Buffer.from(bytes);
  for (let at = start; at < end; at++) changed[at] = (at - start) / 3;
  changed.writeUInt32BE(crc32(changed.subarray(start - 4, end)), end);
  return { bytes: changed, palette };
}

function valuesOf(colours: NdArray, threshold?: number): Int32Array {
  const [height, width] = colours.shape;
  const { values } = threshold === undefined ? colours : withChannels(colours, 1);
  const result = new Int32Array(height * width);
  for (let at = 0; at < result.length; at++) {
    if (threshold !== undefined) result[at] = values[at] >= threshold ? 255 : 0;
    else result[at] = colourValue(values[3 * at], values[3 * at + 1], values[3 * at + 2]);
  }
  return result;
}

async function decodeMask(
  file: Buffer,
  name: string,
  { byColour, threshold }: MaskReading,
): Promise<MaskFile> {
  const { bytes, palette } =
    byColour || threshold !== undefined ? { bytes: file, palette: undefined } : withIndicesAsGreys(file);
  const image = await openPicture(bytes, { ignoreIcc: true });
  const {
    format,
    depth,
    channels,
    autoOrient: { height, width },
  } = await image.metadata();
  if (format === 'jpeg' && threshold === undefined)
    throw new UserError(
      `${name} is a JPEG file, whose values are not exact. For two classes, give the format a \`threshold\`, such as 128. Otherwise save the masks as PNG.`,
    );
  if (depth !== 'uchar' && depth !== 'ushort')
    throw new UserError(
      `${name} holds numbers of the type ${depth}. Save it with 8 or 16 bits, and no sign.`,
    );
  if (depth === 'ushort' && channels < 3) {
    const wide = await image.removeAlpha().toColourspace('grey16').raw({ depth }).toBuffer();
    const levels = Int32Array.from(new Uint16Array(wide.buffer, wide.byteOffset, height * width));
    const values = threshold === undefined ? levels : levels.map((level) => (level >= threshold ? 255 : 0));
    return { pixels: ints([height, width], values) };
  }
  const values = await image.removeAlpha().toColourspace('srgb').raw().toBuffer();
  const colours: NdArray = { shape: [height, width, 3], dtype: 'uint8', values };
  return { pixels: ints([height, width], valuesOf(colours, threshold)), palette };
}

export async function readMask({ path, name }: SourceFile, reading: MaskReading): Promise<MaskFile> {
  const bytes = await readWhole(path);
  try {
    return await decodeMask(bytes, name, reading);
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(`${name} cannot be read as a mask (${causeOf(bytes, error)}). Replace it.`);
  }
}

/** The height and width of a picture as it is shown. */
export async function uprightSize({ path }: SourceFile): Promise<Shape> {
  const image = await openPicture(await readWhole(path));
  const { height, width } = (await image.metadata()).autoOrient;
  return [height, width];
}

/** The colours of Pascal VOC's masks, in which class 0 is black. A negative class is drawn as its void, 255, is. */
export function classColour(label: number, channel: number): number {
  const bits = label < 0 ? 255 : label;
  let level = 0;
  for (let place = 0; place < 8; place++) level |= ((bits >> (3 * place + channel)) & 1) << (7 - place);
  return level;
}

/** A PNG file of class numbers, which holds the values that the column's own masks had. */
export function maskPng(
  { shape: [height, width], values: classes }: NdArray,
  column: MaskColumn,
): Uint8Array {
  const values = column.values.map(([first]) => first);
  const largest = Math.max(...values);
  const { encode } = fastPng();
  if (isColour(largest)) {
    const colours = values.map(channelsOf);
    const data = new Uint8Array(3 * classes.length);
    for (let at = 0; at < data.length; at++) data[at] = colours[classes[Math.floor(at / 3)]][at % 3];
    return encode({ width, height, channels: 3, data });
  }
  const data = new (largest > 255 ? Uint16Array : Uint8Array)(classes.length);
  for (let at = 0; at < data.length; at++) data[at] = values[classes[at]];
  if (largest >= 255) return encode({ width, height, channels: 1, depth: largest > 255 ? 16 : 8, data });
  // As greys, small numbers would all look black.
  const palette = range(256).map((index) => range(3).map((channel) => classColour(index, channel)));
  return encode({ width, height, channels: 1, data, palette });
}
