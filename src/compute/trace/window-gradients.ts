// The gradients of dilated convolutions and of padded average pools, made of those of the plain ones.
import type * as TensorFlow from '@tensorflow/tfjs';
import { range } from '../../common/collections.ts';

type Tensor = TensorFlow.Tensor;
type Pair = [number, number];
type Shape4 = [number, number, number, number];
type Info = TensorFlow.backend_util.Conv2DInfo;
type Gradient = TensorFlow.GradConfig['gradFunc'];

interface Attributes {
  strides: number | Pair;
  pad: 'same' | 'valid' | number;
  dimRoundingMode?: 'floor' | 'round' | 'ceil';
  dilations?: number | Pair;
  filterSize: number | Pair;
}

/** Along one axis. `after` is the padding that the last window needs. */
interface Axis {
  input: number;
  output: number;
  kernel: number;
  stride: number;
  dilation: number;
  before: number;
  after: number;
}

function axesOf(info: Info): Axis[] {
  return (['Height', 'Width'] as const).map((side) => {
    const [input, output, stride] = [info[`in${side}`], info[`out${side}`], info[`stride${side}`]];
    const before = side === 'Height' ? info.padInfo.top : info.padInfo.left;
    const after = Math.max(0, (output - 1) * stride + info[`effectiveFilter${side}`] - before - input);
    return {
      input,
      output,
      stride,
      before,
      after,
      kernel: info[`filter${side}`],
      dilation: info[`dilation${side}`],
    };
  });
}

export function overrideWindowGradients(tf: typeof TensorFlow): void {
  function replace(kernelName: string, make: (stock: Gradient) => Gradient): void {
    const stock = tf.getGradient(kernelName);
    tf.registerGradient({ ...stock, gradFunc: make(stock.gradFunc) });
  }

  // The pixels that lie `dilation` apart form images of their own, on which the convolution is a plain one.
  for (const kernelName of ['Conv2D', 'DepthwiseConv2dNative']) {
    replace(kernelName, (stock) => (dy, [x, filter], given) => {
      const { strides, pad, dimRoundingMode, dilations } = given as unknown as Attributes;
      if (tf.backend_util.tupleValuesAreOne(dilations ?? 1)) return stock(dy, [x, filter], given);
      const shapes = [x.shape as Shape4, filter.shape as Shape4] as const;
      const axes = axesOf(
        tf.backend_util.computeConv2DInfo(...shapes, strides, dilations ?? 1, pad, dimRoundingMode),
      );
      const blocks = axes.map(({ dilation }) => dilation);
      const spare = axes.map(({ output, dilation }) => Math.ceil(output / dilation) * dilation - output);
      const margins = axes.map(({ before, after }, axis) => [before, after + spare[axis]]);
      const apart = tf.spaceToBatchND(
        dy as Tensor,
        blocks,
        spare.map((rows) => [0, rows]),
      );
      const plain = stock(apart, [tf.spaceToBatchND(x, blocks, margins), filter], {
        ...given,
        pad: 'valid',
        dilations: 1,
        dimRoundingMode: undefined as never,
      });
      return { x: () => tf.batchToSpaceND(plain.x(), blocks, margins), filter: plain.filter };
    });
  }

  // A window at the edge is divided by the number of its pixels that lie in the image. The stock one forgets that.
  replace('AvgPool', (stock) => (dy, [x], given) => {
    const { filterSize, strides, pad, dimRoundingMode } = given as unknown as Attributes;
    const axes = axesOf(
      tf.backend_util.computePool2DInfo(x.shape as Shape4, filterSize, strides, 1, pad, dimRoundingMode),
    );
    if (axes.every(({ before, after }) => before + after === 0)) return stock(dy, [x], given);
    const [down, across] = axes.map(({ input, output, kernel, stride, before }) =>
      range(output)
        .map((position) => position * stride - before)
        .map((start) => kernel / (Math.min(start + kernel, input) - Math.max(start, 0))),
    );
    const factors = tf.tensor3d(down.map((row) => across.map((column) => [row * column])));
    const padded = tf.pad(x, [[0, 0], ...axes.map(({ before, after }): Pair => [before, after]), [0, 0]]);
    const plain = stock(tf.mul(dy as Tensor, factors), [padded], { ...given, pad: 'valid' });
    return { x: () => tf.slice(plain.x(), [0, axes[0].before, axes[1].before, 0], x.shape) };
  });
}
