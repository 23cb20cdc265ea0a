// Many pictures as one PNG file.
import { UserError } from '../../common/errors.ts';
import { shapeText } from '../../common/format.ts';
import { classColour } from '../../data/formats/masks/files.ts';
import { png } from '../../data/formats/png.ts';
import { argMax, ints, type NdArray, sizeOf } from '../../tensors/arrays.ts';

/**
 * [count, height, width] or [count, height, width, 1 or 3]. Floats and bytes are brightnesses, and int32 values are classes,
 * each with a colour. `scores` is [count, height, width, classes], and is drawn as the likeliest class of each pixel.
 */
export type Pictures = NdArray | { scores: NdArray };

export interface GridOptions {
  /** Default: a square for one array, and all of its pictures for each of several. */
  columns?: number;
  /** The floats that are black and white. Default: 0 and 1. `auto` takes each array's least and greatest. */
  range?: readonly [black: number, white: number] | 'auto';
  /** Pictures shrink, so that no side of the grid has more pixels than this. Default: 1024. */
  maxSize?: number;
}

const GAP = 2;
/** Small pictures are magnified, by a whole factor, to fill about this width. */
const GRID_WIDTH = 800;
const LARGEST_CELL = 320;
const MOST_PICTURES = 1024;

function likeliest({ shape, values }: NdArray): NdArray {
  const classes = shape[shape.length - 1];
  const labels = Int32Array.from({ length: values.length / classes }, (_, at) =>
    // A single score is the logit of the second of two classes.
    classes === 1 ? +(values[at] > 0) : argMax(values.subarray(at * classes, (at + 1) * classes)),
  );
  return ints(shape.slice(0, -1), labels);
}

function checked(given: Pictures): NdArray {
  const array = 'scores' in given ? likeliest(given.scores) : given;
  const { shape, values } = array;
  if (!ArrayBuffer.isView(values))
    throw new UserError('Pictures are arrays, as `floats(shape, values)` makes. Is an `await` missing?');
  const isPictures = shape.length === 3 || (shape.length === 4 && [1, 3].includes(shape[3]));
  if (isPictures && values.length === sizeOf(shape) && values.length > 0) return array;
  throw new UserError(
    `Pictures are [count, height, width] or [count, height, width, 1 or 3], and these are ${values.length} values of shape ${shapeText(shape)}.`,
  );
}

export function extremes({ values }: NdArray): [number, number] {
  let [least, most] = [Infinity, -Infinity];
  for (const value of values)
    if (Number.isFinite(value)) [least, most] = [Math.min(least, value), Math.max(most, value)];
  return [least, most];
}

/** From a value to a channel's byte. */
function levels(array: NdArray, range: GridOptions['range']): (value: number, channel: number) => number {
  if (array.dtype === 'int32') return classColour;
  if (array.dtype === 'uint8') return (value) => value;
  const [black, white] = range === 'auto' ? extremes(array) : (range ?? [0, 1]);
  return (value) => (255 * (value - black)) / (white - black || 1);
}

/** The height and the width at which each picture is drawn. */
function cellSize(
  [, height, width]: NdArray['shape'],
  rows: number,
  columns: number,
  most: number,
): number[] {
  const wanted = Math.floor(Math.min(GRID_WIDTH / columns, LARGEST_CELL) / Math.max(width, height));
  const room = (cells: number): number => Math.floor((most + GAP) / cells) - GAP;
  const fitting = Math.min(room(rows) / height, room(columns) / width);
  const zoom = Math.min(Math.max(1, wanted), fitting < 1 ? fitting : Math.floor(fitting));
  if (zoom <= 0)
    throw new UserError(
      `A grid of ${rows} by ${columns} pictures does not fit in ${most} pixels. Draw fewer.`,
    );
  return [height, width].map((side) => Math.max(1, Math.floor(zoom * side)));
}

/**
 * A PNG file of a batch of pictures. Several batches go one below the other, so that their pictures can be compared,
 * and all are drawn at the size of the first.
 */
export function pictureGrid(pictures: Pictures | readonly Pictures[], options: GridOptions = {}): Uint8Array {
  return png(gridPixels(pictures, options));
}

/** The same grid as bytes of [height, width, 3]. */
export function gridPixels(pictures: Pictures | readonly Pictures[], options: GridOptions = {}): NdArray {
  const arrays = [pictures].flat().map(checked);
  const count = Math.max(0, ...arrays.map(({ shape }) => shape[0]));
  if (count === 0 || count * arrays.length > MOST_PICTURES)
    throw new UserError(`A grid has 1 to ${MOST_PICTURES} pictures, and this has ${count * arrays.length}.`);
  const { columns = Array.isArray(pictures) ? count : Math.ceil(Math.sqrt(count)), maxSize = 1024 } = options;
  if (!Number.isInteger(columns) || columns < 1)
    throw new UserError(`\`columns\` is a whole number from 1, and not ${columns}.`);
  const rows = Math.ceil(count / columns) * arrays.length;
  const [cellHeight, cellWidth] = cellSize(arrays[0].shape, rows, columns, maxSize);
  const [height, width] = [rows * (cellHeight + GAP) - GAP, columns * (cellWidth + GAP) - GAP];
  const pixels = new Uint8ClampedArray(height * width * 3).fill(255);

  for (const [band, array] of arrays.entries()) {
    const [own, ownHeight, ownWidth, channels = 1] = array.shape;
    const level = levels(array, options.range);
    for (let index = 0; index < own; index++) {
      const top = (Math.floor(index / columns) * arrays.length + band) * (cellHeight + GAP);
      const left = (index % columns) * (cellWidth + GAP);
      for (let y = 0; y < cellHeight; y++) {
        const line = index * ownHeight + Math.floor((y * ownHeight) / cellHeight);
        for (let x = 0; x < cellWidth; x++) {
          const from = (line * ownWidth + Math.floor((x * ownWidth) / cellWidth)) * channels;
          const to = ((top + y) * width + left + x) * 3;
          for (let channel = 0; channel < 3; channel++)
            pixels[to + channel] = level(array.values[from + (channel % channels)], channel);
        }
      }
    }
  }
  return { shape: [height, width, 3], dtype: 'uint8', values: new Uint8Array(pixels.buffer) };
}
