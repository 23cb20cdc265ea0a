// The bytes of x86-64 instructions, as volume 2 of Intel's manual lays them out. Registers are their numbers here.

/** With no `base`, `offset` counts from the start of the function's own bytes. */
export interface Memory {
  base?: number;
  index?: number;
  offset: number;
  /** The index is a vector register, as in a gather. */
  isGather?: boolean;
}

export type Operand = number | Memory;

export const RSP = 4;
export const RBP = 5;

export function fitsInt32(value: number): boolean {
  return value === (value | 0);
}

export function int32(value: number): number[] {
  if (!fitsInt32(value)) throw new RangeError(`${value} does not fit in an instruction.`);
  return [value & 255, (value >> 8) & 255, (value >> 16) & 255, (value >> 24) & 255];
}

const bit = (register: number | undefined, place: number): number => ((register ?? 0) >> place) & 1;

/** The bytes that name the operands, and then the immediate. */
function operands(bytes: number[], register: number, other: Operand, immediate: readonly number[]): void {
  const middle = (register & 7) << 3;
  if (typeof other === 'number') bytes.push(0xc0 | middle | (other & 7));
  else if (other.base === undefined) {
    const end = bytes.length + 5 + immediate.length;
    bytes.push(middle | 5, ...int32(other.offset - end));
  } else {
    const { base, index = RSP, offset, isGather } = other;
    const isShort = offset === 0 && (base & 7) !== RBP;
    const scale = isGather ? 0x80 : 0;
    bytes.push((isShort ? 0 : 0x80) | middle | 4, scale | ((index & 7) << 3) | (base & 7));
    if (!isShort) bytes.push(...int32(offset));
  }
  bytes.push(...immediate);
}

/** The high bits of the registers, which go into a prefix: R, X and B. */
function extensions(register: number, other: Operand): number {
  const [index, base] =
    typeof other === 'number' ? [bit(other, 4), bit(other, 3)] : [bit(other.index, 3), bit(other.base, 3)];
  return (bit(register, 3) << 2) | (index << 1) | base;
}

export interface ScalarFields {
  opcode: readonly number[];
  /** A register, or the digit that extends the opcode. */
  register: number;
  other: Operand;
  immediate?: readonly number[];
  /** It works on 32 bits, and not on 64. */
  isNarrow?: boolean;
}

export function encodeScalar(bytes: number[], fields: ScalarFields): void {
  const { opcode, register, other, immediate = [], isNarrow } = fields;
  bytes.push((isNarrow ? 0x40 : 0x48) | extensions(register, other), ...opcode);
  operands(bytes, register, other, immediate);
}

/** The implied prefix (none, 66, F3), the opcode map (0F, 0F38, 0F3A) and the opcode. */
export type VectorOpcode = readonly [prefix: 0 | 1 | 2, map: 1 | 2 | 3, opcode: number];

export interface VectorFields {
  opcode: VectorOpcode;
  register: number;
  /** The extra operand of an instruction that has three. */
  source?: number;
  other: Operand;
  immediate?: readonly number[];
  /** For a single number or a mask. */
  isScalar?: boolean;
  /** AVX-512 only: lanes outside the mask register k1 are kept or zeroed. */
  masking?: 'merge' | 'zero';
  /** AVX-512 only: `other` is one number in memory, for all lanes. */
  broadcasts?: boolean;
}

/** AVX2, on 8 lanes. */
export function encodeVex(bytes: number[], fields: VectorFields): void {
  const { register, source = 0, other, immediate = [], isScalar } = fields;
  const [prefix, map, opcode] = fields.opcode;
  const length = isScalar ? 0 : 4;
  bytes.push(0xc4, ((~extensions(register, other) & 7) << 5) | map, ((~source & 15) << 3) | length | prefix);
  bytes.push(opcode);
  operands(bytes, register, other, immediate);
}

/** AVX-512, on 16 lanes. */
export function encodeEvex(bytes: number[], fields: VectorFields): void {
  const { register, source = 0, other, immediate = [], isScalar, masking, broadcasts } = fields;
  const [prefix, map, opcode] = fields.opcode;
  const highSource = bit(typeof other !== 'number' && other.isGather ? other.index : source, 4);
  const length = isScalar ? 0 : 0x40;
  bytes.push(
    0x62,
    ((~extensions(register, other) & 7) << 5) | ((1 - bit(register, 4)) << 4) | map,
    ((~source & 15) << 3) | 4 | prefix,
    (masking === 'zero' ? 0x80 : 0) | length | (broadcasts ? 16 : 0) | ((1 - highSource) << 3) | +!!masking,
    opcode,
  );
  operands(bytes, register, other, immediate);
}
