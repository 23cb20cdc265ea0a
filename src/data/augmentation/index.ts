// The built-in augmentations: random changes to images and to batches.
import * as z from 'zod';
import { range, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { below, type Random, symmetricBeta, uniform } from '../../common/random.ts';
import { createRegistry } from '../../common/registry.ts';
import { count, nonNegative, positive, share } from '../../common/schema.ts';
import type { NdArray } from '../../tensors/arrays.ts';
import type { Box } from './dense-targets.ts';
import { blend, blur, greyOf, IDENTITY, type Image, type Mapping, turnHue } from './images.ts';

type Size = Pick<Image, 'height' | 'width'>;

export type Augmentation =
  /** Changes one image in place. With `keepsPlaces` it moves nothing, and so can go with targets that are pictures. */
  | { each(image: Image, random: Random): void; keepsPlaces?: boolean }
  /** Says how one image is moved. A target that is a picture moves with it. */
  | { move(size: Size, random: Random): Mapping; clamp?: boolean }
  /** Says which box each sample takes from its partner. */
  | { paste(size: Size, random: Random): Box }
  /** Changes `inputs` in place, pairing each sample with `partners`. Gives the share that stays each sample's own. */
  | { mix(inputs: NdArray, partners: NdArray, random: Random): number; anyNumbers?: boolean };

const probability = share
  .default(1)
  .describe('It is applied with this probability to each sample, or for a mix to each batch.');

export const augmentations = createRegistry<Augmentation, { probability: typeof probability }>(
  'augmentation',
  { probability },
);

const interval = (low: number, high: number): z.ZodType<[number, number]> =>
  z
    .tuple([positive, positive])
    .refine(([a, b]) => a <= b, 'must be [lowest, highest].')
    .default([low, high]);

function logUniform(random: Random, [low, high]: readonly number[]): number {
  return Math.exp(uniform(random, Math.log(low), Math.log(high)));
}

augmentations.define({
  type: 'crop',
  version: 1,
  description: 'Pads the image with zeros, and cuts it back to its size at a random place.',
  options: { padding: count.default(4).describe('This many pixels are added on each side.') },
  create: ({ padding }) => ({
    move(_, random) {
      const [dx, dy] = range(2).map(() => below(random, 2 * padding + 1) - padding);
      return { ...IDENTITY, dx, dy };
    },
  }),
});

augmentations.define({
  type: 'resizedCrop',
  version: 1,
  description: 'Cuts a random part out, and stretches it to the whole size.',
  options: {
    area: interval(0.08, 1).describe("The part's share of the image is drawn from this range."),
    aspect: interval(0.75, 4 / 3).describe(
      "Its width over its height, relative to the image's, is drawn from this range.",
    ),
  },
  create: ({ area, aspect }) => ({
    clamp: true,
    move(image, random) {
      const [size, ratio] = [uniform(random, ...area), logUniform(random, aspect)];
      const [xx, yy] = [Math.min(1, Math.sqrt(size * ratio)), Math.min(1, Math.sqrt(size / ratio))];
      const [dx, dy] = [(1 - xx) * image.width, (1 - yy) * image.height].map((room) =>
        uniform(random, -room / 2, room / 2),
      );
      return { ...IDENTITY, xx, yy, dx, dy };
    },
  }),
});

augmentations.define({
  type: 'flip',
  version: 1,
  description: 'Mirrors the image.',
  options: {
    direction: z
      .enum(['horizontal', 'vertical'])
      .default('horizontal')
      .describe('`horizontal` swaps left and right.'),
    probability: share.default(0.5).describe('Each image is mirrored with this probability.'),
  },
  create: ({ direction }) => ({
    move: () => ({ ...IDENTITY, [direction === 'horizontal' ? 'xx' : 'yy']: -1 }),
  }),
});

augmentations.define({
  type: 'affine',
  version: 1,
  description: 'Rotates, scales and shifts the image about its centre.',
  options: {
    degrees: nonNegative.default(0).describe('The image is rotated by up to this angle, either way.'),
    shift: share.default(0).describe('It is shifted by up to this share of its size.'),
    scale: interval(1, 1).describe('It is scaled by a factor from this range. Above 1 magnifies.'),
    aspect: interval(1, 1).describe('Its width is also stretched by a factor from this range.'),
  },
  create({ degrees, shift, scale, aspect }) {
    if (degrees + shift === 0 && [...scale, ...aspect].every((factor) => factor === 1))
      throw new UserError('This changes nothing. Give it `degrees`, `shift`, `scale` or `aspect`.');
    return {
      move(image, random) {
        const angle = (uniform(random, -degrees, degrees) * Math.PI) / 180;
        const tall = uniform(random, ...scale);
        const wide = tall * logUniform(random, aspect);
        const [dx, dy] = [image.width, image.height].map((size) => uniform(random, -shift, shift) * size);
        const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
        return { xx: cos / wide, xy: sin / wide, dx, yx: -sin / tall, yy: cos / tall, dy };
      },
    };
  },
});

augmentations.define({
  type: 'blur',
  version: 1,
  description: "Blurs the image, as torchvision's `GaussianBlur` does.",
  options: {
    kernel: count
      .refine((side) => side % 2 === 1, 'must be odd.')
      .default(5)
      .describe('The window is a square of this many pixels a side.'),
    sigma: interval(0.1, 2).describe('The deviation is drawn from this range, in pixels.'),
  },
  create: ({ kernel, sigma }) => ({
    keepsPlaces: true,
    each: (image, random) => blur(image, kernel, uniform(random, ...sigma)),
  }),
});

/** How far resampling may leave a pixel outside its range. */
const ROUNDING = 1e-4;

function strayIn({ values }: Image): number | undefined {
  for (let at = 0; at < values.length; at++)
    if (values[at] < -ROUNDING || values[at] > 1 + ROUNDING) return values[at];
  return undefined;
}

augmentations.define({
  type: 'colour',
  version: 1,
  description: 'Jitters brightness, contrast, saturation and hue, in that order, on pixels from 0 to 1.',
  options: {
    brightness: share.default(0).describe('The brightness is scaled by a factor within 1 ± this.'),
    contrast: share.default(0).describe('The contrast is scaled by a factor within 1 ± this.'),
    saturation: share.default(0).describe('The saturation is scaled by a factor within 1 ± this.'),
    hue: nonNegative
      .max(0.5)
      .default(0)
      .describe('The hue is turned by up to this share of the colour wheel.'),
    grey: share.default(0).describe('The image loses all colour with this probability.'),
  },
  create(options) {
    if (options.brightness + options.contrast + options.saturation + options.hue + options.grey === 0)
      throw new UserError(
        'This changes nothing. Give it `brightness`, `contrast`, `saturation`, `hue` or `grey`.',
      );
    return {
      keepsPlaces: true,
      each(image, random) {
        const stray = strayIn(image);
        if (stray !== undefined)
          throw new UserError(
            `colour needs pixels from 0 to 1, and an image holds ${stray}. Scale the images, or remove it.`,
          );
        const factor = (amount: number): number => uniform(random, 1 - amount, 1 + amount);
        const [brightness, contrast] = [factor(options.brightness), factor(options.contrast)];
        const saturation = factor(options.saturation);
        const towardsGrey = (kept: number): void => blend(image, kept, greyOf(image));
        blend(image, brightness, 0);
        blend(image, contrast, sum(greyOf(image)) / (image.height * image.width));
        if (options.saturation) towardsGrey(saturation);
        if (options.hue) turnHue(image, uniform(random, -options.hue, options.hue));
        if (random() < options.grey) towardsGrey(0);
      },
    };
  },
});

const alpha = positive.default(1).describe('The share is drawn from Beta(alpha, alpha).');

augmentations.define({
  type: 'mixup',
  version: 1,
  description: 'Blends each sample, and its target, with the one opposite it in the batch.',
  options: { alpha },
  create: (options) => ({
    anyNumbers: true,
    mix(inputs, partners, random) {
      const own = symmetricBeta(random, options.alpha);
      mixInto(inputs, partners, own);
      return own;
    },
  }),
});

augmentations.define({
  type: 'cutmix',
  version: 1,
  description:
    'Pastes a box from the opposite sample in the batch, and blends the targets by area. A target that is a picture gets the same box.',
  options: { alpha },
  create: (options) => ({
    paste({ height, width }, random) {
      const side = Math.sqrt(1 - symmetricBeta(random, options.alpha));
      const [[top, bottom], [left, right]] = [height, width].map((size) => {
        const [centre, half] = [below(random, size), Math.floor((size * side) / 2)];
        return [Math.max(0, centre - half), Math.min(size, centre + half)];
      });
      return { top, bottom, left, right };
    },
  }),
});

export function mixInto({ values }: NdArray, partners: NdArray, own: number): void {
  for (let at = 0; at < values.length; at++) values[at] = own * values[at] + (1 - own) * partners.values[at];
}
