// 3 × 3 convolutions and their gradients with a quarter of the multiplications, by Winograd's F(4 × 4, 3 × 3)
// (Lavin and Gray, 2016). Tiles of the operands are transformed, multiplied point by point, and transformed back.
import { range } from '../../../../common/collections.ts';
import type { Pair } from '../../../ir/ops.ts';
import type { ImageTiles, StridedTiles, TransformSpec } from '../kernels/transform.ts';
import type { Call } from './calls.ts';
import type { Convolution } from './convolutions.ts';
import { productCalls } from './products.ts';
import { type Axis, newView, type Place, type View } from './views.ts';

const [TAPS, STEP, POINTS] = [3, 4, 6];
/** The polynomials are evaluated here and at infinity. These round several times better than 0, ±1 and ±2 do. */
const ROOTS = [0, 0.625, -0.625, 1.5, -1.5];

/** The coefficients of the polynomial that has these roots, from the constant one up. */
function withRoots(roots: readonly number[]): number[] {
  const one = range(POINTS).map((power): number => +(power === 0));
  return roots.reduce(
    (terms, root) => terms.map((term, power) => (terms[power - 1] ?? 0) - root * term),
    one,
  );
}

function evaluation(terms: number, scaleOf = (_: number): number => 1): number[][] {
  const finite = ROOTS.map((node) => range(terms).map((power) => node ** power * scaleOf(node)));
  return [...finite, range(terms).map((power) => +(power === terms - 1))];
}

const without = (node: number): number[] => ROOTS.filter((other) => other !== node);
const transposed = (matrix: number[][]): number[][] =>
  matrix[0].map((_, column) => matrix.map((row) => row[column]));

/** From a tile of the input, of the filter and of the output to the points. */
const OF_INPUT = [...ROOTS.map(without), ROOTS].map(withRoots);
const OF_FILTER = evaluation(TAPS, (node) =>
  without(node).reduce((scale, other) => scale / (node - other), 1),
);
const OF_OUTPUT = evaluation(STEP);

/** With fewer channels, smaller images or fewer pixels in the batch, the transforms cost more than they save. */
const LEAST = { channels: 64, side: 7, pixels: 512 };

export function suitsWinograd({ op, inputs, shape, attributes: { window } }: Convolution): boolean {
  const filter = op === 'Conv2DBackpropFilter' ? shape : inputs[1].shape;
  const isPlain = [0, 1].every(
    (axis) => window.kernel[axis] === TAPS && window.stride[axis] === 1 && window.dilation[axis] === 1,
  );
  const [height, width] = window.output;
  const isLarge =
    Math.min(height, width) >= LEAST.side && inputs[0].shape[0] * height * width >= LEAST.pixels;
  return isPlain && isLarge && Math.min(filter[2], filter[3]) >= LEAST.channels;
}

/** A matrix for each point. They lie a little apart, so that their numbers do not all meet in one set of the cache. */
interface Planes extends Place {
  batch: Axis[];
  rows: Axis[];
  columns: Axis[];
  tiles: StridedTiles;
}

function newPlanes(rows: number, columns: number): Planes {
  const stride = 16 * (Math.ceil((rows * columns) / 16) | 1);
  return {
    ...newView([POINTS ** 2, stride]),
    batch: [{ length: POINTS ** 2, stride }],
    rows: [{ length: rows, stride: columns }],
    columns: [{ length: columns, stride: 1 }],
    tiles: { strides: [POINTS * stride, stride], tile: columns },
  };
}

function transformCall(spec: Omit<TransformSpec, 'hasBias'>, reads: Place[], target: Place): Call {
  return {
    kernel: { type: 'transform', spec: { ...spec, hasBias: reads.length > 1 } },
    reads,
    writes: [target],
  };
}

/** The views are contiguous. */
export function winogradCalls(
  operation: Convolution,
  [first, second, ...bias]: View[],
  target: View,
): Call[] {
  const { op, inputs, shape } = operation;
  const { input, output, padding } = operation.attributes.window;
  const [, , channels, filters] = op === 'Conv2DBackpropFilter' ? shape : inputs[1].shape;
  // The input's gradient is a convolution too, from the output back with the filter flipped.
  const isBack = op === 'Conv2DBackpropInput';
  const [from, to] = isBack ? [output, input] : [input, output];
  const [read, written] = isBack ? [filters, channels] : [channels, filters];
  const before = padding.map((rows) => (isBack ? TAPS - 1 - rows : rows)) as Pair;
  const wide: ImageTiles = { size: from, padding: before, step: STEP };
  const narrow: ImageTiles = { size: to, padding: [0, 0], step: STEP };
  const ofImages = { images: inputs[0].shape[0], tiles: to.map((side) => Math.ceil(side / STEP)) as Pair };
  const count = ofImages.images * ofImages.tiles[0] * ofImages.tiles[1];
  const ofFilter = { images: 1, tiles: [1, 1] as Pair, channels: channels * filters };
  const taps: StridedTiles = { strides: [TAPS * channels * filters, channels * filters], tile: 0 };

  const [x, filter, y] = [newPlanes(count, read), newPlanes(channels, filters), newPlanes(count, written)];
  const start = transformCall(
    { ...ofImages, matrix: OF_INPUT, channels: read, source: wide, target: x.tiles },
    [first],
    x,
  );
  if (op === 'Conv2DBackpropFilter') {
    return [
      start,
      transformCall(
        { ...ofImages, matrix: OF_OUTPUT, channels: written, source: narrow, target: y.tiles },
        [second],
        y,
      ),
      ...(productCalls({
        a: { ...x, rows: x.columns, depth: x.rows },
        b: { ...y, depth: y.rows },
        c: filter,
      }) as Call[]),
      transformCall(
        { ...ofFilter, matrix: transposed(OF_FILTER), source: filter.tiles, target: taps },
        [filter],
        target,
      ),
    ];
  }
  const matrix = isBack ? OF_FILTER.map((weights) => weights.toReversed()) : OF_FILTER;
  const b = isBack
    ? { ...filter, depth: filter.columns, columns: filter.rows }
    : { ...filter, depth: filter.rows };
  return [
    transformCall({ ...ofFilter, matrix, source: taps, target: filter.tiles }, [second], filter),
    start,
    ...(productCalls({ a: { ...x, depth: x.columns }, b, c: y }) as Call[]),
    transformCall(
      { ...ofImages, matrix: transposed(OF_OUTPUT), channels: written, source: y.tiles, target: narrow },
      [y, ...bias],
      target,
    ),
  ];
}
