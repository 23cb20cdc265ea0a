// Winograd's transforms: each square tile is multiplied by a small matrix from both sides, for all channels at once.
// The operands are the source, a bias if there is one, and the target.
import { range } from '../../../../common/collections.ts';
import type { Pair } from '../../../ir/ops.ts';
import {
  type Address,
  type Assembler,
  at,
  fieldsAt,
  type Integer,
  type Scalar,
  type Vector,
  type Vectors,
} from '../assembler/index.ts';
import { combinations, eachVector, evenSize, type Kernel, spansOf, WORD } from './kernel.ts';

/** Tiles of contiguous images. They start `step` apart, the first one `padding` before the corner. Outside are zeros. */
export interface ImageTiles {
  size: Pair;
  padding: Pair;
  step: number;
}

/** Tiles that lie at fixed strides. */
export interface StridedTiles {
  strides: Pair;
  tile: number;
}

export interface TransformSpec {
  matrix: number[][];
  images: number;
  /** Of one image, down and across. */
  tiles: Pair;
  channels: number;
  source: ImageTiles | StridedTiles;
  target: ImageTiles | StridedTiles;
  hasBias: boolean;
}

const MOST_CHANNELS = 512;
/** An instruction holds offsets up to 2³¹. */
const MOST_OFFSET = 2 ** 30;
/** The scratch memory holds the addresses of a tile's pixels, a pixel of zeros, and one that takes what lies outside. */
const [ZEROS, OUTSIDE] = [512, 512 + WORD * MOST_CHANNELS];

function weighted(v: Vectors, weights: readonly number[], values: readonly Vector[]): Vector {
  // A term that needs no multiplication starts the sum.
  const [first, ...rest] = range(weights.length)
    .filter((nth) => weights[nth] !== 0)
    .sort((a, b) => +(weights[b] === 1) - +(weights[a] === 1));
  const start = weights[first] === 1 ? values[first] : v.multiply(values[first], weights[first]);
  return rest.reduce((total, nth) => v.multiplyAdd(values[nth], weights[nth], total), start);
}

/** For each tile of an image, the offsets of its pixels, with -1 for those outside. */
function pixelsOf(
  { size, padding, step }: ImageTiles,
  points: number,
  { tiles, channels }: TransformSpec,
): number[][] {
  const along = (axis: number): number[][] =>
    range(tiles[axis]).map((tile) => range(points).map((point) => tile * step + point - padding[axis]));
  const offsetOf = ([y, x]: number[]): number =>
    y >= 0 && y < size[0] && x >= 0 && x < size[1] ? WORD * channels * (y * size[1] + x) : -1;
  return combinations([along(0), along(1)]).map((lines) => combinations(lines).map(offsetOf));
}

interface Run {
  /** An image's start, or the first tile. */
  source: Scalar;
  target: Scalar;
  bias?: Scalar;
  /** The number of the first tile in its image. */
  first: Address;
  tiles: Integer;
  channels: number;
  scratch: Scalar;
}

function writeTransform(assembler: Assembler, spec: TransformSpec, run: Run): void {
  const { s, v } = assembler;
  const { matrix } = spec;
  const { scratch, bias } = run;
  const sides = [spec.source, spec.target];
  const points = [matrix[0].length, matrix.length];
  const imageSide = sides.findIndex((side) => 'size' in side);
  const image = sides[imageSide] as ImageTiles | undefined;
  const pixels = image ? pixelsOf(image, points[imageSide], spec) : [[]];
  const table = s.add(s.table(pixels), s.times(run.first, 8 * pixels[0].length));
  const outside = s.sum(scratch, imageSide === 0 ? ZEROS : OUTSIDE);
  if (imageSide === 0) eachVector(assembler, run.channels, (place) => v.store(place(outside), 0));

  const strides = [...sides.map((side) => ('size' in side ? 0 : WORD * side.tile)), 8 * pixels[0].length];
  s.stepping(run.tiles, [run.source, run.target, table], strides, (pointers) => {
    for (const pixel of range(pixels[0].length)) {
      const offset = s.variable(at(pointers[2], 8 * pixel));
      const address = s.sum(offset, pointers[imageSide]);
      s.assignIf([offset, '<', 0], address, outside);
      s.store(at(scratch, 8 * pixel), address);
    }
    eachVector(assembler, run.channels, (place, count) => {
      function addressOf(which: number, y: number, x: number): Address {
        const side = sides[which];
        if ('size' in side) return place(s.variable(at(scratch, 8 * (y * points[which] + x))));
        const offset = WORD * (y * side.strides[0] + x * side.strides[1]);
        return offset < MOST_OFFSET ? place(pointers[which], offset) : place(s.sum(pointers[which], offset));
      }
      const columns = range(points[0]).map((x) => {
        const column = range(points[0]).map((y) => v.load(addressOf(0, y, x), count));
        return matrix.map((weights) => weighted(v, weights, column));
      });
      for (const y of range(points[1])) {
        const row = columns.map((column) => column[y]);
        for (const [x, weights] of matrix.entries()) {
          const value = weighted(v, weights, row);
          const result = bias ? v.add(value, v.load(place(bias), count)) : value;
          v.store(addressOf(1, y, x), result, count);
        }
      }
    });
  });
}

export function transformKernel(spec: TransformSpec): Kernel {
  const { images, tiles, channels, source, target, hasBias } = spec;
  const perImage = tiles[0] * tiles[1];
  const most = evenSize(channels, MOST_CHANNELS, 16);
  const pieces = [
    spansOf(images, 1),
    spansOf(perImage, evenSize(perImage, 4096 / most)),
    spansOf(channels, most),
  ];
  const tasks = combinations(pieces).map(([image, ofTiles, ofChannels]) => {
    const offsetIn = (side: TransformSpec['source']): number =>
      'size' in side
        ? image.start * side.size[0] * side.size[1] * channels
        : (image.start * perImage + ofTiles.start) * side.tile;
    const offsets = [offsetIn(source), 0, offsetIn(target)].map(
      (offset) => WORD * (offset + ofChannels.start),
    );
    return [...offsets, ofTiles.start, ofTiles.length, ofChannels.length];
  });
  return {
    operands: 2 + +hasBias,
    tasks,
    write(assembler, { operands, row, scratch }) {
      const { s } = assembler;
      const task = fieldsAt(row, ['source', 'bias', 'target', 'first', 'tiles', 'channels']);
      const run = {
        ...task,
        source: s.add(operands[0], task.source),
        bias: hasBias ? s.add(operands[1], task.bias) : undefined,
        target: s.add(operands[operands.length - 1], task.target),
        scratch,
      };
      const over = (count: number) => (): void =>
        writeTransform(assembler, spec, { ...run, channels: count });
      if (channels % most === 0) over(most)();
      else s.when([task.channels, '==', most], over(most), over(channels % most));
    },
  };
}
