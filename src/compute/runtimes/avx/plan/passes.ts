// Rewrites operations that have no kernel of their own into those that do.
import { range } from '../../../../common/collections.ts';
import { ints, sizeOf } from '../../../../tensors/arrays.ts';
import { type Graph, isOneOf, type Operation } from '../../../ir/graph.ts';
import { constant, elementwise, fill, operation, pad, reshape } from '../../../ir/operations.ts';
import { type Pair, paddingAfter, type ReductionOp } from '../../../ir/ops.ts';
import { type Rule, rewrite } from '../../../ir/rewrite.ts';
import { LAYOUT_RULES } from '../../../passes/index.ts';
import { phasesOf } from './convolutions.ts';
import { suitsWinograd } from './winograd.ts';

const isEmpty = ({ shape }: Operation): boolean => sizeOf(shape) === 0;
const numberLike = ({ dtype }: Operation, value: number): Operation => fill({ shape: [], dtype }, value);

function reduced(op: ReductionOp, x: Operation, axes: readonly number[]): Operation {
  const shape = x.shape.map((length, axis) => (axes.includes(axis) ? 1 : length));
  return operation(op, [x], { shape, dtype: x.dtype }, { axes });
}

/** The positions along one axis of `shape`, ready to be broadcast. */
function positions(shape: readonly number[], axis: number): Operation {
  return constant(ints([shape[axis], ...shape.slice(axis + 1).map(() => 1)], range(shape[axis])));
}

/** No kernel has to know of tensors without elements. */
const dropEmpty: Rule = (target) => {
  if (target.op === 'Fill' || !(isEmpty(target) || target.inputs.some(isEmpty))) return undefined;
  if (target.op === 'Concat' && !isEmpty(target))
    return { ...target, inputs: target.inputs.filter((part) => !isEmpty(part)) };
  const bias = isOneOf(target, ['BatchMatMul', 'Conv2D']) && !isEmpty(target) && target.inputs[2];
  if (bias) return operation('Broadcast', [bias], target);
  return fill(
    target,
    target.op === 'PadV2' ? target.attributes.value : target.op === 'Mean' ? Number.NaN : 0,
  );
};

const intoLoops: Rule = (target) => {
  const [x, other] = target.inputs;
  if (target.op === 'Mean') {
    const count = numberLike(x, sizeOf(x.shape) / sizeOf(target.shape));
    return elementwise('RealDiv', [reduced('Sum', x, target.attributes.axes), count], 'float32');
  }
  if (target.op === 'Softmax') {
    const last = [x.shape.length - 1];
    const raised = operation('Exp', [elementwise('Sub', [x, reduced('Max', x, last)], 'float32')], x);
    const total = reduced('Sum', raised, last);
    return elementwise('Multiply', [raised, operation('Reciprocal', [total], total)], 'float32');
  }
  if (target.op === 'ArgMax') {
    const { axes } = target.attributes;
    // A row with NaN in it has no value below its maximum, and so gives 0.
    const isSmaller = elementwise('Less', [x, reduced('Max', x, axes)], 'bool');
    const candidates = elementwise(
      'Select',
      [isSmaller, numberLike(target, 2 ** 30), positions(x.shape, axes[0])],
      'int32',
    );
    return reduced('Min', candidates, axes);
  }
  if (target.op === 'OneHot') {
    const columns = positions(target.shape, x.shape.length);
    const isHot = elementwise('Equal', [reshape(x, [...x.shape, 1]), columns], 'bool');
    const { on, off } = target.attributes;
    return elementwise('Select', [isHot, numberLike(target, on), numberLike(target, off)], target.dtype);
  }
  if (
    target.op === 'Pow' &&
    other.op === 'Fill' &&
    other.shape.length === 0 &&
    [2, 3].includes(other.attributes.value)
  ) {
    const square = operation('Square', [x], x);
    return other.attributes.value === 2 ? square : elementwise('Multiply', [square, x], x.dtype);
  }
  return undefined;
};

/** With zeros before and after the rows and the columns. */
function paddedImage(image: Operation, before: readonly number[], after: readonly number[]): Operation {
  const [batch, , , channels] = image.shape;
  const size = [0, 1].map((axis) => before[axis] + image.shape[axis + 1] + Math.max(0, after[axis]));
  return pad(image, [0, ...before, 0], [batch, ...size, channels]);
}

/** A product reads windows in place, so they must lie inside their image. */
const padImages: Rule = (target) => {
  if (!isOneOf(target, ['Conv2D', 'Conv2DBackpropFilter', 'Conv2DBackpropInput']) || suitsWinograd(target))
    return undefined;
  const { window } = target.attributes;
  const [image, ...others] = target.inputs;
  const sizeOfImage = ({ shape }: Operation): Pair => [shape[1], shape[2]];
  if (target.op !== 'Conv2DBackpropInput') {
    if (![...window.padding, ...paddingAfter(window)].some((rows) => rows > 0)) return undefined;
    const padded = paddedImage(image, window.padding, paddingAfter(window));
    const attributes = { window: { ...window, input: sizeOfImage(padded), padding: [0, 0] as Pair } };
    return { ...target, inputs: [padded, ...others], attributes };
  }
  const reached = [0, 1].map((axis) =>
    phasesOf(window, axis).flatMap(({ taps, pixels }) =>
      taps.flatMap(({ output }) => [output, output + pixels - 1]),
    ),
  );
  const before = reached.map((outputs) => Math.max(0, ...outputs.map((output) => -output)));
  const after = reached.map((outputs, axis) => Math.max(-1, ...outputs) + 1 - window.output[axis]);
  if (![...before, ...after].some((rows) => rows > 0)) return undefined;
  const padded = paddedImage(image, before, after);
  const padding = window.padding.map((rows, axis) => rows + before[axis] * window.stride[axis]) as Pair;
  const attributes = { window: { ...window, output: sizeOfImage(padded), padding } };
  return { ...target, inputs: [padded, ...others], attributes };
};

export function forKernels(graph: Graph): Graph {
  return rewrite(graph, [dropEmpty, intoLoops, padImages, ...LAYOUT_RULES]);
}
