// Convolution, pooling and batch normalisation, on the kernels that oneDNN and cuDNN provide.

import { range } from '../../../common/collections.ts';
import { floats, type Shape } from '../../../tensors/arrays.ts';
import type { Operation } from '../../ir/graph.ts';
import type { SomeLowerings } from '../../ir/lowering.ts';
import { type FusedOp, paddingAfter, type Window, type WindowOp } from '../../ir/ops.ts';
import type { Builder, Value } from './builder.ts';
import { padded } from './lower-plain.ts';
import type { Attribute } from './saved-model.ts';

/** A window in TensorFlow's terms. Its fast kernels take only SAME and VALID, so any other padding is done first. */
interface TensorflowWindow {
  attributes: Record<string, Attribute>;
  /** The image's shape once it is padded. */
  shape: Shape;
  pad(image: Value, filler?: number): Value;
  unpad(gradient: Value): Value;
}

function spatial(pair: readonly number[]): Attribute {
  return { integers: [1, ...pair, 1] };
}

function isSame(window: Window): boolean {
  const after = paddingAfter(window);
  return [0, 1].every((axis) => {
    const total = Math.max(window.padding[axis] + after[axis], 0);
    return (
      window.output[axis] === Math.ceil(window.input[axis] / window.stride[axis]) &&
      window.padding[axis] === Math.floor(total / 2)
    );
  });
}

function windowOf(
  b: Builder,
  { op, attributes: { window } }: Operation<WindowOp>,
  shape: Shape,
): TensorflowWindow {
  const after = paddingAfter(window).map((rows) => Math.max(rows, 0));
  const isPadded = [...window.padding, ...after].some(Boolean);
  const attributes: Record<string, Attribute> = {
    strides: spatial(window.stride),
    padding: isPadded && isSame(window) ? 'SAME' : 'VALID',
    ...(op.startsWith('Conv') ? { dilations: spatial(window.dilation) } : { ksize: spatial(window.kernel) }),
  };
  if (!isPadded || isSame(window))
    return { attributes, shape, pad: (image) => image, unpad: (gradient) => gradient };
  const paddings = [[0, 0], ...after.map((rows, axis) => [window.padding[axis], rows]), [0, 0]];
  return {
    attributes,
    shape: shape.map((length, axis) => paddings[axis][0] + length + paddings[axis][1]),
    pad: (image, filler = 0) => padded(b, image, 'float32', paddings, b.scalar(filler)),
    unpad: (gradient) =>
      b.typed('Slice', [gradient, b.integers([0, ...window.padding, 0]), b.integers(shape)], 'float32', {
        Index: { type: 'int32' },
      }),
  };
}

/** What turns a mean over the whole window into one over the part of it that lies in the image. */
function paddingFactors({ input, output, kernel, stride, padding }: Window): number[] {
  const inside = (axis: number, position: number): number => {
    const start = position * stride[axis] - padding[axis];
    return Math.min(start + kernel[axis], input[axis]) - Math.max(start, 0);
  };
  return range(output[0]).flatMap((y) =>
    range(output[1]).map((x) => (kernel[0] * kernel[1]) / inside(0, y) / inside(1, x)),
  );
}

function asImages(b: Builder, x: Value, shape: Shape): Value {
  return shape.length === 4 ? x : b.reshape(x, [shape[0], -1, 1, shape[shape.length - 1]]);
}

function normAttributes({ attributes: { settings } }: Operation<FusedOp>): Record<string, Attribute> {
  return { U: { type: 'float32' }, epsilon: { float: settings[0] }, is_training: true };
}

/** The gradient asks for this node again, and so shares it. */
function normalise(b: Builder, [x, gain, shift]: Value[], operation: Operation<FusedOp>): Value {
  const none = b.constant(floats([0], []));
  const operands = [asImages(b, x, operation.inputs[0].shape), gain, shift, none, none];
  return b.typed('FusedBatchNormV3', operands, 'float32', normAttributes(operation));
}

function resultOf(b: Builder, node: Value, { shape, attributes }: Operation<FusedOp>): Value {
  return attributes.result === 0 && shape.length !== 4
    ? b.reshape(node, shape)
    : `${node}:${attributes.result}`;
}

export const WINDOWS = {
  Conv2D(b, [x, filter, bias], operation) {
    const { attributes, pad } = windowOf(b, operation, operation.inputs[0].shape);
    const result = b.product([pad(x), filter], (operands, type) =>
      b.typed('Conv2D', operands, type, attributes),
    );
    return bias ? b.typed('BiasAdd', [result, bias], 'float32') : result;
  },
  Conv2DBackpropFilter(b, [x, dy], operation) {
    const { attributes, pad } = windowOf(b, operation, operation.inputs[0].shape);
    return b.product([pad(x), dy], ([image, gradient], type) =>
      b.typed('Conv2DBackpropFilter', [image, b.integers(operation.shape), gradient], type, attributes),
    );
  },
  Conv2DBackpropInput(b, [dy, filter], operation) {
    const { attributes, shape, unpad } = windowOf(b, operation, operation.shape);
    return unpad(
      b.product([filter, dy], (operands, type) =>
        b.typed('Conv2DBackpropInput', [b.integers(shape), ...operands], type, attributes),
      ),
    );
  },
  MaxPool(b, [x], operation) {
    const { attributes, pad } = windowOf(b, operation, operation.inputs[0].shape);
    return b.typed('MaxPool', [pad(x, Number.NEGATIVE_INFINITY)], 'float32', attributes);
  },
  MaxPoolGrad(b, [dy, x, y], operation) {
    const { attributes, pad, unpad } = windowOf(b, operation, operation.shape);
    return unpad(b.typed('MaxPoolGrad', [pad(x, Number.NEGATIVE_INFINITY), y, dy], 'float32', attributes));
  },
  AvgPool(b, [x], operation) {
    const { attributes, pad } = windowOf(b, operation, operation.inputs[0].shape);
    const mean = b.typed('AvgPool', [pad(x)], 'float32', attributes);
    if (pad(x) === x) return mean;
    const { window } = operation.attributes;
    const factors = b.constant(floats([...window.output, 1], paddingFactors(window)));
    return b.typed('Mul', [mean, factors], 'float32');
  },
  AvgPoolGrad(b, [dy], operation) {
    const { attributes } = windowOf(b, operation, operation.shape);
    return b.typed('AvgPoolGrad', [b.integers(operation.shape), dy], 'float32', attributes);
  },

  BatchNorm: (b, values, operation) => resultOf(b, normalise(b, values, operation), operation),
  BatchNormGrad(b, values, operation) {
    const [x, gain, , dy] = values;
    const { shape } = operation.inputs[0];
    const kept = [3, 4, 5].map((output) => `${normalise(b, values, operation)}:${output}`);
    const operands = [asImages(b, dy, shape), asImages(b, x, shape), gain, ...kept];
    const gradients = b.typed('FusedBatchNormGradV3', operands, 'float32', normAttributes(operation));
    return resultOf(b, gradients, operation);
  },
} satisfies SomeLowerings<Builder>;
