// The operations that have a kernel of their own, which reads its operands from memory.
import { type Shape, sizeOf } from '../../../../tensors/arrays.ts';
import type { Operation } from '../../../ir/graph.ts';
import { forEachOp } from '../../../ir/ops.ts';
import { maskThreshold } from '../../../program.ts';
import type { Call } from './calls.ts';
import { type Convolution, convolutionCalls } from './convolutions.ts';
import { productCalls } from './products.ts';
import {
  type Axis,
  byShape,
  newView,
  repeated,
  type Storage,
  stridesOf,
  type View,
  wholeOf,
} from './views.ts';
import { suitsWinograd, winogradCalls } from './winograd.ts';

export interface Operands {
  /** Where an operation's result lies. */
  stored(operation: Operation): View;
  /** The same, or a copy if that is not contiguous. */
  contiguous(operation: Operation): View;
}

/** A kernel that meets an index out of range says so here, in two words of 64 bits. */
export const FAILURE: Storage = { size: 4, source: 'failure' };

type KernelOp = Convolution['op'] | 'BatchMatMul' | 'GatherV2' | 'UnsortedSegmentSum' | 'Mask' | PoolOp;
type PoolOp = 'MaxPool' | 'AvgPool' | 'MaxPoolGrad' | 'AvgPoolGrad';
type Lowering<Name extends KernelOp> = (
  operation: Operation<Name>,
  target: View,
  operands: Operands,
) => Call[];

const multiply: Lowering<'BatchMatMul'> = ({ inputs, shape, attributes }, target, { stored, contiguous }) => {
  const batch = shape.slice(0, -2);
  function matricesOf(
    view: View,
    own: Shape,
    isTransposed = false,
  ): [View, Axis[], Axis[], Axis[]] | undefined {
    const broadcast = repeated(view, own, [...batch, ...own.slice(-2)]);
    const groups = broadcast && byShape(broadcast.axes, [sizeOf(batch), ...own.slice(-2)]);
    return groups && [view, groups[0], groups[isTransposed ? 2 : 1], groups[isTransposed ? 1 : 2]];
  }
  function withOperands(...takes: Operands['stored'][]): Call[] | undefined {
    const [a, b] = takes.map((take, side) =>
      matricesOf(take(inputs[side]), inputs[side].shape, attributes.transpose[side]),
    );
    const c = matricesOf(target, shape);
    if (!a || !b || !c) return undefined;
    return productCalls({
      a: { ...a[0], batch: a[1], rows: a[2], depth: a[3] },
      b: { ...b[0], batch: b[1], depth: b[2], columns: b[3] },
      c: { ...target, batch: c[1], rows: c[2] },
      bias: inputs[2] && contiguous(inputs[2]),
    });
  }
  return (
    withOperands(stored, stored) ??
    withOperands(stored, contiguous) ??
    (withOperands(contiguous, contiguous) as Call[])
  );
};

function convolve(operation: Convolution, target: View, { stored, contiguous }: Operands): Call[] {
  if (suitsWinograd(operation)) return winogradCalls(operation, operation.inputs.map(contiguous), target);
  const strided = (input: Operation, nth: number): View =>
    nth < 2 && stridesOf(stored(input).axes, input.shape) ? stored(input) : contiguous(input);
  return convolutionCalls(operation, operation.inputs.map(strided), target);
}

const pool: Lowering<PoolOp> = ({ op, inputs, shape, attributes: { window } }, target, { contiguous }) => [
  {
    kernel: { type: 'pool', spec: { op, batch: shape[0], channels: shape[3], window } },
    reads: inputs.map(contiguous),
    writes: [target],
  },
];

const KERNELS: { [Name in KernelOp]: Lowering<Name> } = {
  BatchMatMul: multiply,
  ...forEachOp(['Conv2D', 'Conv2DBackpropFilter', 'Conv2DBackpropInput'], () => convolve),
  ...forEachOp(['MaxPool', 'AvgPool', 'MaxPoolGrad', 'AvgPoolGrad'], () => pool),
  GatherV2({ inputs, attributes: { axis } }, target, { contiguous }) {
    const [{ shape }, ids] = inputs;
    const sizes = {
      tables: sizeOf(shape.slice(0, axis)),
      rows: shape[axis],
      width: sizeOf(shape.slice(axis + 1)),
    };
    const spec = { ...sizes, indices: sizeOf(ids.shape) };
    return [
      { kernel: { type: 'gather', spec }, reads: inputs.map(contiguous), writes: [target, wholeOf(FAILURE)] },
    ];
  },
  UnsortedSegmentSum({ inputs, shape, dtype }, target, { contiguous }) {
    const spec = {
      isFloat: dtype === 'float32',
      rows: shape[0],
      width: sizeOf(shape.slice(1)),
      indices: sizeOf(inputs[1].shape),
    };
    return [{ kernel: { type: 'scatter', spec }, reads: inputs.map(contiguous), writes: [target] }];
  },
  Mask(operation, target) {
    const { probability, value } = operation.attributes;
    const spec = { masks: 1, size: sizeOf(operation.shape), threshold: maskThreshold(probability), value };
    return [
      { kernel: { type: 'mask', spec }, reads: [wholeOf({ size: 4, source: operation })], writes: [target] },
    ];
  },
};

export function hasKernel(operation: Operation): operation is Operation<KernelOp> {
  return Object.hasOwn(KERNELS, operation.op);
}

export function kernelCalls<Name extends KernelOp>(
  operation: Operation<Name>,
  operands: Operands,
): { calls: Call[]; target: View } {
  const target = newView(operation.shape);
  return { calls: KERNELS[operation.op](operation, target, operands), target };
}
