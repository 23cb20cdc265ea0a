// Masks, which have a class for each pixel of a picture. A mask is stored with the values that its file has,
// and those become class numbers with each batch. So one pass over the files both finds the classes and stores them.
import { range, remember, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed, shapeText } from '../../common/format.ts';
import { ints, type NdArray, type Shape, sameShape, sizeOf, zeros } from '../../tensors/arrays.ts';
import { type Column, type MaskColumn, NO_TOKEN } from '../columns.ts';
import type { MaskSettings, Value } from '../formats/reader.ts';
import type { ColumnEncoder, EncoderContext, SampleInfo, Transform } from './modality.ts';

type Mask = Extract<Value, { kind: 'mask' }>;
type Classes = Pick<MaskColumn, 'names' | 'values'>;

/** A mask's value is a grey level, an index of its palette, or this plus a colour's 24 bits. */
const COLOUR = 2 ** 24;
/** In masks of class numbers it marks what is ignored, as in Pascal VOC. In any other it is white. */
const WHITE = 255;
/** A stored pixel is one byte. */
const MOST_VALUES = 256;
/** More than this are unlikely to be classes, unless they are listed. */
const MOST_UNLISTED = 200;

const BLENDED = 'If the edges of a mask of two classes are blended, give the format a `threshold`.';

/** A grey is its level, so that it does not matter whether a file has one channel or three. */
export function colourValue(red: number, green: number, blue: number): number {
  return red === green && green === blue ? red : COLOUR + (red << 16) + (green << 8) + blue;
}

export function isColour(value: number): boolean {
  return value >= COLOUR;
}

export function channelsOf(value: number): number[] {
  return [16, 8, 0].map((shift) => (isColour(value) ? (value >> shift) & 255 : value));
}

function valueText(value: number, asColour = isColour(value)): string {
  return asColour ? `#${Buffer.from(channelsOf(value)).toString('hex')}` : String(value);
}

/** Each new pixel takes the old one under its centre, as with Pillow's NEAREST. */
export function resizedMask(mask: NdArray, size: Shape): NdArray {
  if (sameShape(mask.shape, size)) return mask;
  const [rows, columns] = [0, 1].map((axis) =>
    range(size[axis]).map((at) => Math.floor(((at + 0.5) * mask.shape[axis]) / size[axis])),
  );
  const result = zeros(size, mask.dtype);
  let at = 0;
  for (const row of rows)
    for (const column of columns) result.values[at++] = mask.values[row * mask.shape[1] + column];
  return result;
}

/** For each pixel its place among the mask's values, and those values. */
function storedMask({ shape, dtype, values }: NdArray, name: string): NdArray[] {
  if (shape.length !== 2 || dtype === 'float32')
    throw new UserError(
      `A mask is whole numbers of [height, width], and that of ${name} is ${dtype} of ${shapeText(shape)}.`,
    );
  const places = new Map<number, number>();
  const pixels = zeros(shape, 'uint8');
  for (let at = 0, place = 0; at < values.length; at++) {
    if (at === 0 || values[at] !== values[at - 1]) place = remember(places, values[at], () => places.size);
    pixels.values[at] = place;
  }
  if (places.size <= MOST_VALUES) return [pixels, ints([places.size], [...places.keys()])];
  throw new UserError(`The mask of ${name} has more than ${MOST_VALUES} different values. ${BLENDED}`);
}

/** Adds the share of a stored mask that each value covers. Masks of any size count alike, as they do in a batch. */
function addShares(shares: Map<number, number>, [{ values: pixels }, { values }]: readonly NdArray[]): void {
  const counts = new Float64Array(values.length);
  for (let at = 0; at < pixels.length; at++) counts[pixels[at]]++;
  for (const [place, value] of values.entries())
    shares.set(value, (shares.get(value) ?? 0) + counts[place] / pixels.length);
}

export function maskFromStored([pixels, { values }]: readonly NdArray[], column: MaskColumn): Value {
  const classes = Object.fromEntries(column.names.map((name, id) => [name, column.values[id]]));
  const own = Int32Array.from(pixels.values, (place: number) => values[place]);
  return { kind: 'mask', pixels: ints(pixels.shape, own), settings: { classes, ignore: 'others' } };
}

/** `seen` are the values that the classes are learned from, in order. */
function classesOf({ classes, ignore }: MaskSettings, seen: readonly number[]): Classes {
  const isBinary = ignore === undefined && seen.includes(WHITE) && seen.every((value) => value % WHITE === 0);
  if (Array.isArray(classes)) {
    const values = isBinary && classes.length === 2 ? [[0], [WHITE]] : classes.map((_, id) => [id]);
    return { names: classes, values };
  }
  if (classes) {
    // A map's order is in no key, so the values give the order.
    const entries = Object.entries(classes).sort(([, a], [, b]) => Math.min(...a) - Math.min(...b));
    return { names: entries.map(([name]) => name), values: entries.map(([, values]) => values) };
  }
  const inColour = seen.some(isColour);
  const ignored = ignore ?? (isBinary || inColour ? [] : [WHITE]);
  const kept = seen.filter((value) => value >= 0 && !(ignored as number[]).includes(value));
  if (kept.length > MOST_UNLISTED)
    throw new UserError(
      `The masks have ${kept.length} different values. If those are classes, list them under the format's \`classes\`. ${BLENDED}`,
    );
  return { names: kept.map((value) => valueText(value, inColour)), values: kept.map((value) => [value]) };
}

function isIgnored(value: number, { ignore }: MaskSettings, { values }: Classes): boolean {
  if (value < 0 || ignore === 'others') return true;
  return ignore ? ignore.includes(value) : value === WHITE && !values.flat().some(isColour);
}

function sizeOfPictures(inputs: readonly Column[]): Shape {
  const image = inputs.find((column) => column.kind === 'values' && column.shape.length === 3);
  if (image?.kind === 'values' && image.picture?.fit !== 'crop') return image.shape.slice(0, 2);
  throw new UserError('A mask goes with a picture of [height, width, channels] that is not cropped.');
}

export function maskEncoder(
  { settings = {} }: Mask,
  { hasTraining, warn }: EncoderContext,
): ColumnEncoder<Mask> {
  /** For each value, a sample that has it: one that the classes are learned from, if there is any. */
  const holders = new Map<number, SampleInfo>();
  const sharesBySplit = new Map<string, Map<number, number>>();
  let column: MaskColumn;

  function checkKnown(classes: Classes): void {
    const known = classes.values.flat();
    for (const [value, { name }] of holders) {
      if (known.includes(value) || isIgnored(value, settings, classes)) continue;
      const [problem, others] = [
        `The mask of ${name} has the value ${valueText(value)}`,
        listed(known.map((each) => valueText(each))),
      ];
      throw new UserError(
        settings.classes
          ? `${problem}, and the classes have ${others}. Add it to the format's \`classes\` or \`ignore\`.`
          : `${problem}, which train lacks: it has ${others}. List all classes under the format's \`classes\`, or add it to \`ignore\`.`,
      );
    }
  }

  /** White is a class in masks whose greys were chosen to be seen, such as 0, 128 and 255. */
  function warnOfWhite({ values }: Classes): void {
    const known = values.flat();
    const isSpread = Math.max(...known) >= 32 * (known.length - 1);
    if (settings.classes || settings.ignore || !isSpread || !holders.has(WHITE)) return;
    if (known.includes(WHITE)) return;
    warn(
      `The masks' value ${WHITE} is ignored, beside the classes ${listed(known.map(String))}. If it is a class too, give the format \`ignore: []\`.`,
    );
  }

  return {
    encode({ pixels }, origin) {
      const stored = storedMask(pixels, origin.name);
      for (const value of stored[1].values) if (!holders.get(value)?.isForFitting) holders.set(value, origin);
      const shares = remember(sharesBySplit, origin.split, () => new Map());
      addShares(shares, stored);
      return stored;
    },
    counts(split) {
      const shares = sharesBySplit.get(split);
      if (!shares) return undefined;
      const shareOf = (values: readonly number[]): number =>
        sum(values.map((value) => shares.get(value) ?? 0));
      return column.values.map((values) => Math.round(shareOf(values) * sizeOf(column.shape)));
    },
    column(inputs = []) {
      const seen = [...holders].flatMap(([value, { isForFitting }]) => (isForFitting ? value : []));
      const classes = classesOf(
        settings,
        seen.sort((a, b) => a - b),
      );
      checkKnown(classes);
      if (hasTraining && classes.names.length < 2)
        throw new UserError(
          `The masks of train have ${classes.names.length === 0 ? 'no class' : `only the class ${classes.names[0]}`}, so there is nothing to learn. Their transparency is not read.`,
        );
      warnOfWhite(classes);
      column = { kind: 'masks', ...classes, shape: [...sizeOfPictures(inputs)] };
      return column;
    },
  };
}

/** `numbers` has the model's number for each of the data's classes. What is ignored becomes NO_TOKEN. */
export function maskTransform(data: MaskColumn, numbers: readonly number[], size: Shape): Transform {
  const classOf = new Map(data.values.flatMap((values, id) => values.map((value) => [value, numbers[id]])));
  return ([pixels, own], row) => {
    const classes = Int32Array.from(own.values, (value: number) => classOf.get(value) ?? NO_TOKEN);
    const { values } = resizedMask(pixels, size);
    for (let at = 0; at < values.length; at++) row[at] = classes[values[at]];
  };
}
