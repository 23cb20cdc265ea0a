// A convolution and its two gradients as matrix products, which read the windows of a padded image where they lie.
import { range } from '../../../../common/collections.ts';
import type { Shape } from '../../../../tensors/arrays.ts';
import type { Operation } from '../../../ir/graph.ts';
import type { Window } from '../../../ir/ops.ts';
import { combinations } from '../kernels/kernel.ts';
import type { Call } from './calls.ts';
import { loopCalls } from './loops.ts';
import { productCalls } from './products.ts';
import { filled } from './terms.ts';
import { type Axis, stridesOf, type View } from './views.ts';

export type Convolution = Operation<'Conv2D' | 'Conv2DBackpropFilter' | 'Conv2DBackpropInput'>;

/** For a view that has one stride for each axis of the shape. */
function axesOf(view: View, shape: Shape): Axis[] {
  return (stridesOf(view.axes, shape) as number[]).map((stride, axis) => ({ length: shape[axis], stride }));
}

/** The axes that lead from one window to the next, and those within a window. */
function windowsOf(
  image: Axis[],
  { output, kernel, stride, dilation }: Window,
): Record<'pixels' | 'taps', Axis[]> {
  const along = (lengths: number[], steps: number[]): Axis[] =>
    lengths.map((length, axis) => ({ length, stride: steps[axis] * image[axis + 1].stride }));
  return { pixels: [image[0], ...along(output, stride)], taps: [...along(kernel, dilation), image[3]] };
}

/** The input pixels `start`, `start + stride` and so on along one axis, which the same taps of the filter reach. */
export interface Phase {
  start: number;
  pixels: number;
  /** Each tap, with the output pixel through which it reaches the first of those. */
  taps: { tap: number; output: number }[];
}

export function phasesOf({ input, kernel, stride, dilation, padding }: Window, axis: number): Phase[] {
  return range(Math.min(stride[axis], input[axis])).map((start) => ({
    start,
    pixels: Math.ceil((input[axis] - start) / stride[axis]),
    taps: range(kernel[axis])
      .map((tap) => ({ tap, output: (start + padding[axis] - tap * dilation[axis]) / stride[axis] }))
      .filter(({ output }) => Number.isInteger(output)),
  }));
}

/** One product for each phase, so that no multiplication is by the zeros between the strides. */
function inputGradientCalls(
  { inputs, shape, attributes }: Convolution,
  [dy, filter]: View[],
  target: View,
): Call[] {
  const { window } = attributes;
  const [ofDy, ofFilter, ofTarget] = [
    axesOf(dy, inputs[0].shape),
    axesOf(filter, inputs[1].shape),
    axesOf(target, shape),
  ];
  return combinations([phasesOf(window, 0), phasesOf(window, 1)]).flatMap((phases) => {
    const moved = (view: View, axes: Axis[], startOf: (phase: Phase) => number): View => ({
      ...view,
      offset: view.offset + startOf(phases[0]) * axes[0].stride + startOf(phases[1]) * axes[1].stride,
    });
    const pixelsOf = (image: Axis[], steps: number[]): Axis[] => [
      image[0],
      ...phases.map(({ pixels }, axis) => ({ length: pixels, stride: steps[axis] * image[axis + 1].stride })),
    ];
    const tapsOf = (axes: Axis[], field: 'tap' | 'output'): Axis[] =>
      phases.map(({ taps: [first, second = first], taps }, axis) => ({
        length: taps.length,
        stride: (second[field] - first[field]) * axes[axis].stride,
      }));

    const c = {
      ...moved(target, ofTarget.slice(1), ({ start }) => start),
      batch: [],
      rows: pixelsOf(ofTarget, window.stride),
    };
    if (phases.some(({ taps }) => taps.length === 0))
      return loopCalls([{ term: filled(0), target: { ...c, axes: [...c.rows, ofTarget[3]] } }]);
    const a = moved(dy, ofDy.slice(1), ({ taps }) => taps[0].output);
    const b = moved(filter, ofFilter, ({ taps }) => taps[0].tap);
    return productCalls({
      a: {
        ...a,
        batch: [],
        rows: pixelsOf(ofDy, [1, 1]),
        depth: [...tapsOf(ofDy.slice(1), 'output'), ofDy[3]],
      },
      b: { ...b, batch: [], depth: [...tapsOf(ofFilter, 'tap'), ofFilter[3]], columns: [ofFilter[2]] },
      c,
    }) as Call[];
  });
}

/** No window may reach outside its image. Each view has one stride for each axis. */
export function convolutionCalls(operation: Convolution, views: View[], target: View): Call[] {
  const { op, inputs, shape, attributes } = operation;
  if (op === 'Conv2DBackpropInput') return inputGradientCalls(operation, views, target);
  const [x, other, bias] = views;
  const { pixels, taps } = windowsOf(axesOf(x, inputs[0].shape), attributes.window);
  const [rows, depth] = op === 'Conv2D' ? [pixels, taps] : [taps, pixels];
  const ofOther = axesOf(other, inputs[1].shape);
  return productCalls({
    a: { ...x, batch: [], rows, depth },
    b: { ...other, batch: [], depth: ofOther.slice(0, 3), columns: [ofOther[3]] },
    c: { ...target, batch: [], rows: axesOf(target, shape).slice(0, 3) },
    bias,
  }) as Call[];
}
