// Convolution and pooling in NHWC, as gathers of whole pixels and matrix products.

import { range } from '../../../common/collections.ts';
import { floats, ints, type Shape } from '../../../tensors/arrays.ts';
import type { SomeLowerings } from '../../ir/lowering.ts';
import type { Window } from '../../ir/ops.ts';
import type { Builder, Value } from './builder.ts';
import { stepFunction } from './lower-pointwise.ts';

/** A position in the padding. ONNX counts it from the end, where `pickPixels` puts the filler. */
const OUTSIDE = -1;

/** For each output pixel, the input pixel under each tap of the window. */
function tapsOf({ input, output, kernel, stride, dilation, padding }: Window): number[][] {
  const along = (axis: number, position: number): number[] =>
    range(kernel[axis]).map((tap) => position * stride[axis] + tap * dilation[axis] - padding[axis]);
  const pixel = (y: number, x: number): number =>
    y >= 0 && y < input[0] && x >= 0 && x < input[1] ? y * input[1] + x : OUTSIDE;
  return range(output[0] * output[1]).map((at) => {
    const columns = along(1, at % output[1]);
    return along(0, Math.floor(at / output[1])).flatMap((y) => columns.map((x) => pixel(y, x)));
  });
}

/** [batch, positions, channels] from an image of `shape`, with `filler` at positions outside it. */
function pickPixels(b: Builder, image: Value, shape: Shape, positions: readonly number[], filler = 0): Value {
  const [batch, channels] = [shape[0], shape[shape.length - 1]];
  let pixels = b.reshape(image, [batch, -1, channels]);
  if (positions.includes(OUTSIDE)) {
    const extra = floats([batch, 1, channels], new Float32Array(batch * channels).fill(filler));
    pixels = b.node('Concat', [pixels, b.constant(extra)], { axis: 1 });
  }
  return b.node('Gather', [pixels, b.constant(ints([positions.length], positions))], { axis: 1 });
}

function sumOf(b: Builder, terms: Value[]): Value {
  return b.machine.addsInPairs
    ? terms.reduce((sum, term) => b.node('Add', [sum, term]))
    : b.node('Sum', terms);
}

/** The reverse of `pickPixels`: adds each row of `rows` onto the pixel of an image of `shape` that it came from. */
function spreadPixels(b: Builder, rows: Value, positions: readonly number[], shape: Shape): Value {
  const sources: number[][] = range(shape[1] * shape[2]).map(() => []);
  for (const [row, pixel] of positions.entries()) if (pixel !== OUTSIDE) sources[pixel].push(row);
  const depth = sources.reduce((most, list) => Math.max(most, list.length), 1);
  const layers = range(depth).map((layer) => {
    const picked = sources.map((list) => list[layer] ?? OUTSIDE);
    return pickPixels(b, rows, shape, picked);
  });
  return b.reshape(depth === 1 ? layers[0] : sumOf(b, layers), shape);
}

/** One row for each output pixel, holding all that its window covers. */
export function columnsOf(b: Builder, image: Value, shape: Shape, window: Window): Value {
  const positions = tapsOf(window).flat();
  const isImageItself =
    positions.length === shape[1] * shape[2] && positions.every((pixel, at) => pixel === at);
  const picked = isImageItself ? image : pickPixels(b, image, shape, positions);
  return b.reshape(picked, [-1, window.kernel[0] * window.kernel[1] * shape[3]]);
}

function matrixOf(b: Builder, x: Value, shape: Shape): Value {
  return b.reshape(x, [-1, shape[shape.length - 1]]);
}

/** One [batch, output pixels, channels] tensor for each tap of the window. */
function eachTap(b: Builder, image: Value, shape: Shape, window: Window, filler: number): Value[] {
  return byTap(window).map((positions) => pickPixels(b, image, shape, positions, filler));
}

function byTap(window: Window): number[][] {
  const taps = tapsOf(window);
  return taps[0].map((_, tap) => taps.map((pixels) => pixels[tap]));
}

function tapsForMax(b: Builder, image: Value, shape: Shape, window: Window): Value[] {
  return eachTap(b, image, shape, window, Number.NEGATIVE_INFINITY);
}

export const WINDOWS = {
  Conv2D: (b, [x, filter, ...bias], { inputs, shape, attributes: { window } }) => {
    const columns = columnsOf(b, x, inputs[0].shape, window);
    return b.reshape(b.node('Gemm', [columns, matrixOf(b, filter, inputs[1].shape), ...bias]), shape);
  },

  Conv2DBackpropFilter: (b, [x, dy], { inputs, shape, attributes: { window } }) => {
    const columns = columnsOf(b, x, inputs[0].shape, window);
    return b.reshape(b.node('Gemm', [columns, matrixOf(b, dy, inputs[1].shape)], { transA: 1 }), shape);
  },

  MaxPool: (b, [x], { inputs, shape, attributes: { window } }) => {
    const taps = tapsForMax(b, x, inputs[0].shape, window);
    const largest = taps.reduce((best, tap) => b.node('Max', [best, tap]));
    return b.reshape(largest, shape);
  },

  MaxPoolGrad: (b, [dy, x, y], { shape, attributes: { window } }) => {
    const [batch, , , channels] = shape;
    const largest = b.reshape(y, [batch, -1, channels]);
    // The first tap that holds the maximum takes the whole gradient, and leaves none for an equal one.
    let left = b.reshape(dy, [batch, -1, channels]);
    const shares = tapsForMax(b, x, shape, window)
      .slice(0, -1)
      .map((tap) => {
        const share = b.node('Mul', [left, stepFunction(b, b.node('Sub', [tap, largest]), 1)]);
        left = b.node('Sub', [left, share]);
        return share;
      });
    return spreadPixels(b, b.node('Concat', [...shares, left], { axis: 1 }), byTap(window).flat(), shape);
  },

  AvgPool: (b, [x], { inputs, shape, attributes: { window } }) => {
    const total = sumOf(b, eachTap(b, x, inputs[0].shape, window, 0));
    const counts = tapsOf(window).map((pixels) => pixels.filter((pixel) => pixel !== OUTSIDE).length);
    return b.reshape(b.node('Div', [total, b.constant(floats([counts.length, 1], counts))]), shape);
  },

  AvgPoolGrad: (b, [dy], { shape, attributes: { window } }) => {
    const taps = tapsOf(window);
    const share = b.node('Div', [dy, b.scalar(taps[0].length)]);
    const owners = taps.flatMap((pixels, owner) => pixels.map(() => owner));
    return spreadPixels(b, pickPixels(b, share, shape, owners), taps.flat(), shape);
  },
} satisfies SomeLowerings<Builder>;
