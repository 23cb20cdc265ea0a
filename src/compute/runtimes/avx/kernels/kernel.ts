// A kernel is a function that is generated for one set of shapes. Its work is cut into tasks, which may run side by side.
import { range } from '../../../../common/collections.ts';
import {
  type Address,
  type Assembled,
  type Assembler,
  at,
  type Lanes,
  machineCode,
  type Scalar,
} from '../assembler/index.ts';

/** Every number in memory takes 32 bits, and so does a truth value. Strides count numbers, and offsets bytes. */
export const WORD = 4;
/** Each thread has this much memory of its own, which a task may use as it likes. */
export const SCRATCH_BYTES = 2 ** 23;

export interface Machine {
  lanes: Lanes;
  /** It may change how work is cut into tasks, but never the order of a sum. */
  threads: number;
}

export interface Task {
  operands: Scalar[];
  /** Points at this task's row of `tasks`. */
  row: Scalar;
  scratch: Scalar;
}

export interface Kernel {
  operands: number;
  /** A row of numbers for each task. All arithmetic on indices is done here, so that the machine code needs little. */
  tasks: number[][];
  write(assembler: Assembler, task: Task): void;
}

export function assembleKernel({ operands, tasks, write }: Kernel, lanes: Lanes): Assembled {
  return machineCode(lanes, (assembler) => {
    const { s } = assembler;
    const addresses = s.parameter(0);
    write(assembler, {
      operands: range(operands).map((which) => s.variable(at(addresses, 8 * which))),
      row: s.add(s.table(tasks), s.times(s.parameter(1), 8 * tasks[0].length)),
      scratch: s.parameter(2),
    });
  });
}

export interface Span {
  start: number;
  length: number;
}

/** Cuts `length` into pieces of `size`, of which the last may be shorter. */
export function spansOf(length: number, size: number): Span[] {
  return range(Math.ceil(length / size)).map((which) => ({
    start: which * size,
    length: Math.min(size, length - which * size),
  }));
}

/** The size, in whole `step`s, that cuts `length` most evenly into as many pieces as `most` does. */
export function evenSize(length: number, most: number, step = 1): number {
  const pieces = Math.ceil(length / Math.max(step, Math.floor(most / step) * step));
  return Math.min(length, Math.ceil(length / pieces / step) * step);
}

/** Every way to take one item from each list, with the last list changing fastest. */
export function combinations<Item>(lists: readonly (readonly Item[])[]): Item[][] {
  return lists.reduce<Item[][]>(
    (starts, list) => starts.flatMap((start) => list.map((item) => [...start, item])),
    [[]],
  );
}

/** Runs `body` on each vector of rows of `length` numbers. `place` gives its address in the row that starts at a pointer. */
export function eachVector(
  { s, v }: Assembler,
  length: number,
  body: (place: (row: Scalar, offset?: number) => Address, count: number) => void,
): void {
  const [whole, rest] = [Math.floor(length / v.lanes), length % v.lanes];
  if (whole === 1) body((row, offset) => at(row, offset), v.lanes);
  if (whole > 1) {
    const index = s.variable(0);
    s.repeat(whole, () => {
      body((row, offset) => at(row, offset, index), v.lanes);
      s.add(index, WORD * v.lanes);
    });
  }
  if (rest > 0) body((row, offset = 0) => at(row, offset + WORD * v.lanes * whole), rest);
}
