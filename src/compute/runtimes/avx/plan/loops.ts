// Turns assignments into the call of one loop kernel. How its sums are cut depends on the shapes alone.
import { range, remember } from '../../../../common/collections.ts';
import { type Shape, sizeOf } from '../../../../tensors/arrays.ts';
import { evenSize } from '../kernels/kernel.ts';
import type { LoopSpec, Reduction } from '../kernels/loop.ts';
import type { Call } from './calls.ts';
import { type Assignment, filled, isView, type Term, viewsOf } from './terms.ts';
import {
  type Aligned,
  aligned,
  isWhole,
  newView,
  repeated,
  type Storage,
  sliced,
  type View,
} from './views.ts';

/** A task takes about a 64th of the elements, within these limits. */
const TASK_SIZE = { least: 2 ** 13, most: 2 ** 16 };
/** A task reduces at least so many elements to one, which bounds what is left for the next round. */
const LEAST_REDUCED = 64;
/** Of a row whose columns are summed in memory, and of one that is read across the lines of the cache. */
const MOST_COLUMNS = { summed: 1024, strided: 64 };

/** The order of the loops, in which those that are reduced come last, or just before a last one that is not. */
function inLoopOrder({ lengths, strides }: Aligned, reducing: number, stores: readonly number[]): Aligned {
  const last = lengths.length - 1;
  // Only a contiguous row can be stored as vectors. Otherwise the last loop gets a single element.
  const isStorable = last >= 0 && stores.every((operand) => strides[operand][last] === 1);
  const outer = range(isStorable ? last : last + 1);
  const isReduced = (axis: number): boolean => strides[reducing]?.[axis] === 0;
  // If all the axes are outer ones, the next is that new loop.
  const order = [...outer.filter((axis) => !isReduced(axis)), ...outer.filter(isReduced), outer.length];
  return {
    lengths: order.map((axis) => lengths[axis] ?? 1),
    strides: strides.map((each) => order.map((axis) => each[axis] ?? 1)),
  };
}

function tileOf({ lengths, strides }: Aligned, isReduced: readonly boolean[]): number[] {
  const size = Math.min(TASK_SIZE.most, Math.max(TASK_SIZE.least, sizeOf(lengths) / 64));
  const inner = lengths.length - 1;
  let most = isReduced[inner] ? TASK_SIZE.most : size;
  if (inner > 0 && strides.some((each) => Math.abs(each[inner]) > 4))
    most = isReduced[inner] ? most : MOST_COLUMNS.strided;
  else if (!isReduced[inner] && isReduced.includes(true)) most = MOST_COLUMNS.summed;
  const tile = [evenSize(lengths[inner], inner === 0 ? Math.min(most, size) : most, 16)];
  for (const axis of range(inner).reverse()) {
    const reduced = sizeOf(tile.filter((_, nth) => isReduced[axis + 1 + nth]));
    const least = isReduced[axis] ? Math.ceil(LEAST_REDUCED / reduced) : 1;
    tile.unshift(evenSize(lengths[axis], Math.max(least, size / sizeOf(tile))));
  }
  return tile;
}

/** Lists each value once, after its inputs. A view of what an earlier assignment stores is that assignment's value. */
function valuesOf(assignments: readonly Assignment[]): {
  values: LoopSpec['values'];
  reads: View[];
  roots: number[];
} {
  const [values, reads, roots]: [LoopSpec['values'], View[], number[]] = [[], [], []];
  const [known, visited, storages] = [
    new Map<string, number>(),
    new Map<Term, number>(),
    new Map<Storage, number>(),
  ];
  const visit = (term: Term): number =>
    remember(visited, term, () => {
      if (!isView(term)) {
        const value = { ...term.operation, inputs: term.inputs.map(visit) };
        return remember(known, keyOf(value), () => values.push(value) - 1);
      }
      const earlier = assignments.findIndex(({ target }) => target.storage === term.storage);
      if (earlier >= 0) return roots[earlier];
      const key = JSON.stringify([
        remember(storages, term.storage, () => storages.size),
        term.offset,
        term.axes,
      ]);
      return remember(known, key, () => values.push({ operand: reads.push(term) - 1 }) - 1);
    });
  for (const { term } of assignments) roots.push(visit(term));
  return { values, reads, roots };
}

/** JSON that keeps infinities, NaN and -0 apart. */
export function keyOf(value: unknown): string {
  const isSpecial = (each: number): boolean => !Number.isFinite(each) || Object.is(each, -0);
  return JSON.stringify(value, (_, each) =>
    typeof each === 'number' && isSpecial(each) ? `${each} ${1 / each}` : each,
  );
}

/** Reduces the rows of `parts`, which each have the size of `target`. */
export function reducedParts(parts: View, target: View, reduction: Reduction): Assignment {
  const { size } = target.storage;
  return {
    term: parts,
    target: repeated(target, [size], [parts.storage.size / size, size]) as View,
    reduction,
  };
}

/** All reductions must be along the same axes. What is not `isKept` serves only the later assignments. */
export function loopCalls(
  assignments: readonly Assignment[],
  isKept = (_: Storage): boolean => true,
): Call[] {
  const { values, reads, roots } = valuesOf(assignments);
  const kept = assignments
    .map((assignment, nth) => ({ ...assignment, value: roots[nth] }))
    .filter(({ target }) => isKept(target.storage));
  const results = kept.map(({ value, reduction }, nth) => ({
    value,
    reduction,
    operand: reads.length + nth,
  }));
  const reducing = results.find(({ reduction }) => reduction)?.operand ?? -1;
  const stores = results.flatMap(({ operand, reduction }) => (reduction ? [] : operand));
  const views = [...reads, ...kept.map(({ target }) => target)];
  const loops = inLoopOrder(aligned(views.map(({ axes }) => axes)) as Aligned, reducing, stores);
  const { lengths } = loops;
  const isReduced = lengths.map((_, axis) => loops.strides[reducing]?.[axis] === 0);
  const tile = tileOf(loops, isReduced);

  // Tiles along a reduced axis each write a part, and another loop reduces those.
  const partCounts = lengths.map((length, axis) => (isReduced[axis] ? Math.ceil(length / tile[axis]) : 1));
  const hasParts = (nth: number): boolean => !!kept[nth].reduction && sizeOf(partCounts) > 1;
  const writes = kept.map(({ target }, nth) =>
    hasParts(nth) ? newView([...partCounts, target.storage.size]) : target,
  );
  const operands = loops.strides.map((strides, operand) => {
    const reduces = kept[operand - reads.length]?.reduction;
    const stepOf = (stride: number, axis: number): number =>
      reduces && isReduced[axis]
        ? views[operand].storage.size * sizeOf(partCounts.slice(axis + 1))
        : stride * tile[axis];
    return { strides, steps: strides.map(stepOf) };
  });

  const isReadInOrder = (storage: Storage): boolean =>
    storage.size === sizeOf(lengths) && reads.every((view) => view.storage !== storage || isWhole(view));
  const call: Call = {
    kernel: { type: 'loop', spec: { lengths, isReduced, tile, operands, values, results } },
    reads,
    writes,
    mayOverwrite: reads.map(({ storage }) => storage).filter(isReadInOrder),
  };
  const rest = kept.flatMap(({ target, reduction }, nth) =>
    hasParts(nth)
      ? reducedParts(
          writes[nth],
          { ...target, axes: newView([target.storage.size]).axes },
          reduction as Reduction,
        )
      : [],
  );
  return [call, ...(rest.length > 0 ? loopCalls(rest) : [])];
}

/** Whether one loop can step through all that these assignments read and write. */
export function fitOneLoop(assignments: readonly Assignment[]): boolean {
  return !!aligned(
    assignments.flatMap(({ term, target }) => [...viewsOf(term), target]).map(({ axes }) => axes),
  );
}

/** The calls that put `value` all around the part of `target` that starts at `offsets` and has the shape `inner`. */
export function borderCalls(
  target: View,
  shape: Shape,
  offsets: readonly number[],
  inner: Shape,
  value: Term = filled(0),
): Call[] {
  return shape.flatMap((length, axis) => {
    const end = offsets[axis] + inner[axis];
    const sides = [
      [0, offsets[axis]],
      [end, length - end],
    ].filter(([, thickness]) => thickness > 0);
    return sides.flatMap(([start, thickness]) => {
      const corner = offsets.map((offset, each) => (each < axis ? offset : each === axis ? start : 0));
      const size = [...inner.slice(0, axis), thickness, ...shape.slice(axis + 1)];
      return loopCalls([{ term: value, target: sliced(target, shape, corner, size) as View }]);
    });
  });
}
