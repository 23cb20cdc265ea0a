// Random changes to training batches. Every draw is named by the batch's position, so a resumed run repeats it.
import * as z from 'zod';
import { mapValues, range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import {
  below,
  type Random,
  type RandomKey,
  randomStream,
  symmetricBeta,
  uniform,
} from '../../common/random.ts';
import { type Choice, createRegistry } from '../../common/registry.ts';
import { count, nonNegative, positive, share } from '../../common/schema.ts';
import { concatRows, type NdArray, rowOf, takeRows, zeros } from '../../tensors/arrays.ts';
import { type Batch, sampleCount } from '../batching/collate.ts';
import { type Columns, outputCount } from '../columns.ts';
import {
  type Box,
  type DenseLayout,
  denseLayoutOf,
  type Move,
  moveTarget,
  pasteBox,
} from './dense-targets.ts';
import { blend, blur, greyOf, IDENTITY, type Image, type Mapping, turnHue, warp } from './images.ts';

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

export const augmentations = createRegistry<Augmentation, { probability: z.ZodDefault<typeof share> }>(
  'augmentation',
  {
    probability: share
      .default(1)
      .describe('How often it is applied: to each sample, or for a mix to each batch.'),
  },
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
  options: { padding: count.default(4).describe('Pixels on each side.') },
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
    area: interval(0.08, 1).describe("The part's share of the image."),
    aspect: interval(0.75, 4 / 3).describe("Its width over its height, relative to the image's."),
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
    direction: z.enum(['horizontal', 'vertical']).default('horizontal'),
    probability: share.default(0.5),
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
    degrees: nonNegative.default(0).describe('The largest rotation, either way.'),
    shift: share.default(0).describe('The largest shift, as a share of the size.'),
    scale: interval(1, 1).describe('Above 1 magnifies.'),
    aspect: interval(1, 1).describe('A further stretch of the width.'),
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
      .describe('The side of the window, in pixels.'),
    sigma: interval(0.1, 2).describe('The deviation is drawn from this range, in pixels.'),
  },
  create: ({ kernel, sigma }) => ({
    keepsPlaces: true,
    each: (image, random) => blur(image, kernel, uniform(random, ...sigma)),
  }),
});

/** How far resampling may leave a pixel outside its range. */
const ROUNDING = 1e-4;

augmentations.define({
  type: 'colour',
  version: 1,
  description: 'Jitters brightness, contrast, saturation and hue, in that order, on pixels from 0 to 1.',
  options: {
    brightness: share.default(0).describe('The factor is drawn from 1 ± this. So are the next two.'),
    contrast: share.default(0),
    saturation: share.default(0),
    hue: nonNegative.max(0.5).default(0).describe('The largest turn, as a share of the colour wheel.'),
    grey: share.default(0).describe('How often the image loses all colour.'),
  },
  create(options) {
    if (options.brightness + options.contrast + options.saturation + options.hue + options.grey === 0)
      throw new UserError(
        'This changes nothing. Give it `brightness`, `contrast`, `saturation`, `hue` or `grey`.',
      );
    return {
      keepsPlaces: true,
      each(image, random) {
        const stray = image.values.find((value) => value < -ROUNDING || value > 1 + ROUNDING);
        if (stray !== undefined)
          throw new UserError(
            `colour needs pixels from 0 to 1, and an image holds ${stray}. Scale the images, or remove it.`,
          );
        const [brightness, contrast, saturation] = [
          options.brightness,
          options.contrast,
          options.saturation,
        ].map((amount) => uniform(random, 1 - amount, 1 + amount));
        const towardsGrey = (factor: number): void => {
          const grey = greyOf(image);
          blend(image, factor, (pixel) => grey[pixel]);
        };
        blend(image, brightness, () => 0);
        const level = greyOf(image).reduce((total, value) => total + value) / (image.height * image.width);
        blend(image, contrast, () => level);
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

function mixInto({ values }: NdArray, partners: NdArray, own: number): void {
  for (let at = 0; at < values.length; at++) values[at] = own * values[at] + (1 - own) * partners.values[at];
}

function reversed(array: NdArray): NdArray {
  return takeRows(array, range(array.shape[0]).reverse());
}

function softTargets(targets: NdArray, classes: number): NdArray {
  if (targets.dtype === 'float32') return targets;
  const soft = zeros([targets.shape[0], classes]);
  for (const [row, label] of targets.values.entries()) soft.values[row * classes + label] = 1;
  return soft;
}

function isMix(augmentation: Augmentation): boolean {
  return 'mix' in augmentation || 'paste' in augmentation;
}

function checkApplies(augmentation: Augmentation, type: string, { inputs, targets }: Columns): void {
  const takesAny = 'mix' in augmentation && augmentation.anyNumbers;
  const port = takesAny ? Object.values(inputs)[0] : inputs.image;
  if (port?.kind !== 'values')
    throw new UserError(
      `${type} needs ${takesAny ? 'inputs that are numbers' : 'images (height × width × channels)'}.`,
    );
  if (isMix(augmentation) && Object.keys(inputs).length > 1)
    throw new UserError(`${type} blends one input, and the data has several.`);
  if (isMix(augmentation) && targets?.kind !== 'classes' && targets?.kind !== 'values') {
    throw new UserError(`${type} blends targets, so it needs classes or numbers as targets.`);
  }
}

/** Where the targets are pictures, and must follow what this does to the inputs: their layout. */
function layoutToFollow(augmentation: Augmentation, type: string, columns: Columns): DenseLayout | undefined {
  if ('each' in augmentation && augmentation.keepsPlaces) return undefined;
  if ('mix' in augmentation && augmentation.anyNumbers) return undefined;
  const layout = denseLayoutOf(columns, type);
  if (!layout || 'move' in augmentation || 'paste' in augmentation) return layout;
  const advice =
    'each' in augmentation
      ? 'If it moves nothing, give it `keepsPlaces: true`. Otherwise write it as `move`.'
      : 'If it blends whole samples, give it `anyNumbers: true`. Otherwise write it as `paste`.';
  throw new UserError(`The targets are pictures, and pipe cannot tell how ${type} moves them. ${advice}`);
}

export interface Augment {
  (batch: Batch, key: RandomKey): Batch;
  /** The targets are pictures, and are moved with the inputs. */
  movesTargets?: true;
}

interface Step {
  augmentation: Augmentation;
  probability: number;
  dense?: DenseLayout;
}

/** Changes one image in place. Gives the move, if it was one. */
export function applyTo(image: Image, augmentation: Augmentation, random: Random): Move | undefined {
  if ('each' in augmentation) augmentation.each(image, random);
  if (!('move' in augmentation)) return undefined;
  const [{ height, width }, { clamp }] = [image, augmentation];
  const mapping = augmentation.move({ height, width }, random);
  warp(image, mapping, { clamp });
  return { height, mapping, clamp };
}

function changeEach({ augmentation, probability, dense }: Step, batch: Batch, random: Random): void {
  const [, height, width, channels] = batch.image.shape;
  for (const row of range(sampleCount(batch))) {
    if (random() >= probability) continue;
    const values = rowOf(batch.image, row) as Float32Array;
    const move = applyTo({ height, width, channels, values }, augmentation, random);
    if (move && dense) moveTarget(rowOf(batch.targets, row) as Float32Array, dense, move);
  }
}

function mixAll({ augmentation, dense }: Step, batch: Batch, random: Random): void {
  const inputs = batch.image ?? Object.values(batch)[0];
  const blendTargets = (own: number): void => mixInto(batch.targets, reversed(batch.targets), own);
  if ('mix' in augmentation) blendTargets(augmentation.mix(inputs, reversed(inputs), random));
  if (!('paste' in augmentation)) return;
  const [, height, width, channels] = inputs.shape;
  const box = augmentation.paste({ height, width }, random);
  pasteBox(inputs, reversed(inputs), { height, width, channels }, box, 1);
  if (dense) pasteBox(batch.targets, reversed(batch.targets), dense, box, dense.height / height);
  else blendTargets(1 - ((box.bottom - box.top) * (box.right - box.left)) / (height * width));
}

/** With several views, the batch is repeated, and each copy is changed in its own way. The batch given is used up. */
export function augmenter(choices: readonly Choice[], views: number, columns: Columns): Augment {
  const steps = choices.map((choice): Step => {
    const augmentation = augmentations.create(choice);
    checkApplies(augmentation, choice.type, columns);
    const dense = layoutToFollow(augmentation, choice.type, columns);
    return { augmentation, probability: choice.probability as number, dense };
  });

  const augment: Augment = (original, key) => {
    const batch = views > 1 ? mapValues(original, (array) => concatRows(Array(views).fill(array))) : original;
    for (const [index, step] of steps.entries()) {
      const random = randomStream(...key, 'augment', index);
      if (!isMix(step.augmentation)) {
        changeEach(step, batch, random);
        continue;
      }
      // Targets turn soft whether or not this batch is mixed, so that one compiled step serves both.
      batch.targets = softTargets(batch.targets, columns.targets ? outputCount(columns.targets) : 0);
      if (random() < step.probability) mixAll(step, batch, random);
    }
    return batch;
  };
  if (steps.some(({ dense }) => dense)) augment.movesTargets = true;
  return augment;
}
