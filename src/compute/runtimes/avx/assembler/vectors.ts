// Instructions on vectors of 32-bit numbers, with one meaning on AVX2 and on AVX-512.
import { mapValues, range } from '../../../../common/collections.ts';
import {
  type Address,
  type Code,
  constantOf,
  emit,
  isAddress,
  memoryOf,
  newRegister,
  operandOf,
  type Scalar,
  type Vector,
} from './code.ts';
import { encodeEvex, encodeVex, fitsInt32, type VectorFields, type VectorOpcode } from './encoding.ts';

/** A number stands for a float in every lane. */
export type Value = Vector | Address | number;

const BINARY = {
  add: [0, 1, 0x58],
  multiply: [0, 1, 0x59],
  subtract: [0, 1, 0x5c],
  divide: [0, 1, 0x5e],
  /** These two give their second operand if either is NaN. */
  min: [0, 1, 0x5d],
  max: [0, 1, 0x5f],
  and: [0, 1, 0x54],
  /** The second operand, where the first has no bits. */
  andNot: [0, 1, 0x55],
  or: [0, 1, 0x56],
  xor: [0, 1, 0x57],
  interleaveLow: [0, 1, 0x14],
  interleaveHigh: [0, 1, 0x15],
  /** The lanes of the second operand that the first lists. */
  permute: [1, 2, 0x16],
  addInt: [1, 1, 0xfe],
  subtractInt: [1, 1, 0xfa],
  multiplyInt: [1, 2, 0x40],
  minInt: [1, 2, 0x39],
  maxInt: [1, 2, 0x3d],
} satisfies Record<string, VectorOpcode>;

const UNARY = {
  sqrt: [0, 1, 0x51],
  toFloat: [0, 1, 0x5b],
  /** It rounds towards 0. */
  toInt: [2, 1, 0x5b],
  /** These three read one float, four floats, and numbers of 16 bits. */
  broadcast: [1, 2, 0x18],
  broadcastFour: [1, 2, 0x1a],
  widen: [1, 2, 0x33],
} satisfies Record<string, VectorOpcode>;

const OPCODES = {
  load: [0, 1, 0x10],
  store: [0, 1, 0x11],
  storeOne: [2, 1, 0x11],
  maskedLoad: [1, 2, 0x2c],
  maskedStore: [1, 2, 0x2e],
  gather: [1, 2, 0x92],
  setMask: [0, 1, 0x90],
  maskToVector: [2, 2, 0x38],
  compare: [0, 1, 0xc2],
  equalInt: [1, 1, 0x76],
  greaterInt: [1, 1, 0x66],
  multiplyAdd: [1, 2, 0xb8],
  shift: [1, 1, 0x72],
  round: [1, 3, 0x08],
  shuffle: [0, 1, 0xc6],
  insertFour: [1, 3, 0x18],
} satisfies Record<string, VectorOpcode>;

const PREDICATES = { '==': 0, '<': 17, '<=': 18, unordered: 3, '!=': 4, '>=': 29, '>': 30 };
const SHIFTS = { left: 6, right: 4 };
const ROUNDINGS = { nearest: 8, down: 9 };
/** The only mask register in use. */
const K1 = 1;

type Extras = Omit<VectorFields, 'opcode' | 'register' | 'source' | 'other'>;

export type Vectors = ReturnType<typeof vectorsOf>;

export function vectorsOf(code: Code) {
  const { lanes } = code;
  const isWide = lanes === 16;
  const encode = isWide ? encodeEvex : encodeVex;

  const integers = (ofLane: (lane: number) => number): Address => constantOf(code, range(lanes).map(ofLane));
  const integer = (value: number): Address => integers(() => value | 0);
  const placed = (value: Value): Vector | Address =>
    typeof value === 'number' ? integer(new Int32Array(Float32Array.of(value).buffer)[0]) : value;

  /** With `isUpdate`, it also reads `target`. */
  function instruction(
    opcode: VectorOpcode,
    [target, source, other]: [Vector, Vector | undefined, Vector | Address],
    extras?: Extras,
    isUpdate = false,
  ): Vector {
    const reads = [other, ...(source ? [source] : []), ...(isUpdate ? [target] : [])];
    emit(code, [target], reads, (bytes) =>
      encode(bytes, {
        opcode,
        register: target.number,
        source: source?.number,
        other: operandOf(other),
        ...extras,
      }),
    );
    return target;
  }

  const fresh = (): Vector => newRegister(code, 'vector');
  const unary = (opcode: VectorOpcode, value: Value, extras?: Extras): Vector =>
    instruction(opcode, [fresh(), undefined, placed(value)], extras);
  const binary = (opcode: VectorOpcode, a: Value, b: Value, extras?: Extras): Vector =>
    instruction(opcode, [fresh(), inRegister(a), placed(b)], extras);

  function assign(target: Vector, given: Value): Vector {
    const value = placed(given);
    emit(code, [target], [value], (bytes) => {
      const other = operandOf(value);
      if (other !== target.number) encode(bytes, { opcode: OPCODES.load, register: target.number, other });
    });
    return target;
  }

  /** A new register that starts with this value. */
  const variable = (value: Value): Vector => assign(fresh(), value);
  const inRegister = (value: Value): Vector =>
    typeof value === 'number' || isAddress(value) ? variable(value) : value;

  /** All bits in the first `count` lanes. */
  const firstLanes = (count: number): Address => integers((lane) => -(lane < count));

  function setMask(count: number): void {
    const bits = constantOf(code, [2 ** count - 1]);
    emit(code, [], [], (bytes) =>
      encodeVex(bytes, { opcode: OPCODES.setMask, register: K1, other: memoryOf(bits), isScalar: true }),
    );
  }

  /** AVX-512 compares into a mask register, which is then spread over a vector. */
  function comparison(opcode: VectorOpcode, a: Value, b: Value, immediate?: number[]): Vector {
    if (!isWide) return binary(opcode, a, b, { immediate });
    const [result, source, other] = [fresh(), inRegister(a), placed(b)];
    emit(code, [result], [source, other], (bytes) => {
      encodeEvex(bytes, { opcode, register: K1, source: source.number, other: operandOf(other), immediate });
      encodeEvex(bytes, { opcode: OPCODES.maskToVector, register: result.number, other: K1 });
    });
    return result;
  }

  function storing(
    opcode: VectorOpcode,
    address: Address,
    value: Vector,
    extras?: Extras,
    mask?: Vector,
  ): void {
    emit(code, [], [address, value, ...(mask ? [mask] : [])], (bytes) =>
      encode(bytes, {
        opcode,
        register: value.number,
        source: mask?.number,
        other: memoryOf(address),
        ...extras,
      }),
    );
  }

  const binaries = mapValues(BINARY, (opcode) => (a: Value, b: Value) => binary(opcode, a, b));
  const unaries = mapValues(UNARY, (opcode) => (value: Value) => unary(opcode, value));
  const { and, andNot, or } = binaries;

  /** Adds the product to `total`, with one rounding. */
  const accumulate = (total: Vector, a: Value, b: Value): Vector =>
    instruction(OPCODES.multiplyAdd, [total, inRegister(a), placed(b)], undefined, true);

  return {
    ...(binaries as Record<keyof typeof BINARY, (a: Value, b: Value) => Vector>),
    ...(unaries as Record<keyof typeof UNARY, (value: Value) => Vector>),
    lanes,
    integer,
    integers,
    firstLanes,
    variable,
    assign,
    inRegister,
    accumulate,
    zero(): Vector {
      const result = fresh();
      emit(code, [result], [], (bytes) => {
        const { number } = result;
        encode(bytes, { opcode: BINARY.xor, register: number, source: number, other: number });
      });
      return result;
    },
    multiplyAdd: (a: Value, b: Value, c: Value): Vector => accumulate(variable(c), a, b),
    /** Adds `a` times the one float at `address`. */
    accumulateBroadcast(total: Vector, a: Vector, address: Address): void {
      if (isWide) instruction(OPCODES.multiplyAdd, [total, a, address], { broadcasts: true }, true);
      else accumulate(total, a, unary(UNARY.broadcast, address));
    },
    /** Comparisons give all bits in the lanes where they hold, and none in the others. */
    compare: (a: Value, test: keyof typeof PREDICATES, b: Value): Vector =>
      comparison(OPCODES.compare, a, b, [PREDICATES[test]]),
    compareInt: (a: Value, test: '==' | '>', b: Value): Vector =>
      comparison(test === '==' ? OPCODES.equalInt : OPCODES.greaterInt, a, b),
    select: (mask: Value, then: Value, otherwise: Value): Vector =>
      or(and(mask, then), andNot(mask, otherwise)),
    round: (value: Value, mode: keyof typeof ROUNDINGS): Vector =>
      unary(OPCODES.round, value, { immediate: [ROUNDINGS[mode]] }),
    /** A shift to the right keeps the sign. */
    shift(value: Vector, direction: keyof typeof SHIFTS, bits: number): Vector {
      const [result, register] = [fresh(), SHIFTS[direction]];
      emit(code, [result], [value], (bytes) =>
        encode(bytes, {
          opcode: OPCODES.shift,
          register,
          source: result.number,
          other: value.number,
          immediate: [bits],
        }),
      );
      return result;
    },
    /** In each four lanes: the first or the last two of `a`, and then the same two of `b`. */
    joinPairs: (a: Vector, b: Vector, which: 'first' | 'last'): Vector =>
      binary(OPCODES.shuffle, a, b, { immediate: [which === 'first' ? 0x44 : 0xee] }),
    /** `vector` with its nth four lanes read from memory. */
    insertFour: (vector: Vector, address: Address, nth: number): Vector =>
      binary(OPCODES.insertFour, vector, address, { immediate: [nth] }),
    /** The memory of the lanes from `count` on is not touched, here and in `store` and `gather`. They read as 0. */
    load(address: Address, count: number = lanes): Vector {
      if (count === lanes) return variable(address);
      if (!isWide) return binary(OPCODES.maskedLoad, firstLanes(count), address);
      setMask(count);
      return unary(OPCODES.load, address, { masking: 'zero' });
    },
    store(address: Address, given: Value, count: number = lanes): void {
      const value = inRegister(given);
      if (count === lanes) storing(OPCODES.store, address, value);
      else if (count === 1) storing(OPCODES.storeOne, address, value, { isScalar: true });
      else if (!isWide) storing(OPCODES.maskedStore, address, value, {}, variable(firstLanes(count)));
      else {
        setMask(count);
        storing(OPCODES.store, address, value, { masking: 'merge' });
      }
    },
    /** Reads numbers that lie `stride` numbers apart. */
    gather(base: Scalar, stride: number, count: number = lanes): Vector {
      if (!fitsInt32((count - 1) * stride)) throw new RangeError(`A stride of ${stride} is too long.`);
      const address = { base, offset: 0, index: variable(integers((lane) => lane * stride)) };
      const result = variable(0);
      if (!isWide)
        return instruction(OPCODES.gather, [result, variable(firstLanes(count)), address], {}, true);
      setMask(count);
      return instruction(OPCODES.gather, [result, undefined, address], { masking: 'merge' }, true);
    },
  };
}
