// A function while it is being written: instructions on as many registers as it likes, and the data that they read.
import { remember } from '../../../../common/collections.ts';
import { type Memory, type Operand, RSP } from './encoding.ts';

/** The floats in a vector: 8 with AVX2, and 16 with AVX-512. */
export type Lanes = 8 | 16;

export interface Register<Kind = 'scalar' | 'vector'> {
  kind: Kind;
  /** The positions of the instructions between which it holds a value. */
  first: number;
  last: number;
  /** How often it is used. Each loop around a use multiplies that. */
  weight: number;
  /** The processor's register, once it has been given one. */
  number: number;
}

export type Scalar = Register<'scalar'>;
export type Vector = Register<'vector'>;

export interface Address {
  base: Scalar | 'data' | 'stack';
  index?: Register;
  /** In bytes. */
  offset: number;
}

export interface Instruction {
  reads: Register[];
  writes: Register[];
  /** It is called once the registers have their numbers. */
  encode(bytes: number[]): void;
}

export interface Code {
  lanes: Lanes;
  instructions: Instruction[];
  registers: Register[];
  /** Words of 32 bits, which stand before the instructions. */
  data: number[];
  constants: Map<string, Address>;
  /** The loops that are open, each with the earlier registers that it uses. */
  loops: { start: number; uses: Set<Register> }[];
}

export function createCode(lanes: Lanes): Code {
  return { lanes, instructions: [], registers: [], data: [], constants: new Map(), loops: [] };
}

export function newRegister<Kind extends Register['kind']>(code: Code, kind: Kind): Register<Kind> {
  const register = { kind, first: -1, last: -1, weight: 0, number: -1 };
  code.registers.push(register);
  return register;
}

export const isAddress = (value: Register | Address): value is Address => 'base' in value;

export const at = (base: Scalar, offset = 0, index?: Scalar): Address => ({ base, offset, index });

export function memoryOf({ base, index, offset }: Address): Memory {
  const number = base === 'stack' ? RSP : base === 'data' ? undefined : base.number;
  return { base: number, index: index?.number, offset, isGather: index?.kind === 'vector' };
}

export const operandOf = (value: Register | Address): Operand =>
  isAddress(value) ? memoryOf(value) : value.number;

export function emit(
  code: Code,
  writes: Register[],
  operands: readonly (Register | Address)[],
  encode: Instruction['encode'],
): void {
  const reads: Register[] = [];
  for (const operand of operands) {
    if (!isAddress(operand)) reads.push(operand);
    else if (typeof operand.base !== 'string') reads.push(operand.base);
    if (isAddress(operand) && operand.index) reads.push(operand.index);
  }
  const position = code.instructions.push({ reads, writes, encode }) - 1;
  for (const register of reads.concat(writes)) {
    if (register.first < 0) register.first = position;
    register.last = position;
    register.weight += 8 ** code.loops.length;
    // The next round needs it again, so it must last to the end of each loop that it was made outside of.
    code.loops.find(({ start }) => start > register.first)?.uses.add(register);
  }
}

/** `write` emits instructions that are run again and again. */
export function inLoop(code: Code, write: () => void): void {
  const loop = { start: code.instructions.length, uses: new Set<Register>() };
  code.loops.push(loop);
  write();
  code.loops.pop();
  for (const register of loop.uses) register.last = code.instructions.length;
}

/** Adds words of 32 bits to the data, at the start of a vector. */
export function addData(code: Code, words: Iterable<number>): Address {
  while (code.data.length % code.lanes > 0) code.data.push(0);
  const offset = 4 * code.data.length;
  for (const word of words) code.data.push(word);
  return { base: 'data', offset };
}

export function constantOf(code: Code, words: readonly number[]): Address {
  return remember(code.constants, words.join(), () => addData(code, words));
}
