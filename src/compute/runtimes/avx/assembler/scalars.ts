// Instructions on whole numbers and addresses, and the branches and loops that are made of them.
import { range } from '../../../../common/collections.ts';
import {
  type Address,
  addData,
  at,
  type Code,
  constantOf,
  emit,
  inLoop,
  newRegister,
  operandOf,
  type Scalar,
} from './code.ts';
import { encodeScalar, fitsInt32, int32, type ScalarFields } from './encoding.ts';

export type Integer = Scalar | Address | number;

/** The digit that tells these instructions apart. */
const ARITHMETIC = { add: 0, or: 1, subtract: 5, xor: 6, compare: 7 };
const SHIFTS = { rotate: 0, left: 4, right: 5 };
/** An instruction's code for each condition. The opposite condition differs in the last bit. */
const CONDITIONS = { inside: 2, outside: 3, '==': 4, '!=': 5, '<': 12, '>=': 13, '<=': 14, '>': 15 };

/** `inside` means 0 <= left < right, and `outside` the opposite. */
export type Condition = readonly [left: Scalar | Address, test: keyof typeof CONDITIONS, right: Integer];

/** The low and the high 32 bits. */
export const wordsOf = (value: number): number[] => [value | 0, Math.floor(value / 2 ** 32)];

export type Scalars = ReturnType<typeof scalarsOf>;

export function scalarsOf(code: Code) {
  /** `register` may be the digit that extends the opcode. */
  function instruction(
    writes: Scalar[],
    reads: (Scalar | Address)[],
    [register, other]: [Scalar | number, Scalar | Address],
    fields: Pick<ScalarFields, 'opcode' | 'immediate' | 'isNarrow'>,
  ): void {
    emit(code, writes, reads, (bytes) => {
      const number = typeof register === 'number' ? register : register.number;
      encodeScalar(bytes, { ...fields, register: number, other: operandOf(other) });
    });
  }

  /** A number that is too large for an instruction is read from the data. */
  const fitted = (value: Integer): Integer =>
    typeof value === 'number' && !fitsInt32(value) ? constantOf(code, wordsOf(value)) : value;

  function assign(target: Scalar, given: Integer): Scalar {
    const value = fitted(given);
    if (typeof value === 'number')
      instruction([target], [], [0, target], { opcode: [0xc7], immediate: int32(value) });
    else instruction([target], [value], [target, value], { opcode: [0x8b] });
    return target;
  }

  /** A new register that starts with this value. */
  const variable = (value: Integer): Scalar => assign(newRegister(code, 'scalar'), value);

  function compute(name: keyof typeof ARITHMETIC, target: Scalar, given: Integer, isNarrow = false): Scalar {
    const [digit, value, writes] = [ARITHMETIC[name], fitted(given), name === 'compare' ? [] : [target]];
    if (typeof value === 'number')
      instruction(writes, [target], [digit, target], { opcode: [0x81], immediate: int32(value), isNarrow });
    else instruction(writes, [target, value], [target, value], { opcode: [8 * digit + 3], isNarrow });
    return target;
  }

  /** It changes `target`, as do `compute` and `shift`. `sum` and `times` give a new register. */
  const add = (target: Scalar, value: Integer): Scalar =>
    value === 0 ? target : compute('add', target, value);

  function derived(opcode: number, from: Scalar | Address, immediate?: number[]): Scalar {
    const result = newRegister(code, 'scalar');
    instruction([result], [from], [result, from], { opcode: [opcode], immediate });
    return result;
  }

  const addressOf = (address: Address): Scalar => derived(0x8d, address);

  /** Gives the code of the condition, for the instruction that follows. */
  function test([left, name, right]: Condition): number {
    compute('compare', 'base' in left ? variable(left) : left, right);
    return CONDITIONS[name];
  }

  /** Jumps to where the function that it gives is called. With no condition, it always does. */
  function jumpForward(condition?: number): () => void {
    let end = 0;
    emit(code, [], [], (bytes) => {
      end = bytes.push(...(condition === undefined ? [0xe9] : [0x0f, 0x80 | condition]), ...int32(0));
    });
    return () => emit(code, [], [], (bytes) => bytes.splice(end - 4, 4, ...int32(bytes.length - end)));
  }

  function when(condition: Condition, then: () => void, otherwise?: () => void): void {
    const arrive = jumpForward(test(condition) ^ 1);
    then();
    const finish = otherwise && jumpForward();
    arrive();
    otherwise?.();
    finish?.();
  }

  /** `body` sets the flags, and gives the code of the condition on which it runs again. */
  function loop(body: () => number): void {
    inLoop(code, () => {
      let start = 0;
      emit(code, [], [], (bytes) => {
        start = bytes.length;
      });
      const condition = body();
      emit(code, [], [], (bytes) => bytes.push(0x0f, 0x80 | condition, ...int32(start - bytes.length - 6)));
    });
  }

  /** A `count` that is not known until the code runs must be at least 1. */
  function repeat(count: Integer, body: () => void): void {
    if (count === 0 || count === 1) {
      for (const _ of range(count)) body();
      return;
    }
    const left = variable(count);
    loop(() => {
      body();
      compute('subtract', left, 1);
      return CONDITIONS['!='];
    });
  }

  return {
    variable,
    assign,
    compute,
    add,
    addressOf,
    when,
    repeat,
    parameter: (place: number): Scalar => variable({ base: 'stack', offset: 8 * place }),
    sum: (a: Integer, b: Integer): Scalar => add(variable(a), b),
    times: (value: Scalar | Address, factor: number): Scalar => derived(0x69, value, int32(factor)),
    loadInt32: (address: Address): Scalar => derived(0x63, address),
    store: (address: Address, value: Scalar, isNarrow = false): void =>
      instruction([], [address, value], [value, address], { opcode: [0x89], isNarrow }),
    shift(name: keyof typeof SHIFTS, target: Scalar, bits: number, isNarrow = false): Scalar {
      instruction([target], [target], [SHIFTS[name], target], {
        opcode: [0xc1],
        immediate: [bits],
        isNarrow,
      });
      return target;
    },
    /** Takes no branch, and so costs the same when the condition is hard to predict. */
    assignIf(condition: Condition, target: Scalar, value: Scalar): void {
      instruction([target], [target, value], [target, value], { opcode: [0x0f, 0x40 | test(condition)] });
    },
    /** Asks for a line of the first or second cache level. An address that does not exist does no harm. */
    prefetch: (address: Address, level: 1 | 2 = 1): void =>
      instruction([], [address], [level, address], { opcode: [0x0f, 0x18] }),
    /** `condition` is called twice, and may emit instructions of its own. */
    whileTrue(condition: () => Condition, body: () => void): void {
      when(condition(), () =>
        loop(() => {
          body();
          return test(condition());
        }),
      );
    },
    /** Runs `body` `count` times, with pointers that move on by `strides` bytes each time. It must not change them. */
    stepping(
      count: Integer,
      pointers: readonly Scalar[],
      strides: readonly number[],
      body: (pointers: Scalar[]) => void,
    ): void {
      const moves = (which: number): boolean => count !== 1 && strides[which] !== 0;
      const copies = pointers.map((pointer, which) => (moves(which) ? variable(pointer) : pointer));
      repeat(count, () => {
        body(copies);
        for (const [which, copy] of copies.entries()) if (moves(which)) add(copy, strides[which]);
      });
    },
    /** Puts rows of 64-bit numbers among the data, and gives their address. */
    table(rows: readonly (readonly number[])[]): Scalar {
      const address = addData(code, []);
      for (const row of rows) for (const value of row) code.data.push(value | 0, Math.floor(value / 2 ** 32));
      return addressOf(address);
    },
    /** Adds to a number that other threads change too, and gives what it was. */
    fetchAndAdd(address: Address, amount: Integer): Scalar {
      const value = variable(amount);
      emit(code, [value], [value, address], (bytes) => {
        bytes.push(0xf0);
        encodeScalar(bytes, { opcode: [0x0f, 0xc1], register: value.number, other: operandOf(address) });
      });
      return value;
    },
    pause: (): void => emit(code, [], [], (bytes) => bytes.push(0xf3, 0x90)),
    /** Reads or sets the register that says how floats are rounded. */
    controlRegister: (direction: 'load' | 'store', address: Address): void =>
      instruction([], [address], [direction === 'load' ? 2 : 3, address], {
        opcode: [0x0f, 0xae],
        isNarrow: true,
      }),
    /** Calls a function of the same kind, or a system call by its number. No vector may be in use. */
    call(target: Scalar | number, given: readonly Integer[]): void {
      const [rax, rdi, rsi, rdx, r10, rcx, r11] = [0, 7, 6, 2, 10, 1, 11];
      const passed = [rax, rdi, rsi, rdx, r10].slice(0, given.length + 1);
      const values = [target, ...given].map(variable);
      const saved = [...passed, rcx, r11];
      emit(code, [], values, (bytes) => {
        for (const number of [...saved, ...values.map((value) => value.number)])
          bytes.push(0x40 | (number >> 3), 0x50 | (number & 7));
        const pop = (number: number): number => bytes.push(0x40 | (number >> 3), 0x58 | (number & 7));
        passed.toReversed().forEach(pop);
        bytes.push(...(typeof target === 'number' ? [0x0f, 0x05] : [0xff, 0xd0]));
        saved.toReversed().forEach(pop);
      });
    },
  };
}

/** The numbers of a table's row, by their names. */
export function fieldsAt<Name extends string>(row: Scalar, names: readonly Name[]): Record<Name, Address> {
  return Object.fromEntries(names.map((name, place) => [name, at(row, 8 * place)])) as Record<Name, Address>;
}
