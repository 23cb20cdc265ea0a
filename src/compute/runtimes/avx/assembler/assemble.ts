// Turns code into bytes. Registers are allocated by linear scan (Poletto and Sarkar, 1999), and the rest live on the stack.
import { range, unique } from '../../../../common/collections.ts';
import type { Address, Code, Instruction, Register } from './code.ts';
import { encodeEvex, encodeScalar, encodeVex, int32, RBP, RSP } from './encoding.ts';

export interface Assembled {
  bytes: Uint8Array;
  /** Where the instructions start, after the data. */
  entry: number;
}

/** The registers in which Linux passes a function its arguments. A function keeps them at the bottom of its stack. */
export const ARGUMENT_REGISTERS = [7, 6, 2];
/** The rest of that first slot is free for a function's own use. */
export const SPARE_WORDS: Address[] = [24, 32].map((offset) => ({ base: 'stack', offset }));
const SCALARS = range(16).filter((number) => number !== RSP && number !== RBP);
/** One instruction uses at most so many registers of a kind, and each may have to come from the stack. */
const SPARES = 3;
const SLOT_BYTES = 64;

const density = ({ weight, first, last }: Register): number => weight / (last - first + 1);

/** Numbers the registers, and gives those for which there was no room. */
function scan(registers: readonly Register[], numbers: readonly number[]): Register[] {
  const [free, spilled] = [[...numbers], [] as Register[]];
  let active: Register[] = [];
  for (const register of registers) {
    for (const each of active) if (each.last <= register.first) free.push(each.number);
    active = active.filter((each) => each.last > register.first);
    active.push(register);
    if (free.length > 0) register.number = free.pop() as number;
    else {
      const least = active.reduce((best, each) => (density(each) < density(best) ? each : best));
      register.number = least.number;
      active.splice(active.indexOf(least), 1);
      spilled.push(least);
    }
  }
  return spilled;
}

function allocate(code: Code, kind: Register['kind'], numbers: readonly number[]): Register[] {
  const registers = code.registers
    .filter((each) => each.kind === kind && each.first >= 0)
    .sort((a, b) => a.first - b.first);
  return scan(registers, numbers).length === 0 ? [] : scan(registers, numbers.slice(SPARES));
}

/** A function leaves all scalar registers as it found them, and aligns its stack for vectors. */
function enter(bytes: number[], frame: number): void {
  for (const number of [...SCALARS, RBP]) bytes.push(0x40 | (number >> 3), 0x50 | (number & 7));
  encodeScalar(bytes, { opcode: [0x8b], register: RBP, other: RSP });
  encodeScalar(bytes, { opcode: [0x81], register: 4, other: RSP, immediate: int32(-SLOT_BYTES) });
  encodeScalar(bytes, { opcode: [0x81], register: 5, other: RSP, immediate: int32(frame) });
  for (const [place, register] of ARGUMENT_REGISTERS.entries())
    encodeScalar(bytes, { opcode: [0x89], register, other: { base: RSP, offset: 8 * place } });
}

function leave(bytes: number[]): void {
  const [vzeroupper, ret] = [[0xc5, 0xf8, 0x77], 0xc3];
  encodeScalar(bytes, { opcode: [0x8b], register: RSP, other: RBP });
  for (const number of [...SCALARS, RBP].reverse()) bytes.push(0x40 | (number >> 3), 0x58 | (number & 7));
  bytes.push(...vzeroupper, ret);
}

export function assemble(code: Code): Assembled {
  const numbers = { scalar: SCALARS, vector: range(2 * code.lanes) };
  const spilled = [...allocate(code, 'scalar', numbers.scalar), ...allocate(code, 'vector', numbers.vector)];
  const slots = new Map(spilled.map((register, slot) => [register, SLOT_BYTES * (slot + 1)]));
  const isSpilled = (register: Register): boolean => slots.has(register);
  const entry = Math.ceil(code.data.length / 16) * 64;
  const bytes: number[] = [];

  function transfer(register: Register, isStore: boolean): void {
    const fields = { register: register.number, other: { base: RSP, offset: slots.get(register) as number } };
    const encode = code.lanes === 16 ? encodeEvex : encodeVex;
    if (register.kind === 'scalar') encodeScalar(bytes, { ...fields, opcode: [isStore ? 0x89 : 0x8b] });
    else encode(bytes, { ...fields, opcode: [0, 1, isStore ? 0x11 : 0x10] });
  }

  function withSpills({ reads, writes, encode }: Instruction): void {
    const used = { scalar: 0, vector: 0 };
    const onStack = unique([...reads, ...writes]).filter(isSpilled);
    for (const register of onStack) register.number = numbers[register.kind][used[register.kind]++];
    for (const register of onStack) if (reads.includes(register)) transfer(register, false);
    encode(bytes);
    for (const register of onStack) if (writes.includes(register)) transfer(register, true);
  }

  // Instructions find the data by their own position, so its room is kept.
  bytes.length = entry;
  enter(bytes, SLOT_BYTES * (spilled.length + 1));
  for (const instruction of code.instructions) {
    if (instruction.reads.some(isSpilled) || instruction.writes.some(isSpilled)) withSpills(instruction);
    else instruction.encode(bytes);
  }
  leave(bytes);
  const whole = new Uint8Array(bytes.length);
  whole.set(bytes.slice(entry), entry);
  new Int32Array(whole.buffer, 0, code.data.length).set(code.data);
  return { bytes: whole, entry };
}
