// A view says where a tensor's elements lie in memory, in their order. It knows nothing of the tensor's shape, so reshaping
// is free, and transposing, slicing or broadcasting only changes strides.
import { unique } from '../../../../common/collections.ts';
import { type Shape, sizeOf } from '../../../../tensors/arrays.ts';
import type { Operation } from '../../../ir/graph.ts';
import type { SourceOp } from '../../../ir/ops.ts';

export interface Storage {
  size: number;
  /** What it holds before the program runs. For a mask, that is the seed. */
  source?: Operation<SourceOp | 'Constant'> | 'failure';
}

export interface Axis {
  length: number;
  stride: number;
}

export interface Place {
  storage: Storage;
  offset: number;
}

export interface View extends Place {
  axes: Axis[];
}

export const countOf = (axes: readonly Axis[]): number => sizeOf(axes.map(({ length }) => length));

export function wholeOf(storage: Storage): View {
  return { storage, offset: 0, axes: merged([{ length: storage.size, stride: 1 }]) };
}

export const newView = (shape: Shape): View => wholeOf({ size: sizeOf(shape) });

export const isContiguous = ({ axes }: View): boolean => axes.length < 2 && (axes[0]?.stride ?? 1) === 1;

export const isWhole = (view: View): boolean =>
  isContiguous(view) && view.offset === 0 && countOf(view.axes) === view.storage.size;

/** The fewest axes that reach the same elements. */
export function merged(axes: readonly Axis[]): Axis[] {
  const result: Axis[] = [];
  for (const { length, stride } of axes.filter((axis) => axis.length !== 1)) {
    const joins = result.at(-1)?.stride === length * stride;
    result.push({ length: length * (joins ? (result.pop() as Axis).length : 1), stride });
  }
  return result;
}

/** The axes that make up each of a shape's. Nothing if one of them would have to be cut unevenly. */
export function byShape(axes: readonly Axis[], shape: Shape): Axis[][] | undefined {
  const left = merged(axes);
  const groups: Axis[][] = [];
  for (let length of shape) {
    const group: Axis[] = [];
    while (length > 1) {
      const next = left.shift() as Axis;
      const taken = Math.min(length, next.length);
      if (Math.max(length, next.length) % taken !== 0) return undefined;
      const rest = next.length / taken;
      group.push({ length: taken, stride: next.stride * rest });
      if (rest > 1) left.unshift({ length: rest, stride: next.stride });
      length /= taken;
    }
    groups.push(group);
  }
  return groups;
}

/** One stride for each axis of the shape, if the view has that. */
export function stridesOf(axes: readonly Axis[], shape: Shape): number[] | undefined {
  const groups = byShape(axes, shape);
  return groups?.every((group) => group.length < 2)
    ? groups.map((group) => group[0]?.stride ?? 0)
    : undefined;
}

export interface Aligned {
  lengths: number[];
  strides: number[][];
}

/** The loops that step through views of one size together, if there are any. */
export function aligned(layouts: readonly (readonly Axis[])[]): Aligned | undefined {
  const ends = layouts.map(merged).flatMap((axes) => axes.map((_, axis) => countOf(axes.slice(0, axis + 1))));
  const lengths = unique(ends)
    .sort((a, b) => a - b)
    .map((end, axis, all) => end / (all[axis - 1] ?? 1));
  if (!lengths.every(Number.isInteger)) return undefined;
  return { lengths, strides: layouts.map((axes) => stridesOf(axes, lengths) as number[]) };
}

/** `change` gets the axes of each of the shape's own. It gives the new ones, and how far the start moves. */
function changed(
  view: View,
  shape: Shape,
  change: (groups: Axis[][]) => { groups: Axis[][]; shift?: number } | undefined,
): View | undefined {
  const groups = byShape(view.axes, shape);
  const result = groups && change(groups);
  return result && { ...view, offset: view.offset + (result.shift ?? 0), axes: merged(result.groups.flat()) };
}

/** Repeats each axis until it is as long as that of `to`, which both broadcasts and tiles. */
export function repeated(view: View, from: Shape, to: Shape): View | undefined {
  const shape = to.map((_, axis) => from[axis - to.length + from.length] ?? 1);
  return changed(view, shape, (groups) => ({
    groups: groups.map((group, axis) => [{ length: to[axis] / shape[axis], stride: 0 }, ...group]),
  }));
}

export function transposed(view: View, shape: Shape, order: readonly number[]): View | undefined {
  return changed(view, shape, (groups) => ({ groups: order.map((axis) => groups[axis]) }));
}

export function reversed(view: View, shape: Shape, which: readonly number[]): View | undefined {
  return changed(view, shape, (groups) => ({
    groups: groups.map((group, axis) =>
      group.map(({ length, stride }) => ({ length, stride: which.includes(axis) ? -stride : stride })),
    ),
    shift: which
      .flatMap((axis) => groups[axis])
      .reduce((total, { length, stride }) => total + (length - 1) * stride, 0),
  }));
}

export function sliced(view: View, from: Shape, offsets: readonly number[], to: Shape): View | undefined {
  return changed(view, from, (groups) => {
    const isCut = (axis: number): boolean => from[axis] !== to[axis];
    if (groups.some((group, axis) => isCut(axis) && group.length > 1)) return undefined;
    return {
      groups: groups.map((group, axis) => (isCut(axis) ? [{ ...group[0], length: to[axis] }] : group)),
      shift: groups.reduce((total, group, axis) => total + offsets[axis] * (group[0]?.stride ?? 0), 0),
    };
  });
}
