// How PyTorch arranges each weight. Its matrices are [out, in] and its filters [out, in, height, width],
// and it flattens an image channel by channel, which reorders whatever reads or writes the flattened image.
import * as z from 'zod';
import { range } from '../../common/collections.ts';
import { type NdArray, type Shape, sizeOf, zeros } from '../../tensors/arrays.ts';
import type { WeightSpec } from '../blueprint.ts';

export const layoutSchema = z.enum(['pipe', 'pytorch']);

export type Layout = z.output<typeof layoutSchema>;

const CHANNELS_FIRST = [2, 0, 1];

/** pipe's weight seen with the shape `axes`, transposed by `order`, is PyTorch's. */
function arrangementOf({ shape, form, flattened, unflattened, isInputsFirst }: WeightSpec): {
  axes: Shape;
  order: number[];
} {
  if (isInputsFirst) return { axes: shape, order: range(shape.length) };
  if (unflattened) {
    const inputs = flattened ?? [shape[0]];
    const outputs = CHANNELS_FIRST.map((axis) => inputs.length + axis);
    return { axes: [...inputs, ...unflattened], order: [...outputs, ...(flattened ? CHANNELS_FIRST : [0])] };
  }
  const axes = flattened ? [...flattened, ...shape.slice(1)] : shape;
  if (form === 'matrix') return { axes, order: axes.length === 4 ? [3, 2, 0, 1] : [1, 0] };
  return { axes, order: flattened && axes.length === 3 ? CHANNELS_FIRST : range(axes.length) };
}

export function shapeIn(layout: Layout, { shape, form, isInputsFirst }: WeightSpec): Shape {
  if (layout === 'pipe' || form !== 'matrix' || isInputsFirst) return shape;
  return shape.length === 4 ? [shape[3], shape[2], shape[0], shape[1]] : shape.toReversed();
}

/** So many rows are read side by side, which keeps them in the processor's first cache. */
const TILE = 32;

/** Transposes each of the [rows, columns] matrices that `values` holds. */
function transposed({ values, dtype }: NdArray, rows: number, columns: number): NdArray {
  const result = zeros([values.length], dtype);
  const target = result.values;
  for (let start = 0; start < values.length; start += rows * columns) {
    for (let top = 0; top < rows; top += TILE) {
      const bottom = Math.min(top + TILE, rows);
      for (let column = 0; column < columns; column++) {
        const [from, to] = [start + column, start + column * rows];
        for (let row = top; row < bottom; row++) target[to + row] = values[from + row * columns];
      }
    }
  }
  return result;
}

/** The [rows, columns] of the transposes that lead from pipe's layout to PyTorch's. Each brings one axis to its place. */
function transposesOf(spec: WeightSpec): [number, number][] {
  const { axes, order } = arrangementOf(spec);
  let left = range(axes.length);
  const sizeAlong = (some: number[]): number => sizeOf(some.map((axis) => axes[axis]));
  const steps = order.map((axis): [number, number] => {
    const [before, after] = [left.slice(0, left.indexOf(axis)), left.slice(left.indexOf(axis))];
    left = [...after.slice(1), ...before];
    return [sizeAlong(before), sizeAlong(after)];
  });
  return steps.filter(([rows, columns]) => rows > 1 && columns > 1);
}

/** The result shares the weight's values if none of them moves. */
export function toPyTorch(weight: NdArray, spec: WeightSpec): NdArray {
  const moved = transposesOf(spec).reduce(
    (array, [rows, columns]) => transposed(array, rows, columns),
    weight,
  );
  return { shape: shapeIn('pytorch', spec), dtype: moved.dtype, values: moved.values };
}

export function fromPyTorch(weight: NdArray, spec: WeightSpec): NdArray {
  const moved = transposesOf(spec).reduceRight(
    (array, [rows, columns]) => transposed(array, columns, rows),
    weight,
  );
  return { shape: spec.shape, dtype: moved.dtype, values: moved.values };
}

/** Whether the two layouts hold its numbers in different orders. */
export function isRearranged(spec: WeightSpec): boolean {
  const { axes, order } = arrangementOf(spec);
  const moving = order.filter((axis) => axes[axis] > 1);
  return moving.some((axis, at) => axis < moving[at - 1]);
}
