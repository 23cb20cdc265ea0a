// Pictures as characters: two pixels in each where the terminal has colours, and otherwise shades of ink.
import { range } from '../../common/collections.ts';
import { resized } from '../../data/modalities/resize.ts';
import { gridPixels } from '../../evaluation/showing/picture-grid.ts';
import type { NdArray } from '../../tensors/arrays.ts';

const SHADES = ' .:-=+*#%@';
const SIDE = { least: 16, most: 32 };
/** A spectrogram may be wider than a picture. */
const WIDEST = 64;

type Colour = ArrayLike<number>;

/** The bits of colour that a stream shows: 24, 8, or else 0. */
export function colourDepthOf(stream: NodeJS.WriteStream): number {
  const depth = stream.isTTY ? stream.getColorDepth() : 0;
  return depth >= 8 ? depth : 0;
}

function code(colour: Colour, depth: number): string {
  const [red, green, blue] = Array.from(colour);
  if (depth > 8) return `2;${red};${green};${blue}`;
  const [r, g, b] = [red, green, blue].map((level) => Math.round(level / 51));
  return red === green && green === blue
    ? `5;${232 + Math.round((red * 23) / 255)}`
    : `5;${16 + 36 * r + 6 * g + b}`;
}

function shade(upper: Colour, lower: Colour): string {
  const brightness = (colour: Colour): number => 0.3 * colour[0] + 0.59 * colour[1] + 0.11 * colour[2];
  return SHADES[Math.round(((brightness(upper) + brightness(lower)) / 510) * (SHADES.length - 1))];
}

/** `frame` is one of the pictures that `pictureGrid` takes. All its lines are equally wide. */
export function pictureLines(frame: NdArray, depth: number, most = SIDE.most): string[] {
  const [, height, width] = frame.shape;
  const longer = Math.max(height, width);
  const scale = Math.min(
    most / height,
    (width > 2 * height ? WIDEST : most) / width,
    Math.ceil(SIDE.least / longer),
  );
  const [rows, columns] = [2 * Math.ceil((height * scale) / 2), Math.ceil(width * scale)];
  const cut = (length: number) => ({ resized: length, from: 0, length });
  const { values } = resized(gridPixels(frame), cut(rows), cut(columns));
  const at = (y: number, x: number): Colour =>
    values.subarray(3 * (y * columns + x), 3 * (y * columns + x + 1));
  return range(rows / 2).map((line) => {
    const pairs = range(columns).map((x) => [at(2 * line, x), at(2 * line + 1, x)]);
    if (depth === 0) return pairs.map(([upper, lower]) => shade(upper, lower)).join('');
    const cells = pairs.map(([upper, lower]) => `\x1b[38;${code(upper, depth)};48;${code(lower, depth)}m▀`);
    return `${cells.join('')}\x1b[0m`;
  });
}
