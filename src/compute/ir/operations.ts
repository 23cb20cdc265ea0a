// Makers of graph operations, each of which works out its result's shape.
import { type DType, type NdArray, type Shape, type Spec, sizeOf } from '../../tensors/arrays.ts';
import type { Operation } from './graph.ts';
import type { AttributesOf, BinaryOp, Op } from './ops.ts';

/** An operation that has attributes must be given them, and any other must not. */
type AttributesArgument<Name extends Op> = AttributesOf<Name> extends undefined ? [] : [AttributesOf<Name>];

export function operation<Name extends Op>(
  op: Name,
  inputs: readonly Operation[],
  spec: Spec,
  ...[attributes]: AttributesArgument<Name>
): Operation {
  return { op, inputs, attributes, shape: [...spec.shape], dtype: spec.dtype } as Operation;
}

export function fill(spec: Spec, value: number): Operation {
  return operation('Fill', [], spec, { value });
}

export function constant({ values, ...spec }: NdArray): Operation {
  const isUniform = values.length > 0 && values.every((value: number) => Object.is(value, values[0]));
  return isUniform ? fill(spec, values[0]) : operation('Constant', [], spec, { values: values.slice() });
}

export function reshape(x: Operation, shape: Shape): Operation {
  const known = sizeOf(shape.filter((length) => length !== -1));
  const full = shape.map((length) => (length === -1 ? sizeOf(x.shape) / known : length));
  if (sizeOf(full) !== sizeOf(x.shape) || !full.every(Number.isInteger)) {
    throw new Error(`A tensor of shape [${x.shape}] cannot be reshaped to [${shape}].`);
  }
  return operation('Reshape', [x], { shape: full, dtype: x.dtype });
}

export function cast(x: Operation, dtype: DType): Operation {
  return x.dtype === dtype ? x : operation('Cast', [x], { shape: x.shape, dtype });
}

export function slice(x: Operation, offsets: readonly number[], shape: Shape): Operation {
  return operation('Slice', [x], { shape, dtype: x.dtype }, { offsets });
}

export function sliceAlong(x: Operation, axis: number, start: number, length: number): Operation {
  const offsets = x.shape.map((_, index) => (index === axis ? start : 0));
  return slice(x, offsets, x.shape.with(axis, length));
}

export function concat(parts: readonly Operation[], axis: number): Operation {
  const length = parts.reduce((total, part) => total + part.shape[axis], 0);
  const [{ shape, dtype }] = parts;
  return operation(
    'Concat',
    parts.map((part) => cast(part, dtype)),
    { shape: shape.with(axis, length), dtype },
    { axis },
  );
}

export function broadcastShape(shapes: readonly Shape[]): number[] {
  const rank = Math.max(...shapes.map((shape) => shape.length));
  return Array.from({ length: rank }, (_, axis) => {
    const lengths = new Set(shapes.map((shape) => shape[axis - rank + shape.length] ?? 1));
    lengths.delete(1);
    if (lengths.size > 1)
      throw new Error(`The shapes [${shapes.join('] and [')}] do not broadcast together.`);
    return [...lengths][0] ?? 1;
  });
}

/** An operation whose inputs are broadcast together. */
export function elementwise(op: BinaryOp | 'Select', inputs: readonly Operation[], dtype: DType): Operation {
  return operation(op, inputs, { shape: broadcastShape(inputs.map((input) => input.shape)), dtype });
}

export function transpose(x: Operation, axes: readonly number[]): Operation {
  return operation('Transpose', [x], { shape: axes.map((axis) => x.shape[axis]), dtype: x.dtype }, { axes });
}

/** Puts `x` at `offsets` in a larger tensor of `value`. */
export function pad(x: Operation, offsets: readonly number[], shape: Shape, value = 0): Operation {
  return operation('PadV2', [x], { shape, dtype: x.dtype }, { offsets, value });
}
