// Rewrites that bring convolutions, and their gradients, to the forms that ONNX Runtime is fast at.
import { type Graph, isOneOf, type Operation } from '../../ir/graph.ts';
import { operation, pad, reshape, slice, transpose } from '../../ir/operations.ts';
import type { Pair, Window } from '../../ir/ops.ts';
import { type Rule, rewrite } from '../../ir/rewrite.ts';
import { LAYOUT_RULES } from '../../passes/index.ts';
import type { Machine } from './builder.ts';
import { isDirect, suitsDirectKernels } from './lower-blocked.ts';
import { packedName } from './packed.ts';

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
  const { input, output, kernel, stride, padding, dilation } = target.attributes.window;
  const [batch, , , channels] = target.shape;
  const filters = filter.shape[3];

  // Zeros before the filter make the padding a whole number of cells, and zeros after it the kernel.
  const lead = bothAxes((axis) => (stride[axis] - (padding[axis] % stride[axis])) % stride[axis]);
  const taps = bothAxes((axis) => Math.ceil((lead[axis] + kernel[axis]) / stride[axis]));
  const cells = bothAxes((axis) => Math.ceil(input[axis] / stride[axis]));
  const padded = pad(filter, [...lead, 0, 0], [taps[0] * stride[0], taps[1] * stride[1], channels, filters]);
  const byCell = reshape(padded, [taps[0], stride[0], taps[1], stride[1] * channels, filters]);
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
  const spread = operation('Conv2D', [dy, reshape(flipped, [...taps, filters, -1])], spec, { window });
  const placed =
    stride[0] === 1
      ? spread
      : transpose(reshape(spread, [batch * cells[0], cells[1], stride[0], -1]), [0, 2, 1, 3]);
  return slice(reshape(placed, [batch, cells[0] * stride[0], -1, channels]), [0, 0, 0, 0], target.shape);
};

/** With zeros at the end of the last axes, up to these lengths. */
function widened(x: Operation, ...lengths: number[]): Operation {
  const offsets = x.shape.map(() => 0);
  return pad(x, offsets, [...x.shape.slice(0, -lengths.length), ...lengths]);
}

/** The direct kernels take whole blocks of channels. Computing on zeros costs less than unfolding the windows. */
function fillBlocks(block: number): Rule {
  const whole = (length: number): number => Math.ceil(length / block) * block;
  return (target) => {
    if (!isOneOf(target, ['Conv2D', 'Conv2DBackpropFilter']) || !suitsDirectKernels(target.attributes.window))
      return undefined;
    const [x, other, ...bias] = target.inputs;
    const isForward = target.op === 'Conv2D';
    const channels = isForward && x.shape[3] > block ? whole(x.shape[3]) : x.shape[3];
    const filters = whole(target.shape[3]);
    if (channels === x.shape[3] && filters === target.shape[3]) return undefined;
    const inputs = isForward
      ? [
          widened(x, channels),
          widened(other, channels, filters),
          ...bias.map((each) => widened(each, filters)),
        ]
      : [x, widened(other, filters)];
    return slice({ ...target, inputs, shape: target.shape.with(3, filters) }, [0, 0, 0, 0], target.shape);
  };
}

/** It comes after `fillBlocks`, which leaves a variable as it is only if its blocks are whole. */
function readPacked(constants: ReadonlySet<string>): Rule {
  return (target) => {
    if (target.op !== 'Conv2D' || !isDirect(target)) return undefined;
    const filter = target.inputs[1];
    if (filter.op !== 'Variable' || !constants.has(filter.attributes.name)) return undefined;
    const packed = operation('Variable', [], filter, { name: packedName(filter.attributes.name) });
    return { ...target, inputs: target.inputs.with(1, packed) };
  };
}

export function forOnnx(graph: Graph, { block }: Machine, constants: ReadonlySet<string>): Graph {
  const blocked = block ? [fillBlocks(block), readPacked(constants)] : [];
  return rewrite(graph, [convolveInputGradient, ...blocked, ...LAYOUT_RULES]);
}
