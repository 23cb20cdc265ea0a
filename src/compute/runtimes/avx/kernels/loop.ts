// Nested loops that read strided operands, apply elementwise operations to them, and store or reduce the results.
import { range, sum } from '../../../../common/collections.ts';
import type { DType } from '../../../../tensors/arrays.ts';
import {
  type Address,
  type Assembler,
  at,
  type Integer,
  type Scalar,
  type Value,
  type Vector,
  type Vectors,
} from '../assembler/index.ts';
import { combinations, type Kernel, spansOf, WORD } from './kernel.ts';
import { applyPointwise, type Pointwise } from './pointwise.ts';

export interface Reduction {
  op: 'Add' | 'Maximum' | 'Minimum';
  dtype: DType;
}

export interface LoopSpec {
  /** The loops, outermost first. Reduced loops come last, or just before the last. */
  lengths: number[];
  isReduced: boolean[];
  /** A task covers so much of each loop. */
  tile: number[];
  /** `steps` are the strides from one tile to the next. A reduction's tiles each have results of their own. */
  operands: { strides: number[]; steps: number[] }[];
  /** Each reads an operand, or applies an operation to earlier values. */
  values: ({ operand: number } | (Pointwise & { inputs: number[] }))[];
  results: { value: number; operand: number; reduction?: Reduction }[];
}

/** Sums for up to so many vectors of columns are kept in registers, and those of longer rows in memory. */
const MOST_HELD = 4;
/** A row is taken so many elements at a time with either instruction set, so that both sum it in the same order. */
const STEP = 16;

function neutralOf(v: Vectors, { op, dtype }: Reduction): Value {
  const sign = { Add: 0, Maximum: -1, Minimum: 1 }[op];
  if (dtype !== 'float32') return v.integer(sign * (2 ** 31 - 1) - +(sign < 0));
  return sign && sign * Number.POSITIVE_INFINITY;
}

function combine(v: Vectors, { op, dtype }: Reduction, value: Vector, total: Vector): Vector {
  return applyPointwise(v, [value, total], { op, dtype, from: dtype, attributes: undefined });
}

function acrossLanes(v: Vectors, reduction: Reduction, vector: Vector): Vector {
  const distances = range(Math.log2(v.lanes)).map((power) => 2 ** power);
  const swapped = (value: Vector, distance: number): Vector =>
    v.permute(
      v.integers((lane) => lane ^ distance),
      value,
    );
  return distances.reduce(
    (total, distance) => combine(v, reduction, swapped(total, distance), total),
    vector,
  );
}

/** One vector of the innermost loop: `offset` and `index` bytes into a row of contiguous numbers. */
interface Position {
  offset: number;
  index?: Scalar;
  count: number;
}

type Reduce = (which: number, value: Vector, position: Position, address: Address) => void;

function writeLoops({ s, v }: Assembler, spec: LoopSpec, starts: Scalar[], counts: Integer[]): void {
  const { lengths, isReduced, operands, values, results } = spec;
  const inner = lengths.length - 1;
  const reductions = results.flatMap(({ operand, reduction }) =>
    reduction ? { ...reduction, operand } : [],
  );
  const isNarrow = counts[inner] === lengths[inner] && lengths[inner] <= MOST_HELD * v.lanes;
  const holdsColumns = isNarrow && reductions.length > 0 && !isReduced[inner];

  function read(pointer: Scalar, stride: number, { offset, index, count }: Position): Vector {
    if (stride === 0 || lengths[inner] === 1) return v.broadcast(at(pointer));
    if (stride === 1) return v.load(at(pointer, offset, index), count);
    const start = s.sum(pointer, offset * stride);
    return v.gather(index ? s.add(start, s.times(index, stride)) : start, stride, count);
  }

  /** It reads all before it stores anything, so a result may take the place of an operand. */
  function body(pointers: Scalar[], position: Position, reduce?: Reduce): void {
    const computed: Vector[] = [];
    for (const value of values) {
      if ('operand' in value)
        computed.push(read(pointers[value.operand], operands[value.operand].strides[inner], position));
      else
        computed.push(
          applyPointwise(
            v,
            value.inputs.map((input) => computed[input]),
            value,
          ),
        );
    }
    let reduced = 0;
    for (const { value, operand, reduction } of results) {
      const address = at(pointers[operand], position.offset, position.index);
      if (reduction) reduce?.(reduced++, computed[value], position, address);
      else v.store(address, computed[value], position.count);
    }
  }

  function alongRow(visit: (position: Position) => void): void {
    const count = counts[inner];
    const inVectors = (elements: number, index?: Scalar): void => {
      for (const { start, length } of spansOf(elements, v.lanes))
        visit({ offset: WORD * start, index, count: length });
    };
    if (holdsColumns || lengths[inner] <= STEP) {
      inVectors(lengths[inner]);
      return;
    }
    const index = s.variable(0);
    const last =
      typeof count === 'number' ? WORD * (count - STEP) : s.add(s.times(count, WORD), -WORD * STEP);
    s.whileTrue(
      () => [index, '<=', last],
      () => {
        inVectors(STEP, index);
        s.add(index, WORD * STEP);
      },
    );
    // Only the last tile of a row ends within a step.
    const rest = lengths[inner] % STEP;
    if (rest > 0) s.when([s.sum(index, -WORD * STEP), '!=', last], () => inVectors(rest, index));
  }

  function nest(from: number, to: number, pointers: Scalar[], within: (pointers: Scalar[]) => void): void {
    if (from === to) within(pointers);
    else {
      const strides = operands.map((operand) => WORD * operand.strides[from]);
      s.stepping(counts[from], pointers, strides, (moved) => nest(from + 1, to, moved, within));
    }
  }

  const firstReduced = isReduced.includes(true) ? isReduced.indexOf(true) : inner;
  const overRows = (pointers: Scalar[], reduce?: Reduce): void =>
    nest(firstReduced, inner, pointers, (moved) => alongRow((position) => body(moved, position, reduce)));

  /** Gives the totals of each reduction, as vectors for the first `width` places of a row, or of each step along it. */
  function reduceInRegisters(pointers: Scalar[], width: number): Vector[][] {
    const totals = reductions.map((each) =>
      spansOf(width, v.lanes).map(() => v.variable(neutralOf(v, each))),
    );
    overRows(pointers, (which, value, { offset, count }) => {
      const [reduction, total] = [reductions[which], totals[which][offset / WORD / v.lanes]];
      const kept = count < v.lanes ? v.select(v.firstLanes(count), value, neutralOf(v, reduction)) : value;
      v.assign(total, combine(v, reduction, kept, total));
    });
    return totals;
  }

  function reduceRows(pointers: Scalar[]): void {
    for (const [which, totals] of reduceInRegisters(pointers, STEP).entries()) {
      const reduction = reductions[which];
      const halves = totals.map((total) => acrossLanes(v, reduction, total));
      const total = halves.reduce((first, second) => combine(v, reduction, second, first));
      v.store(at(pointers[reduction.operand]), total, 1);
    }
  }

  function reduceNarrowColumns(pointers: Scalar[]): void {
    for (const [which, totals] of reduceInRegisters(pointers, lengths[inner]).entries())
      for (const [nth, { start, length }] of spansOf(lengths[inner], v.lanes).entries())
        v.store(at(pointers[reductions[which].operand], WORD * start), totals[nth], length);
  }

  function reduceWideColumns(pointers: Scalar[]): void {
    alongRow(({ offset, index, count }) => {
      for (const reduction of reductions)
        v.store(at(pointers[reduction.operand], offset, index), neutralOf(v, reduction), count);
    });
    overRows(pointers, (which, value, { count }, address) =>
      v.store(address, combine(v, reductions[which], value, v.load(address, count)), count),
    );
  }

  nest(0, firstReduced, starts, (pointers) => {
    if (reductions.length === 0) overRows(pointers);
    else if (isReduced[inner]) reduceRows(pointers);
    else if (holdsColumns) reduceNarrowColumns(pointers);
    else reduceWideColumns(pointers);
  });
}

/** A task's row holds each operand's offset, and then how often each loop runs. */
export function loopKernel(spec: LoopSpec): Kernel {
  const { lengths, tile, operands } = spec;
  const tasks = combinations(lengths.map((length, axis) => spansOf(length, tile[axis]))).map((spans) => [
    ...operands.map(
      ({ steps }) => WORD * sum(spans.map(({ start }, axis) => (start / tile[axis]) * steps[axis])),
    ),
    ...spans.map(({ length }) => length),
  ]);
  return {
    operands: operands.length,
    tasks,
    write(assembler, { operands: pointers, row }) {
      for (const [which, pointer] of pointers.entries()) assembler.s.add(pointer, at(row, 8 * which));
      const counts = lengths.map((length, axis) =>
        length % tile[axis] === 0 ? tile[axis] : at(row, 8 * (operands.length + axis)),
      );
      writeLoops(assembler, spec, pointers, counts);
    },
  };
}
