// The order of the axes in an array of pictures or videos. A model gets them with the channels last, and PyTorch saves them first.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { shapeText } from '../../common/format.ts';
import { type NdArray, type Shape, sameShape, sizeOf, zeros } from '../../tensors/arrays.ts';
import { AXES, type Axes } from '../columns.ts';
import type { Reading } from './reader.ts';

/** No picture has fewer rows or columns, and few have more channels. */
const MOST_CHANNELS = 4;

export const axesOption = z
  .enum(AXES)
  .optional()
  .describe(
    "The order of a sample's axes: Time, Height, Width and Channels. PyTorch's pictures are CHW. Default: the order in which it has 1 or 3 channels, and otherwise the channels are last.",
  );

function wantedOrder(axes: Axes): string {
  return axes.includes('T') ? 'THWC' : 'HWC';
}

/** The shape that a model gets. */
function shapeBy(axes: Axes, shape: Shape): Shape {
  return [...wantedOrder(axes)].map((axis) => shape[axes.indexOf(axis)] ?? 1);
}

/** With its channels last. */
export function rearranged(array: NdArray, axes: Axes | undefined): NdArray {
  if (!axes || axes === wantedOrder(axes)) return array;
  const result = zeros(shapeBy(axes, array.shape), array.dtype);
  const [height, width, channels] = result.shape.slice(-3);
  const strideOf = (axis: string): number => sizeOf(array.shape.slice(axes.indexOf(axis) + 1));
  const [perFrame, perChannel] = [strideOf('T'), strideOf('C')];
  // In every order, the rows and the columns follow one another.
  for (let frame = 0, at = 0; at < result.values.length; frame++) {
    for (let pixel = 0; pixel < height * width; pixel++) {
      for (let channel = 0; channel < channels; channel++)
        result.values[at++] = array.values[frame * perFrame + channel * perChannel + pixel];
    }
  }
  return result;
}

function hasUsualChannels(axes: Axes, shape: Shape): boolean {
  return [1, 3].includes(shape[axes.indexOf('C')]);
}

function isLikely(axes: Axes, shape: Shape): boolean {
  const sides = shapeBy(axes, shape).slice(-3, -1);
  return hasUsualChannels(axes, shape) && sides.every((side) => side > MOST_CHANNELS);
}

/** Such as [13, 64, 64]: the bands of a satellite's picture, or the frames of a grey video. */
function looksStacked(shape: Shape): boolean {
  const [before, height, width] = shape.slice(-3);
  return width > MOST_CHANNELS && height === width && before !== height;
}

function guessAxes(name: string, shape: Shape, { warn }: Reading): Axes | undefined {
  const [usual, ...others] = AXES.filter((axes) => axes.length === shape.length && axes.includes('C'));
  if (!usual || isLikely(usual, shape)) return undefined;
  const [likely, rival] = others.filter((axes) => isLikely(axes, shape));
  const samples = `The samples of ${name} have the shape ${shapeText(shape)}`;
  if (rival)
    throw new UserError(
      `${samples}, in which the channels may come first or second. Give the format \`axes: CTHW\` or \`axes: TCHW\`.`,
    );
  if (likely) {
    const read = shapeText(shapeBy(likely, shape));
    warn(
      `${samples}, so their channels are moved to the end, as ${read}. To settle it, give the format \`axes: ${likely}\`, or \`axes: ${usual}\` to leave them.`,
      'axes',
    );
    return likely;
  }
  const possible = others.find((axes) => hasUsualChannels(axes, shape) || looksStacked(shape));
  if (possible)
    warn(
      `${samples}, and the last axis is taken for the channels. To settle it, give the format \`axes: ${usual}\`, or \`axes: ${possible}\` if the channels come before the rows.`,
      'axes',
    );
  return undefined;
}

/** The order of the axes in samples of this shape. Nothing if they stay as they are. */
export function axesOf(
  name: string,
  shape: Shape,
  given: Axes | undefined,
  reading: Reading,
): Axes | undefined {
  if (given && given.length !== shape.length)
    throw new UserError(
      `The samples of ${name} have the shape ${shapeText(shape)}, but \`axes: ${given}\` names ${given.length} axes. It leaves out the first, which counts the samples.`,
    );
  if (given) return given;
  const model = reading.forModel?.input;
  if (model?.kind !== 'values') return guessAxes(name, shape, reading);
  // That of the model's own data comes first, for a shape that fits in two ways.
  const fitting = [model.axes ?? [], AXES]
    .flat()
    .find((axes) => axes.length === shape.length && sameShape(shapeBy(axes, shape), model.shape));
  return fitting ?? guessAxes(name, shape, reading);
}

/** Targets that are pictures or videos themselves, as for denoising, have their axes in the order of the inputs'. */
export function targetAxesOf(axes: Axes | undefined, inputs: Shape, targets: Shape): Axes | undefined {
  if (!axes?.endsWith('CHW') && axes !== 'CTHW') return undefined;
  const [[height, width], [rows, columns]] = [inputs.slice(-2), targets.slice(-2)];
  return inputs.length === targets.length && height * columns === width * rows ? axes : undefined;
}
