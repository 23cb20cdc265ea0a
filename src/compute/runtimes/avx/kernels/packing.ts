// Copies a block of a product's operand into the order in which the inner loop reads it: panel by panel, and within a
// panel depth by depth.
import { range } from '../../../../common/collections.ts';
import {
  type Address,
  type Assembler,
  at,
  type Integer,
  type Scalar,
  type Vector,
} from '../assembler/index.ts';
import { spansOf, WORD } from './kernel.ts';

export interface Packing {
  /** The nested loops over the axis that the product sums. */
  depth: { count: Integer; stride: number }[];
  /** From one of a panel's rows or columns to the next, in the source. */
  stride: number;
  /** The room that each depth takes in a packed panel. */
  width: number;
  /** `visit` gets the source and the target as they stand at each panel, and the number of its rows or columns. */
  eachPanel(pointers: Scalar[], visit: (pointers: Scalar[], count: number) => void): void;
}

/** Four depths of a vector's worth of lines that are each contiguous, as one vector for each depth. */
function transposedFours({ v }: Assembler, lineAt: (nth: number) => Address): Vector[] {
  const [a, b, c, d] = range(4).map((nth) =>
    range(v.lanes / 4)
      .slice(1)
      .reduce(
        (vector, four) => v.insertFour(vector, lineAt(nth + 4 * four), four),
        v.broadcastFour(lineAt(nth)),
      ),
  );
  return [v.interleaveLow, v.interleaveHigh].flatMap((interleave) => {
    const [front, back] = [interleave(a, b), interleave(c, d)];
    return [v.joinPairs(front, back, 'first'), v.joinPairs(front, back, 'last')];
  });
}

/** It reads the source in the order in which that lies, and may write up to a vector past the end of a panel. */
export function pack(assembler: Assembler, source: Scalar, start: Scalar, packing: Packing): void {
  const { s, v } = assembler;
  const { depth, stride, width, eachPanel } = packing;

  function nest(loops: Packing['depth'], pointer: Scalar, within: (pointer: Scalar) => void): void {
    if (loops.length === 0) within(pointer);
    else
      s.stepping(loops[0].count, [pointer], [WORD * loops[0].stride], ([moved]) =>
        nest(loops.slice(1), moved, within),
      );
  }

  if (stride === 1) {
    const target = s.variable(start);
    nest(depth, source, (line) => {
      eachPanel([line, target], ([from, to], count) => {
        for (const { start, length } of spansOf(count, v.lanes))
          v.store(at(to, WORD * start), v.load(at(from, WORD * start), length));
      });
      s.add(target, WORD * width);
    });
    return;
  }

  const last = depth[depth.length - 1];
  /** Up to a vector's worth of lines, from the first depth to the last. */
  function transpose(first: Scalar, target: Scalar, count: number): void {
    const [from, left] = [s.variable(first), s.variable(last.count)];
    const inSteps = (depths: number, read: () => Vector[]): void =>
      s.whileTrue(
        () => [left, '>=', depths],
        () => {
          for (const [nth, vector] of read().entries()) v.store(at(target, WORD * nth * width), vector);
          s.add(from, WORD * last.stride * depths);
          s.add(target, WORD * width * depths);
          s.add(left, -depths);
        },
      );
    if (last.stride === 1)
      inSteps(4, () => {
        // The processor does not foresee the lines that come next.
        for (const nth of range(count === v.lanes ? count : 0))
          s.prefetch(at(from, WORD * stride * (count + nth)), 2);
        // Lanes past the end repeat the last line, and their results are never stored.
        return transposedFours(assembler, (nth) => at(from, WORD * stride * Math.min(nth, count - 1)));
      });
    inSteps(1, () => [v.gather(from, stride, count)]);
  }

  eachPanel([source, start], (panel, count) => {
    const inVectors = (times: number, pointers: Scalar[], lines: number): void =>
      s.stepping(times, pointers, [WORD * stride * v.lanes, WORD * v.lanes], ([from, to]) => {
        const target = s.variable(to);
        nest(depth.slice(0, -1), from, (line) => transpose(line, target, lines));
      });
    const rest = count % v.lanes;
    inVectors(Math.floor(count / v.lanes), panel, v.lanes);
    if (rest > 0)
      inVectors(
        1,
        [s.sum(panel[0], WORD * stride * (count - rest)), s.sum(panel[1], WORD * (count - rest))],
        rest,
      );
  });
}
