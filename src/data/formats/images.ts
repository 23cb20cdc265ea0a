// The formats `images` and `videos`. sharp decodes on threads of its own, several files at a time.
import { parse } from 'node:path';
import { dirname } from 'node:path/posix';
import * as z from 'zod';
import { allOf, chunks, remember } from '../../common/collections.ts';
import { errorMessage, UserError } from '../../common/errors.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { count, oneOrMany } from '../../common/schema.ts';
import type { NdArray } from '../../tensors/arrays.ts';
import { fittedFrame } from '../modalities/pictures.ts';
import { withChannels } from '../modalities/resize.ts';
import { contentsOf, type FoundFile, filesIn, readWhole } from './files.ts';
import { classFromOption, expression, fileReader, labeller } from './folders.ts';
import { decodeSmallPng } from './png.ts';
import { type PictureSettings, readers, type SourceFile } from './reader.ts';

export const PICTURE_EXTENSIONS = ['png', 'jpg', 'jpeg', 'jfif', 'webp', 'gif', 'tif', 'tiff', 'avif'];

/** The default of `shrinkTo`. */
const LONGEST_SHORT_SIDE = 512;

const FRAMES_AT_ONCE = 4;

const pictureOptions = {
  size: oneOrMany(count)
    .refine(({ length }) => length <= 2, 'must be one number, or [height, width].')
    .transform(([height, width = height]) => [height, width] as const)
    .optional()
    .describe(
      "Pictures are resized to this: one number, or [height, width]. Default: the pictures' own, if they share one of up to 256, and otherwise 64.",
    ),
  fit: z
    .enum(['crop', 'stretch'])
    .default('crop')
    .describe('For a picture of other proportions: `crop` keeps its middle, and `stretch` all of it.'),
  resize: count
    .optional()
    .describe(
      "The shorter side is resized to this before the middle is cut out. torchvision's ResNets expect 256, with a `size` of 224.",
    ),
  channels: z
    .literal([1, 3])
    .optional()
    .describe('Pictures get 1 channel (grey) or 3 (colour). Default: 3 if any training picture has colour.'),
  shrinkTo: count
    .optional()
    .describe(
      'A picture whose shorter side is more than this is shrunk to it first, which is fast. Default: 512, or `size` or `resize` if that is more.',
    ),
  classFrom: classFromOption,
};

type Options = z.output<z.ZodObject<typeof pictureOptions>>;

function settingsOf({ size, fit, resize, channels, shrinkTo }: Options): PictureSettings {
  if (resize && (!size || fit !== 'crop' || resize < Math.max(...size)))
    throw new UserError(
      '`resize` comes before a crop, so it needs `fit: crop` and a `size` that is no larger.',
      ['resize'],
    );
  if (shrinkTo && shrinkTo < Math.max(resize ?? 0, ...(size ?? [])))
    throw new UserError('`shrinkTo` comes first, so it cannot be less than `size` or `resize`.', [
      'shrinkTo',
    ]);
  return { size, fit, resize, channels, shrinkTo };
}

/** Upright, in sRGB, and with white behind what is transparent. */
async function decodeAny(
  bytes: Buffer,
  name: string,
  { size = [0, 0], resize = 0, shrinkTo }: PictureSettings,
): Promise<NdArray> {
  const { default: sharp } = await import('sharp');
  // Each picture is decoded once, so its cache would only hold memory.
  sharp.cache(false);
  const side = shrinkTo ?? Math.max(LONGEST_SHORT_SIDE, resize, ...size);
  try {
    const limitInputPixels = LIMITS.picturePixels;
    const { data, info } = await sharp(bytes, { autoOrient: true, failOn: 'error', limitInputPixels })
      .flatten({ background: '#ffffff' })
      .resize(side, side, { fit: 'outside', withoutEnlargement: true })
      .toColourspace('srgb')
      .raw()
      .toBuffer({ resolveWithObject: true });
    return { shape: [info.height, info.width, 3], dtype: 'uint8', values: data };
  } catch (error) {
    const cause = bytes.length === 0 ? 'it is empty' : errorMessage(error).split('\n')[0];
    if (cause.includes('exceeds pixel limit'))
      throw new UserError(
        `${name} has more than ${limitText('picturePixels')} pixels, which is the limit. Shrink it, or take it out.`,
      );
    throw new UserError(`${name} is not a whole picture (${cause}). Replace it, or take it out.`);
  }
}

function hasColour({ shape, values }: NdArray): boolean {
  for (let at = 0; shape[2] === 3 && at < values.length; at += 3) {
    if (values[at] !== values[at + 1] || values[at] !== values[at + 2]) return true;
  }
  return false;
}

/** The picture at `size`, if that is given. It has one channel if no pixel has colour. */
async function decode({ path, name }: SourceFile, settings: PictureSettings): Promise<NdArray> {
  const bytes = await readWhole(path);
  const small = decodeSmallPng(bytes);
  const isKept =
    small && Math.min(small.shape[0], small.shape[1]) <= (settings.shrinkTo ?? LONGEST_SHORT_SIDE);
  const picture = isKept ? small : await decodeAny(bytes, name, settings);
  return fittedFrame(hasColour(picture) ? picture : withChannels(picture, 1), settings);
}

readers.define({
  type: 'images',
  version: 1,
  description:
    'Pictures (PNG, JPEG, WebP, GIF, TIFF, AVIF). A split is a folder that holds a folder for each class, or just pictures.',
  options: pictureOptions,
  create(options) {
    const settings = settingsOf(options);
    return fileReader(PICTURE_EXTENSIONS, options.classFrom, async (file) => ({
      kind: 'picture',
      frames: [await decode(file, settings)],
      settings,
    }));
  },
});

/** By the last number in each one's name. */
function inFrameOrder(files: readonly FoundFile[]): FoundFile[] {
  const numbered = files.map((file) => ({
    file,
    number: Number(/(\d+)\D*$/.exec(parse(file.path).name)?.[1]),
  }));
  const unnumbered = numbered.find(({ number }) => Number.isNaN(number));
  if (unnumbered)
    throw new UserError(
      `${unnumbered.file.name} has no number in its name, so it has no place in its video. Number it, or take it out.`,
    );
  numbered.sort((a, b) => a.number - b.number);
  const repeat = numbered.findIndex(({ number }, index) => number === numbered[index + 1]?.number);
  if (repeat >= 0)
    throw new UserError(
      `${numbered[repeat].file.name} and ${numbered[repeat + 1].file.name} are both frame ${numbered[repeat].number}. Give each video a folder of its own.`,
    );
  return numbered.map(({ file }) => file);
}

readers.define({
  type: 'videos',
  version: 1,
  description:
    'Folders of numbered pictures, of any length. A split is a folder of CLASS/VIDEO/FRAME, or of VIDEO/FRAME.',
  options: {
    ...pictureOptions,
    frames: count
      .default(16)
      .describe('A model gets this many frames, spread evenly from the first to the last.'),
  },
  create(options) {
    const settings = settingsOf(options);
    const classFrom = expression(options.classFrom, 'classFrom');
    async function decodeAll(files: readonly FoundFile[]): Promise<NdArray[]> {
      const frames: NdArray[] = [];
      for (const some of chunks(files, FRAMES_AT_ONCE)) {
        frames.push(...(await allOf(some.map((file) => decode(file, settings)))));
      }
      return frames;
    }
    return {
      takes: ['groupBy'],
      *read({ inputs }, reading) {
        const folders = new Map<string, FoundFile[]>();
        for (const file of filesIn(inputs, PICTURE_EXTENSIONS, reading))
          remember(folders, dirname(file.relative), () => []).push(file);
        const videos = [...folders].map(([relative, files]) => ({
          name: dirname(files[0].name),
          relative,
          files: inFrameOrder(files),
        }));
        const label = labeller(videos, inputs, classFrom, reading);
        for (const video of videos) {
          yield {
            ...label(video),
            identity: () => contentsOf(video.files),
            inputs: async () => [
              { kind: 'picture', frames: await decodeAll(video.files), settings, framesKept: options.frames },
            ],
          };
        }
      },
    };
  },
});
