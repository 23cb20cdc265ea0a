// The format `images`, and the options of all that reads pictures.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { count, oneOrMany } from '../../common/schema.ts';
import { fileReader, labelOptions } from './folders.ts';
import { decodeFrames } from './picture-files.ts';
import { type PictureSettings, readers } from './reader.ts';

export const PICTURE_EXTENSIONS = ['png', 'jpg', 'jpeg', 'jfif', 'webp', 'gif', 'tif', 'tiff', 'avif', 'bmp'];

export const pictureOptions = {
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
  levels: z
    .array(z.number())
    .refine(([black, white, ...more]) => black < white && more.length === 0, 'must be [black, white].')
    .transform(([black, white]): [number, number] => [black, white])
    .optional()
    .describe(
      'In pictures of more than 8 bits, these levels become 0 and 1, and those beyond are cut off. Default: 0 and 65535 for 16 bits, and other numbers stay as they are.',
    ),
};

type Options = z.output<z.ZodObject<typeof pictureOptions>>;

export function pictureSettings(options: Options): PictureSettings {
  const { size, fit, resize, channels, shrinkTo, levels } = options;
  if (resize && (!size || fit !== 'crop' || resize < Math.max(...size)))
    throw new UserError(
      '`resize` comes before a crop, so it needs `fit: crop` and a `size` that is no larger.',
      ['resize'],
    );
  if (shrinkTo && shrinkTo < Math.max(resize ?? 0, ...(size ?? [])))
    throw new UserError('`shrinkTo` comes first, so it cannot be less than `size` or `resize`.', [
      'shrinkTo',
    ]);
  return { size, fit, resize, channels, shrinkTo, levels };
}

readers.define({
  type: 'images',
  version: 2,
  description:
    'Pictures (PNG, JPEG, WebP, GIF, TIFF, AVIF, BMP). A split is a folder that holds a folder for each class, or just pictures.',
  options: { ...pictureOptions, ...labelOptions },
  create(options) {
    const settings = pictureSettings(options);
    return fileReader(PICTURE_EXTENSIONS, options, async (file, reading) => ({
      kind: 'picture',
      frames: await decodeFrames(file, 'first', settings, reading),
      settings,
    }));
  },
});
