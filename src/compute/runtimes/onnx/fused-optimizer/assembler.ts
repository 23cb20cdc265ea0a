// Writes an elementwise loop as a WebAssembly module, four floats at a time. The numbers are the binary format's.
import { remember } from '../../../../common/collections.ts';
import { bytesOf, sizeOf } from '../../../../tensors/arrays.ts';
import { isOneOf, type Operation } from '../../../ir/graph.ts';
import type { Op } from '../../../ir/ops.ts';

/**
 * Becomes `run(bytes, ...operands, ...results)`, which takes the length and each one's address, and may overrun by
 * three floats. An operand of one number is repeated. A result that is a `Sum` is totalled, and must be the only one.
 */
export interface Loop {
  operands: Operation[];
  results: Operation[];
}

type Code = number | Code[];

function unsigned(value: number): Code {
  return value < 128 ? value : [(value & 127) | 128, unsigned(value >> 7)];
}

const flat = (code: Code): number[] => (typeof code === 'number' ? [code] : code.flatMap(flat));
const list = (items: Code[]): Code => [unsigned(items.length), items];
const sized = (code: Code): Code => list(flat(code));
const text = (name: string): Code => list([...Buffer.from(name)]);

const [I32, V128, END] = [0x7f, 0x7b, 0x0b];
const get = (local: number): Code => [0x20, unsigned(local)];
const set = (local: number, value: Code): Code => [value, 0x21, unsigned(local)];
const vector = (opcode: number, ...operands: Code[]): Code => [operands, 0xfd, unsigned(opcode)];
const lanes = (values: ArrayBufferView): Code => [vector(0x0c), [...bytesOf(values)]];
const repeated = (value: number): Code => lanes(new Float32Array(4).fill(value));
/** Alignment and offset, which follow every access to memory. */
const ACCESS = [0, 0];

const ARITHMETIC = {
  Abs: 0xe0,
  Neg: 0xe1,
  Sqrt: 0xe3,
  Add: 0xe4,
  Sub: 0xe5,
  Multiply: 0xe6,
  RealDiv: 0xe7,
  Minimum: 0xe8,
  Maximum: 0xe9,
} satisfies Partial<Record<Op, number>>;
const VECTOR = {
  load: 0x00,
  loadRepeated: 0x09,
  store: 0x0b,
  shuffle: 0x0d,
  repeatInt: 0x11,
  extractDouble: 0x21,
  lessInt: 0x39,
  less: 0x43,
  and: 0x4e,
  andNot: 0x4f,
  widen: 0x5f,
  addDouble: 0xf0,
};
const SCALAR = {
  storeFloat: 0x38,
  int: 0x41,
  below: 0x49,
  add: 0x6a,
  subtract: 0x6b,
  addDouble: 0xa0,
  narrow: 0xb6,
};
const CONTROL = { loop: [0x03, 0x40], repeatIf: [0x0d, 0] };

const SMALLEST_NORMAL = 2 ** -126;

export function canAssemble(operation: Operation): boolean {
  const { op, inputs } = operation;
  const isKnown = isOneOf(operation, ['Reshape', 'Fill', 'Square', 'Sum']) || Object.hasOwn(ARITHMETIC, op);
  return isKnown && [operation, ...inputs].every(({ dtype }) => dtype === 'float32');
}

function functionBody({ operands, results }: Loop): Code {
  const [length, firstOperand, firstResult] = [0, 1, 1 + operands.length];
  const offset = firstResult + results.length;
  const [before, inside, after]: Code[][] = [[], [], []];
  let vectors = 0;
  const define = (place: Code[], value: Code): number => {
    place.push(set(offset + ++vectors, value));
    return offset + vectors;
  };
  const address = (local: number): Code => [get(local), get(offset), SCALAR.add];

  const locals = new Map<Operation, number>();
  const lanesOf = (operation: Operation): Code => get(remember(locals, operation, () => compute(operation)));
  function compute(operation: Operation): number {
    const { op, inputs, shape, attributes } = operation;
    const operand = firstOperand + operands.indexOf(operation);
    if (operand >= firstOperand && sizeOf(shape) === 1)
      return define(before, [vector(VECTOR.loadRepeated, get(operand)), ACCESS]);
    if (operand >= firstOperand) return define(inside, [vector(VECTOR.load, address(operand)), ACCESS]);
    if (op === 'Fill') return define(before, repeated(attributes.value));
    const values = inputs.map(lanesOf);
    if (op === 'Reshape') return define(inside, values);
    if (op === 'Square') return define(inside, vector(ARITHMETIC.Multiply, values, values));
    return define(inside, vector(ARITHMETIC[op as keyof typeof ARITHMETIC], values));
  }

  /** In double precision, and without the lanes that lie past the end. */
  function total(terms: Code): void {
    const left = vector(VECTOR.repeatInt, get(length), get(offset), SCALAR.subtract);
    const isInside = vector(VECTOR.lessInt, get(define(before, lanes(Int32Array.of(0, 4, 8, 12)))), left);
    const four = get(define(inside, vector(VECTOR.and, terms, isInside)));
    const upperTwo = [vector(VECTOR.shuffle, four, four), [0, 1].map(() => [8, 9, 10, 11, 12, 13, 14, 15])];
    const two = vector(VECTOR.addDouble, vector(VECTOR.widen, four), vector(VECTOR.widen, upperTwo));
    const sums = define(before, repeated(0));
    inside.push(set(sums, vector(VECTOR.addDouble, get(sums), two)));
    const both = [0, 1].map((lane) => [vector(VECTOR.extractDouble, get(sums)), lane]);
    after.push(get(firstResult), both, SCALAR.addDouble, SCALAR.narrow, SCALAR.storeFloat, ACCESS);
  }

  /** A dead unit's momentum would decay into the subnormal numbers and stay there, where arithmetic is many times slower. */
  function store(values: Code[]): void {
    const smallest = get(define(before, repeated(SMALLEST_NORMAL)));
    for (const [index, value] of values.entries()) {
      const flushed = vector(
        VECTOR.andNot,
        value,
        vector(VECTOR.less, vector(ARITHMETIC.Abs, value), smallest),
      );
      inside.push(vector(VECTOR.store, address(firstResult + index), flushed), ACCESS);
    }
  }

  if (results[0].op === 'Sum') total(lanesOf(results[0].inputs[0]));
  else store(results.map(lanesOf));
  const advance = set(offset, [get(offset), SCALAR.int, 16, SCALAR.add]);
  const goOn = [get(offset), get(length), SCALAR.below, CONTROL.repeatIf];
  const declarations = list([
    [1, I32],
    [unsigned(vectors), V128],
  ]);
  return [declarations, before, CONTROL.loop, inside, advance, goOn, END, after, END];
}

export function assemble(loop: Loop): Uint8Array {
  const parameters = list(Array(1 + loop.operands.length + loop.results.length).fill(I32));
  const section = (id: number, entry: Code): Code => [id, sized(list([entry]))];
  return Uint8Array.from(
    flat([
      [0, ...Buffer.from('asm'), 1, 0, 0, 0],
      section(1, [0x60, parameters, list([])]), // The function's type.
      section(2, [text('host'), text('memory'), 2, 0, 0]), // An imported memory of any size.
      section(3, 0),
      section(7, [text('run'), 0, 0]),
      section(10, sized(functionBody(loop))),
    ]),
  );
}
