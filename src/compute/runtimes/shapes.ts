import { remember } from '../../common/collections.ts';
import type { NdArrays } from '../../tensors/arrays.ts';
import type { Program } from '../program.ts';

type Maker<Result> = (program: Program, inputs: NdArrays) => Result;

/** Calls `make` once for each program and set of input shapes. */
export function byShapes<Result>(make: Maker<Result>): Maker<Result> {
  const byProgram = new WeakMap<Program, Map<string, Result>>();
  return (program, inputs) => {
    const known = remember(byProgram, program, () => new Map<string, Result>());
    const shapes = Object.entries(inputs).map(([name, { dtype, shape }]) => `${name} ${dtype} ${shape}`);
    return remember(known, shapes.join(), () => make(program, inputs));
  };
}
