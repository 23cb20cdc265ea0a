// Graph operations as ONNX nodes that hold no batch size. Convolutions and pools are ONNX's own, which every engine tunes for.
import { UserError } from '../../common/errors.ts';
import type { Shape } from '../../tensors/arrays.ts';
import type { Lowering, Lowerings } from '../ir/lowering.ts';
import {
  type CoreOp,
  ELEMENTWISE,
  forEachOp,
  paddingAfter,
  type ReductionOp,
  type Window,
  type WindowGradientOp,
  type WindowOp,
} from '../ir/ops.ts';
import type { Builder, Value } from '../runtimes/onnx/builder.ts';
import { LOWERINGS } from '../runtimes/onnx/lowerings.ts';
import type { Attribute } from '../runtimes/onnx/model.ts';

export interface FreeBatch {
  /** The batch size of the trace. A length follows the batch if and only if this divides it. */
  size: number;
  /** An input whose first axis gives the real batch size. */
  input?: Value;
}

/** The gradient of a convolution's input is also a transposed convolution. */
type Exportable =
  Exclude<CoreOp, WindowGradientOp | 'ReluGrad' | 'OneHot' | 'UnsortedSegmentSum'> | 'Conv2DBackpropInput';

const TO_THE_END = 2 ** 31 - 1;

function follows(length: number, { size }: FreeBatch): boolean {
  return length > 0 && length % size === 0;
}

function tiedToBatch(what: string): UserError {
  return new UserError(`The model ${what}, so it cannot be exported for any batch size.`);
}

/** A shape that is computed from the batch size when the model runs. */
function shapeValue(b: Builder, shape: Shape, batch: FreeBatch): Value {
  if (!shape.some((length) => follows(length, batch))) return b.integers(shape);
  if (!batch.input) throw tiedToBatch('reads none of its inputs');
  const perSample = shape.map((length) => (follows(length, batch) ? length / batch.size : 0));
  const fixed = shape.map((length) => (follows(length, batch) ? 0 : length));
  const size = b.node('Shape', [batch.input], { start: 0, end: 1 });
  return b.node('Add', [b.node('Mul', [size, b.integers(perSample)]), b.integers(fixed)]);
}

function windowAttributes(window: Window): Record<string, Attribute> {
  const { kernel, stride, dilation, padding } = window;
  const after = paddingAfter(window).map((rows, axis) => Math.max(rows, padding[axis]));
  return { kernel_shape: kernel, strides: stride, dilations: dilation, pads: [...padding, ...after] };
}

function transposedAttributes(window: Window): Record<string, Attribute> {
  const after = paddingAfter(window);
  return {
    ...windowAttributes(window),
    pads: [...window.padding, ...after.map((rows) => Math.max(rows, 0))],
    output_padding: after.map((rows) => Math.max(-rows, 0)),
  };
}

/** ONNX wants the channels first. Engines cancel the transposes between one such operator and the next. */
function windowed(op: string, attributesOf = windowAttributes): Lowering<Builder, WindowOp> {
  return (b, [x, filter, ...bias], { attributes }) => {
    const weights = filter ? [b.node('Transpose', [filter], { perm: [3, 2, 0, 1] }), ...bias] : [];
    const image = b.node('Transpose', [x], { perm: [0, 3, 1, 2] });
    const result = b.node(op, [image, ...weights], attributesOf(attributes.window));
    return b.node('Transpose', [result], { perm: [0, 2, 3, 1] });
  };
}

function reduction(op: string): Lowering<Builder, ReductionOp> {
  return (b, [x], { attributes: { axes } }) => b.node(op, [x, b.integers(axes)]);
}

function reused<Name extends Exportable & keyof typeof LOWERINGS>(
  names: readonly Name[],
): Lowerings<Builder, Name> {
  return forEachOp(names, (name) => LOWERINGS[name]) as Lowerings<Builder, Name>;
}

export function portableLowerings(batch: FreeBatch): Lowerings<Builder, Exportable> {
  return {
    // The runtime's lowerings of these hold no shape, and so serve as they are.
    ...reused(ELEMENTWISE),
    ...reused([
      'Transpose',
      'Concat',
      'GatherV2',
      'Tile',
      'Reverse',
      'PadV2',
      'ArgMax',
      'Softmax',
      'BatchMatMul',
    ]),
    Constant(b, _, { shape, dtype, attributes }) {
      if (shape.some((length) => follows(length, batch)))
        throw tiedToBatch('has a constant for each sample of a batch');
      return b.constant({ shape, dtype, values: attributes.values });
    },
    Fill(b, _, { shape, dtype, attributes }) {
      const value = b.scalar(attributes.value, dtype);
      return shape.length === 0 ? value : b.node('Expand', [value, shapeValue(b, shape, batch)]);
    },
    Broadcast: (b, [x], { shape }) => b.node('Expand', [x, shapeValue(b, shape, batch)]),
    Reshape(b, [x], { shape }) {
      const free = shape.map((length) => (follows(length, batch) ? -1 : length));
      const isInferable = free.indexOf(-1) === free.lastIndexOf(-1);
      return b.node('Reshape', [x, isInferable ? b.integers(free) : shapeValue(b, shape, batch)]);
    },
    Slice(b, [x], { inputs: [whole], shape, attributes: { offsets } }) {
      const ends = shape.map((length, axis) => {
        if (length === whole.shape[axis]) return TO_THE_END;
        if (follows(whole.shape[axis], batch)) throw tiedToBatch('takes a part of the batch');
        return offsets[axis] + length;
      });
      return b.node('Slice', [x, b.integers(offsets), b.integers(ends)]);
    },
    Sum: reduction('ReduceSum'),
    Mean: reduction('ReduceMean'),
    Max: reduction('ReduceMax'),
    Min: reduction('ReduceMin'),
    Conv2D: windowed('Conv'),
    Conv2DBackpropInput: windowed('ConvTranspose', transposedAttributes),
    MaxPool: windowed('MaxPool'),
    AvgPool: windowed('AveragePool'),
  };
}
