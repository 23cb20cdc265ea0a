// How PyTorch arranges each weight. Its matrices are [out, in] and its filters [out, in, height, width],
// and it flattens an image channel by channel, which reorders whatever reads the flattened image.
import * as z from 'zod';
import { range } from '../../common/collections.ts';
import { type NdArray, type Shape, sizeOf, zeros } from '../../tensors/arrays.ts';
import type { WeightSpec } from '../blueprint.ts';

export const layoutSchema = z.enum(['pipe', 'pytorch']);

export type Layout = z.output<typeof layoutSchema>;

/** pipe's weight seen with the shape `axes`, transposed by `order`, is PyTorch's. */
function arrangementOf({ shape, form, flattened }: WeightSpec): { axes: Shape; order: number[] } {
  const axes = flattened ? [...flattened, ...shape.slice(1)] : shape;
  if (form === 'matrix') return { axes, order: axes.length === 4 ? [3, 2, 0, 1] : [1, 0] };
  return { axes, order: flattened && axes.length === 3 ? [2, 0, 1] : range(axes.length) };
}

export function shapeIn(layout: Layout, { shape, form }: WeightSpec): Shape {
  if (layout === 'pipe' || form !== 'matrix') return shape;
  return shape.length === 4 ? [shape[3], shape[2], shape[0], shape[1]] : shape.toReversed();
}

/** Calls `visit` with each element's position in pipe's layout and in PyTorch's. */
function pairUp(spec: WeightSpec, visit: (ours: number, theirs: number) => void): void {
  const { axes, order } = arrangementOf(spec);
  const strides = order.map((axis) => sizeOf(axes.slice(axis + 1)));
  let theirs = 0;
  const walk = (depth: number, ours: number): void => {
    for (let index = 0; index < axes[order[depth]]; index++) {
      if (depth === order.length - 1) visit(ours + index * strides[depth], theirs++);
      else walk(depth + 1, ours + index * strides[depth]);
    }
  };
  if (order.length === 0) visit(0, 0);
  else walk(0, 0);
}

export function toPyTorch({ values, dtype }: NdArray, spec: WeightSpec): NdArray {
  const result = zeros(shapeIn('pytorch', spec), dtype);
  pairUp(spec, (ours, theirs) => {
    result.values[theirs] = values[ours];
  });
  return result;
}

export function fromPyTorch({ values, dtype }: NdArray, spec: WeightSpec): NdArray {
  const result = zeros(spec.shape, dtype);
  pairUp(spec, (ours, theirs) => {
    result.values[ours] = values[theirs];
  });
  return result;
}

/** Whether the two layouts hold its numbers in different orders. */
export function isRearranged(spec: WeightSpec): boolean {
  const { axes, order } = arrangementOf(spec);
  const moving = order.filter((axis) => axes[axis] > 1);
  return moving.some((axis, at) => axis < moving[at - 1]);
}
