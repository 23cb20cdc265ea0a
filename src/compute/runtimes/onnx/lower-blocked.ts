// Convolutions on ONNX Runtime's direct kernels, which it has on most processors. They hold channels in blocks as wide
// as a vector register, and need none of the memory of unfolded windows. passes.ts has made the blocks whole.

import { range } from '../../../common/collections.ts';
import { ints } from '../../../tensors/arrays.ts';
import type { Operation } from '../../ir/graph.ts';
import type { Lowering } from '../../ir/lowering.ts';
import { paddingAfter, type Window } from '../../ir/ops.ts';
import type { Builder, Value } from './builder.ts';
import { isPacked } from './packed.ts';

export const BLOCKED_OPS = {
  convolve: 'com.microsoft.nchwc.Conv',
  into: 'com.microsoft.nchwc.ReorderInput',
  outOf: 'com.microsoft.nchwc.ReorderOutput',
};

/** Windows that do not overlap unfold for free, and a matrix product is then faster. */
export function suitsDirectKernels({ kernel, stride, padding }: Window): boolean {
  return (kernel[0] > stride[0] || kernel[1] > stride[1]) && padding.every((rows) => rows >= 0);
}

function rearranged(b: Builder, x: Value, split: number[], perm: number[], shape: number[]): Value {
  return b.reshape(b.node('Transpose', [b.reshape(x, split)], { perm }), shape);
}

function padded(b: Builder, x: Value, shape: number[], before: number[], after: number[]): Value {
  const pads = [...before, ...after];
  return pads.some(Boolean) ? b.node('Pad', [b.reshape(x, shape), b.integers(pads)]) : x;
}

/** Whether the direct kernel takes this convolution. */
export function isDirect({ attributes: { window } }: Operation<'Conv2D'>): boolean {
  // Pixels that the window never reaches must not add a row or column to the result.
  return (
    suitsDirectKernels(window) && paddingAfter(window).every((rows, axis) => rows > -window.stride[axis])
  );
}

const convolution: Lowering<Builder, 'Conv2D', Value | undefined> = (b, [x, filter, ...bias], operation) => {
  const { block } = b.machine;
  const { window } = operation.attributes;
  const [batch, height, width, channels] = operation.inputs[0].shape;
  const filters = operation.shape[3];
  if (!block || !isDirect(operation)) return undefined;

  // With one block, or one channel, the layouts are the same. With fewer channels than a block, they come first.
  const planes = [batch, channels, height, width];
  let image = b.reshape(x, planes);
  if (channels > block) image = b.node(BLOCKED_OPS.into, [x], { channels_last: 1 });
  else if (channels > 1 && channels < block) image = b.node('Transpose', [x], { perm: [0, 3, 1, 2] });

  const inner = channels < block ? 1 : block;
  const split = [-1, channels / inner, inner, filters / block, block];
  const shape = [filters, channels, ...window.kernel];
  const weights = isPacked(operation.inputs[1])
    ? b.reshape(filter, shape)
    : rearranged(b, filter, split, [3, 1, 0, 2, 4], shape);
  const result = b.node(BLOCKED_OPS.convolve, [image, weights, ...bias], {
    strides: window.stride,
    dilations: window.dilation,
    pads: [...window.padding, ...paddingAfter(window).map((rows) => Math.max(rows, 0))],
  });
  if (filters === block) return b.reshape(result, operation.shape);
  return b.node(BLOCKED_OPS.outOf, [result], { channels: filters, channels_last: 1 });
};

/**
 * A filter's gradient is a convolution too: of the input, with the samples as its channels, by the output's gradient.
 * Each row of pixels is read as one long row of numbers, so that the input's channels need not be moved.
 */
const filterGradient: Lowering<Builder, 'Conv2DBackpropFilter', Value | undefined> = (
  b,
  [x, dy],
  operation,
) => {
  const { block } = b.machine;
  const { window } = operation.attributes;
  const { kernel, stride, padding, output } = window;
  const [batch, height, width, channels] = operation.inputs[0].shape;
  const filters = operation.shape[3];
  if (!block || !suitsDirectKernels(window) || window.dilation.some((gap) => gap > 1)) return undefined;

  // Each block of samples is a group of its own, which gives the threads equal shares.
  const groups = Math.ceil(batch / block);
  const missing = groups * block - batch;
  const [below, right] = paddingAfter(window);
  const before = [0, 0, padding[1] * channels];
  const rows = padded(b, x, [batch, height, width * channels], before, [
    missing,
    Math.min(below, 0),
    right * channels,
  ]);
  const image = b.node(BLOCKED_OPS.into, [
    b.reshape(rows, [1, groups * block, height + Math.min(below, 0), -1]),
  ]);

  const [pixels, filterBlocks] = [output[0] * output[1], filters / block];
  const order = range(filterBlocks * pixels * block).map((at) => {
    const [sample, pixel] = [at % block, Math.floor(at / block) % pixels];
    return (sample * pixels + pixel) * filterBlocks + Math.floor(at / block / pixels);
  });
  const whole = b.reshape(padded(b, dy, [batch, -1], [0, 0], [missing, 0]), [groups, -1, block]);
  const moved = b.node('Gather', [whole, b.constant(ints([order.length], order))], { axis: 1 });

  const shares = b.node(
    BLOCKED_OPS.convolve,
    [image, b.reshape(moved, [groups * filters, block, ...output])],
    {
      group: groups,
      dilations: [stride[0], stride[1] * channels],
      pads: [padding[0], 0, Math.max(below, 0), 0],
    },
  );
  const total = b.node('ReduceSum', [b.reshape(shares, [groups, -1]), b.integers([0])]);
  const split = [filterBlocks, kernel[0] * kernel[1] * channels, block];
  return rearranged(b, total, split, [1, 0, 2], [...operation.shape]);
};

export const BLOCKED = { Conv2D: convolution, Conv2DBackpropFilter: filterGradient };
