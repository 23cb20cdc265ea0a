// Kernels that slide a window over images.
import type { backend_util } from '@tensorflow/tfjs';
import { type Shape, sameShape } from '../../../tensors/arrays.ts';
import type { Operation } from '../../ir/graph.ts';
import { cast, operation } from '../../ir/operations.ts';
import type { Window, WindowOp } from '../../ir/ops.ts';
import { tf } from '../../tf.ts';
import type { Kernel, KernelAttributes, Shape4 } from './kernel.ts';

function windowOf(info: backend_util.Conv2DInfo): Window {
  return {
    input: [info.inHeight, info.inWidth],
    output: [info.outHeight, info.outWidth],
    kernel: [info.filterHeight, info.filterWidth],
    stride: [info.strideHeight, info.strideWidth],
    dilation: [info.dilationHeight, info.dilationWidth],
    padding: [info.padInfo.top, info.padInfo.left],
  };
}

export function convolution(input: Shape, filter: Shape, attributes: KernelAttributes): Window {
  const { strides, dilations, pad, dimRoundingMode, dataFormat = 'NHWC' } = attributes;
  if (dataFormat !== 'NHWC') throw new Error('Convolutions take images as height × width × channels (NHWC).');
  const shapes = [input as Shape4, filter as Shape4] as const;
  return windowOf(
    tf.backend_util.computeConv2DInfo(...shapes, strides, dilations ?? 1, pad, dimRoundingMode),
  );
}

function pooling(input: Shape, { filterSize, strides, pad, dimRoundingMode }: KernelAttributes): Window {
  return windowOf(
    tf.backend_util.computePool2DInfo(input as Shape4, filterSize, strides, 1, pad, dimRoundingMode),
  );
}

function windowed(op: WindowOp, inputs: Operation[], shape: Shape, window: Window): Operation {
  const floats = inputs.map((input) => cast(input, 'float32'));
  return operation(op, floats, { shape, dtype: 'float32' }, { window });
}

function pool(op: WindowOp, x: Operation, attributes: KernelAttributes): Operation {
  const window = pooling(x.shape, attributes);
  return windowed(op, [x], [x.shape[0], ...window.output, x.shape[3]], window);
}

export const windowKernels: Record<string, Kernel> = {
  Conv2D: ({ x, filter }, attributes) => {
    const window = convolution(x.shape, filter.shape, attributes);
    return windowed('Conv2D', [x, filter], [x.shape[0], ...window.output, filter.shape[3]], window);
  },
  Conv2DBackpropFilter: ({ x, dy }, attributes) => {
    const window = convolution(x.shape, attributes.filterShape, attributes);
    return windowed('Conv2DBackpropFilter', [x, dy], attributes.filterShape, window);
  },
  Conv2DBackpropInput: ({ dy, filter }, attributes) => {
    const window = convolution(attributes.inputShape, filter.shape, attributes);
    const expected = [attributes.inputShape[0], ...window.output, filter.shape[3]];
    if (!sameShape(dy.shape, expected))
      throw new Error(
        `A transposed convolution to [${attributes.inputShape}] takes [${expected}], and not [${dy.shape}].`,
      );
    return windowed('Conv2DBackpropInput', [dy, filter], attributes.inputShape, window);
  },
  MaxPool: ({ x }, attributes) => pool('MaxPool', x, attributes),
  AvgPool: ({ x }, attributes) => pool('AvgPool', x, attributes),
  MaxPoolGrad: ({ dy, input, output }, attributes) =>
    windowed('MaxPoolGrad', [dy, input, output], input.shape, pooling(input.shape, attributes)),
  // It has no padding: window-gradients.ts sees to that.
  AvgPoolGrad: ({ dy, input }, attributes) =>
    windowed('AvgPoolGrad', [dy], input.shape, pooling(input.shape, attributes)),
};
