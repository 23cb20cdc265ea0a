// From the bytes of a picture's file to frames. sharp decodes on threads of its own, several files at a time.
import type { Metadata, Sharp, SharpOptions } from 'sharp';
import { range } from '../../common/collections.ts';
import { errorMessage, UserError } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { floats, type NdArray, rowOf } from '../../tensors/arrays.ts';
import { checkFinite } from '../modalities/arrays.ts';
import { fittedFrame, shrunk } from '../modalities/pictures.ts';
import { withChannels } from '../modalities/resize.ts';
import { decodeBmp, isBmp } from './bmp.ts';
import { contentOf, type Encoded } from './files.ts';
import { isCutGif } from './gif.ts';
import { decodeSmallPng } from './png.ts';
import type { PictureSettings, Reading, SourceFile } from './reader.ts';

/** The default of `shrinkTo`. */
const LONGEST_SHORT_SIDE = 512;
const CUT_SHORT = 'it was cut short';
const WHITE_16 = 65_535;

/** The colour spaces in which levels of more than 8 bits are read as they stand. */
const PLAIN_SPACES = ['b-w', 'grey16', 'srgb', 'scrgb', 'rgb16', 'multiband'];

/** What sharp says of some files that are whole, and what to tell the user of them. */
const REFUSALS: [cause: RegExp, message: string][] = [
  [
    /exceeds? (pixel limit|the maximum resolution)/,
    `has more than ${limitText('picturePixels')} pixels, which is the limit. Shrink it, or take it out.`,
  ],
  [/exceeds channel limit/, 'has more bands than a picture has. Save such data as an npy file.'],
  [
    /tiff2vips: samples out of range/,
    'has levels of 64 bits, or a damaged header. Save it with 16 bits, or as float32.',
  ],
];

/** The shorter side that a larger picture is shrunk to while it is decoded. */
export function shrunkSide({ size = [0, 0], resize = 0, shrinkTo }: PictureSettings): number {
  return shrinkTo ?? Math.max(LONGEST_SHORT_SIDE, resize, ...size);
}

function hasColour({ shape, values }: NdArray): boolean {
  for (let at = 0; shape[2] === 3 && at < values.length; at += 3) {
    if (values[at] !== values[at + 1] || values[at] !== values[at + 2]) return true;
  }
  return false;
}

/** The frame at `size`, if that is given. It has one channel if no pixel has colour. */
export function finishedFrame(frame: NdArray, settings: PictureSettings): NdArray {
  return fittedFrame(hasColour(frame) ? frame : withChannels(frame, 1), settings);
}

/** sharp gives the frames of a file one below the other. */
function framesOf(all: NdArray): NdArray[] {
  return range(all.shape[0]).map((at) => ({ ...all, shape: all.shape.slice(1), values: rowOf(all, at) }));
}

/** In sRGB, and with white behind what is transparent. */
async function byteFrames(image: Sharp, count: number, settings: PictureSettings): Promise<NdArray[]> {
  const side = shrunkSide(settings);
  const flat = image.flatten({ background: '#ffffff' });
  // sharp would blend the edges of neighbouring frames.
  const small = count > 1 ? flat : flat.resize(side, side, { fit: 'outside', withoutEnlargement: true });
  const { data, info } = await small.toColourspace('srgb').raw().toBuffer({ resolveWithObject: true });
  const frames = framesOf({
    shape: [count, info.height / count, info.width, 3],
    dtype: 'uint8',
    values: data,
  });
  return count > 1 ? frames.map((frame) => shrunk(frame, side)) : frames;
}

/** Floats, in which white is 1. Without `levels`, only 16 bits with no sign have a known white, and other numbers stay as they are. */
async function deepFrames(
  image: Sharp,
  count: number,
  { depth, space, hasAlpha }: Metadata,
  settings: PictureSettings,
): Promise<NdArray[]> {
  // sharp would cut off what is below 0.
  const lift = depth === 'short' ? 2 ** 15 : 0;
  const { data, info } = await (lift ? image.linear(1, lift) : image)
    .toColourspace(space)
    .raw({ depth: 'float' })
    .toBuffer({ resolveWithObject: true });
  const levels = new Float32Array(data.buffer, data.byteOffset, data.length / 4);
  const full = depth === 'ushort' ? WHITE_16 : 1;
  const [black, white] = settings.levels ?? [0, full];
  const channels = info.channels < 3 ? 1 : 3;
  const values = new Float32Array((levels.length / info.channels) * channels);
  for (let from = 0, to = 0; to < values.length; from += info.channels) {
    const alpha = hasAlpha && !lift ? levels[from + info.channels - 1] / full : 1;
    for (let channel = 0; channel < channels; channel++) {
      const level = (levels[from + channel] - lift - black) / (white - black);
      values[to++] = alpha * (settings.levels ? Math.min(1, Math.max(0, level)) : level) + (1 - alpha);
    }
  }
  const frames = framesOf(floats([count, info.height / count, info.width, channels], values));
  return frames.map((frame) => shrunk(frame, shrunkSide(settings)));
}

/** Asking sharp about a file takes time. A JPEG file and a PNG file of up to 8 bits are known to give one frame of bytes. */
function isPlain(bytes: Buffer): boolean {
  return (bytes[0] === 0xff && bytes[1] === 0xd8) || (isPng(bytes) && bytes[24] <= 8);
}

function isPng(bytes: Buffer): boolean {
  return bytes.toString('latin1', 12, 16) === 'IHDR';
}

function isAnimatedPng(bytes: Buffer): boolean {
  return isPng(bytes) && bytes.subarray(0, bytes.indexOf('IDAT')).includes('\0\0\0\bacTL');
}

async function loadSharp(): Promise<typeof import('sharp').default> {
  const { default: sharp } = await import('sharp');
  // Each picture is decoded once, so its cache would only hold memory.
  sharp.cache(false);
  return sharp;
}

/** Why a file's bytes could not be decoded. */
export function causeOf(bytes: Buffer, error: unknown): string {
  return bytes.length === 0 ? 'it is empty' : errorMessage(error).split('\n')[0];
}

function refusalOf(name: string, bytes: Buffer, error: unknown): UserError {
  const cause = causeOf(bytes, error);
  const [, known] = REFUSALS.find(([pattern]) => pattern.test(cause)) ?? [];
  return new UserError(
    `${name} ${known ?? `is not a whole picture (${cause}). Replace it, or take it out.`}`,
  );
}

export async function frameCountOf(file: SourceFile): Promise<number> {
  const bytes = await contentOf(file);
  try {
    const { pages = 1, format } = await (await openPicture(bytes)).metadata();
    if (format === 'gif' && isCutGif(bytes)) throw new Error(CUT_SHORT);
    return pages;
  } catch (error) {
    throw refusalOf(file.name, bytes, error);
  }
}

/** Upright. For a BMP file, its decoded pixels. */
export async function openPicture(bytes: Buffer, more: SharpOptions = {}): Promise<Sharp> {
  const sharp = await loadSharp();
  const options = { autoOrient: true, failOn: 'error', limitInputPixels: LIMITS.picturePixels } as const;
  if (!isBmp(bytes)) return sharp(bytes, { ...options, ...more });
  const { data, ...size } = await decodeBmp(bytes);
  return sharp(data, { ...options, raw: { ...size, channels: 4 } });
}

type Wanted = 'first' | 'all';

/** Upright, and no larger than `shrunkSide`. */
async function decodeAny(
  bytes: Buffer,
  name: string,
  wanted: Wanted,
  settings: PictureSettings,
  { warn }: Reading,
): Promise<NdArray[]> {
  if (isAnimatedPng(bytes))
    warn(
      `${name} is animated, and only its first frame is read. The format \`videos\` reads all of them if its name ends in .apng.`,
      'animated PNG',
    );
  if (isPlain(bytes) || isBmp(bytes)) return byteFrames(await openPicture(bytes), 1, settings);

  const header = await (await openPicture(bytes)).metadata();
  const { pages = 1, depth, space, format, hasAlpha } = header;
  if (pages > 1 && wanted === 'first')
    warn(
      `${name} has ${counted(pages, 'frame')}. Only the first frame of such a file is read. For all of them, use the format \`videos\`.`,
      'frames',
    );
  if (format === 'tiff' && hasAlpha)
    warn(
      `The last band of ${name} is taken for transparency. If it holds data, such as infrared, save the pictures as an npy file.`,
      'bands',
    );
  if (wanted === 'all' && format === 'gif' && isCutGif(bytes)) throw new Error(CUT_SHORT);
  const count = wanted === 'all' ? pages : 1;
  const isDeep = depth !== 'uchar' && PLAIN_SPACES.includes(space);
  const image = await openPicture(bytes, { pages: count, ignoreIcc: isDeep });
  return isDeep ? deepFrames(image, count, header, settings) : byteFrames(image, count, settings);
}

/** Frames of bytes, or of floats if the file has more than 8 bits. */
export async function decodeFrames(
  file: Encoded,
  wanted: Wanted,
  settings: PictureSettings,
  reading: Reading,
): Promise<NdArray[]> {
  const bytes = await contentOf(file);
  const small = decodeSmallPng(bytes);
  if (small && Math.min(small.shape[0], small.shape[1]) <= (settings.shrinkTo ?? LONGEST_SHORT_SIDE))
    return [finishedFrame(small, settings)];
  const frames = await decodeAny(bytes, file.name, wanted, settings, reading).catch((error) => {
    throw refusalOf(file.name, bytes, error);
  });
  for (const frame of frames) checkFinite(frame, file.name);
  return frames.map((frame) => finishedFrame(frame, settings));
}
