// A small assembler for x86-64 with AVX2 or AVX-512.
import { type Assembled, assemble } from './assemble.ts';
import { createCode, type Lanes } from './code.ts';
import { type Scalars, scalarsOf } from './scalars.ts';
import { type Vectors, vectorsOf } from './vectors.ts';

export { type Assembled, SPARE_WORDS } from './assemble.ts';
export { type Address, at, type Lanes, type Scalar, type Vector } from './code.ts';
export { fieldsAt, type Integer, type Scalars, wordsOf } from './scalars.ts';
export type { Value, Vectors } from './vectors.ts';

export interface Assembler {
  s: Scalars;
  v: Vectors;
}

/** The machine code of the function that `write` emits. It takes up to three numbers, and gives nothing back. */
export function machineCode(lanes: Lanes, write: (assembler: Assembler) => void): Assembled {
  const code = createCode(lanes);
  write({ s: scalarsOf(code), v: vectorsOf(code) });
  return assemble(code);
}
