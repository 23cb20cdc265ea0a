// ONNX Runtime has no gradient operators. This rewrite lets its convolution do a gradient's work as well.
import { type Graph, type Operation, type Window, windowOf } from '../../graph.ts';
import { operation, pad, reshape, slice, transpose } from '../../operations.ts';
import { LAYOUT_RULES } from '../../passes.ts';
import { type Rule, rewrite } from '../../rewrite.ts';

type Pair = [number, number];

function bothAxes(value: (axis: number) => number): Pair {
  return [value(0), value(1)];
}

/**
 * The gradient of a convolution's input is a convolution with the flipped filter. With a stride, the pixels of each
 * stride × stride cell are reached by different taps: they become channels of that convolution, and are then put in place.
 */
const convolveInputGradient: Rule = (target) => {
  if (target.op !== 'Conv2DBackpropInput') return undefined;
  const [dy, filter] = target.inputs;
  const { input, output, kernel, stride, padding, dilation } = windowOf(target);
  const [batch, , , channels] = target.shape;
  const filters = filter.shape[3];

  // Zeros before the filter make the padding a whole number of cells, and zeros after it the kernel.
  const lead = bothAxes((axis) => (stride[axis] - (padding[axis] % stride[axis])) % stride[axis]);
  const taps = bothAxes((axis) => Math.ceil((lead[axis] + kernel[axis]) / stride[axis]));
  const cells = bothAxes((axis) => Math.ceil(input[axis] / stride[axis]));
  const widened = pad(filter, [...lead, 0, 0], [taps[0] * stride[0], taps[1] * stride[1], channels, filters]);
  const byCell = reshape(widened, [taps[0], stride[0], taps[1], stride[1] * channels, filters]);
  const flipped = transpose(operation('Reverse', [byCell], byCell, { axes: [0, 2] }), [0, 2, 4, 1, 3]);

  const before = (axis: number): number =>
    (taps[axis] - 1) * dilation[axis] - (padding[axis] + lead[axis]) / stride[axis];
  const window: Window = {
    input: output,
    output: cells,
    kernel: taps,
    stride: [1, 1],
    dilation,
    padding: bothAxes(before),
  };
  const spec = { shape: [batch, ...cells, stride[0] * stride[1] * channels], dtype: target.dtype };
  const spread: Operation = operation('Conv2D', [dy, reshape(flipped, [...taps, filters, -1])], spec, {
    window,
  });
  const placed =
    stride[0] === 1
      ? spread
      : transpose(reshape(spread, [batch * cells[0], cells[1], stride[0], -1]), [0, 2, 1, 3]);
  return slice(reshape(placed, [batch, cells[0] * stride[0], -1, channels]), [0, 0, 0, 0], target.shape);
};

export function withoutGradientOperators(graph: Graph): Graph {
  return rewrite(graph, [convolveInputGradient, ...LAYOUT_RULES]);
}
