// The elementwise operations that the WebGPU provider lacks, or computes otherwise than a CPU does.
import { range } from '../../../common/collections.ts';
import { sizeOf } from '../../../tensors/arrays.ts';
import type { SomeLowerings } from '../../ir/lowering.ts';
import type { Builder, Value } from '../onnx/builder.ts';
import { POINTWISE as STANDARD } from '../onnx/lower-pointwise.ts';

/** A float operator, whose operands may be numbers. */
function apply(b: Builder, op: string, ...operands: (Value | number)[]): Value {
  return b.node(
    op,
    operands.map((each) => (typeof each === 'number' ? b.scalar(each) : each)),
  );
}

/** x · (c0 + c1·x² + c2·x⁴ + …) */
function oddSeries(b: Builder, x: Value, coefficients: readonly number[]): Value {
  const square = apply(b, 'Mul', x, x);
  const even = coefficients
    .map((each) => b.scalar(each))
    .reduceRight((rest, each) => apply(b, 'Add', apply(b, 'Mul', rest, square), each));
  return apply(b, 'Mul', even, x);
}

const factorial = (n: number): number => (n < 2 ? 1 : n * factorial(n - 1));
const SINE_SERIES = range(6).map((term) => (-1) ** term / factorial(2 * term + 1));
/** Their sum is π. The first two have so few bits that their multiples are exact. */
const PI_PARTS = [201 / 2 ** 6, 2029 / 2 ** 21, Math.PI - 201 / 2 ** 6 - 2029 / 2 ** 21];

function isOdd(b: Builder, whole: Value): Value {
  const half = apply(b, 'Mul', whole, 0.5);
  return apply(b, 'Greater', half, apply(b, 'Floor', half));
}

/** sin(x + shift·π). WebGPU promises only three digits of its own sine, and none beyond ±π. */
function sine(b: Builder, x: Value, shift: number): Value {
  const halfTurns = apply(b, 'Floor', apply(b, 'Add', apply(b, 'Mul', x, 1 / Math.PI), shift + 0.5));
  const multiple = apply(b, 'Sub', halfTurns, shift);
  const rest = PI_PARTS.reduce((left, part) => apply(b, 'Sub', left, apply(b, 'Mul', multiple, part)), x);
  const value = oddSeries(b, rest, SINE_SERIES);
  return apply(b, 'Where', isOdd(b, halfTurns), apply(b, 'Neg', value), value);
}

function equal(b: Builder, inputs: Value[], isBool: boolean): Value {
  return b.node('Equal', isBool ? inputs.map((x) => b.cast(x, 'int32')) : inputs);
}

function either(b: Builder, inputs: Value[]): Value {
  const not = (x: Value): Value => b.node('Not', [x]);
  return not(b.node('And', inputs.map(not)));
}

const negated = (b: Builder, x: Value): Value => b.node('Sub', [b.scalar(0, 'int32'), x]);

/**
 * A shader may make any number of a NaN, and a run whose loss hid one would go on. The provider's Max and Min look at the
 * bits and pass it on. So these are written with them, or compared with a bound that changes no true result.
 */
const KEEPING_NAN = {
  Relu: (b, [x]) => apply(b, 'Max', x, 0),
  ClipByValue: (b, [x], { dtype, attributes: { min, max } }) =>
    b.node('Min', [b.node('Max', [x, b.scalar(min, dtype)]), b.scalar(max, dtype)]),
  Exp: (b, [x]) => apply(b, 'Max', apply(b, 'Exp', x), x),
  Softplus: (b, [x]) => apply(b, 'Max', apply(b, 'Softplus', x), x),
  Sigmoid: (b, [x]) => apply(b, 'Max', apply(b, 'Sigmoid', x), apply(b, 'Min', x, 0)),
  Log(b, [x]) {
    const log = apply(b, 'Min', apply(b, 'Log', x), apply(b, 'Sqrt', x));
    return apply(b, 'Where', apply(b, 'Equal', x, 0), Number.NEGATIVE_INFINITY, log);
  },
  Log1p(b, [x]) {
    const bound = apply(b, 'Sqrt', apply(b, 'Add', x, 1));
    const log = apply(b, 'Min', STANDARD.Log1p(b, [x]), bound);
    return apply(b, 'Where', apply(b, 'Equal', x, -1), Number.NEGATIVE_INFINITY, log);
  },
  // The provider gives zeros for a row that holds a NaN.
  Softmax(b, [x]) {
    const shares = b.node('Softmax', [x], { axis: -1 });
    return apply(b, 'Div', shares, b.node('ReduceSum', [shares, b.integers([-1])]));
  },
} satisfies SomeLowerings<Builder>;

function floatPower(b: Builder, x: Value, y: Value): Value {
  const where = (...operands: (Value | number)[]): Value => apply(b, 'Where', ...operands);
  const size = where(
    apply(b, 'Equal', x, 0),
    apply(b, 'Exp', apply(b, 'Mul', y, -(2 ** 126))),
    apply(b, 'Pow', x, y),
  );
  // A fractional power of a negative number is NaN, as its root is. So is any power of a NaN.
  const base = where(apply(b, 'Equal', y, apply(b, 'Floor', y)), apply(b, 'Abs', x), x);
  const lowest = apply(b, 'Sub', apply(b, 'Min', apply(b, 'Sqrt', base), apply(b, 'Min', y, 0)), Infinity);
  return where(apply(b, 'Equal', y, 0), 1, apply(b, 'Max', size, lowest));
}

export const POINTWISE = {
  ...KEEPING_NAN,
  Sin: (b, [x]) => sine(b, x, 0),
  Cos: (b, [x]) => sine(b, x, 0.5),
  // The provider takes 1 - exp(-2|x|), which loses a small x.
  Tanh(b, [x]) {
    const isSmall = apply(b, 'Less', apply(b, 'Abs', x), 2 ** -5);
    return apply(b, 'Where', isSmall, oddSeries(b, x, [1, -1 / 3]), apply(b, 'Tanh', x));
  },
  Round(b, [x]) {
    const below = apply(b, 'Floor', x);
    const rest = apply(b, 'Sub', x, below);
    const isOddTie = b.node('And', [apply(b, 'Equal', rest, 0.5), isOdd(b, below)]);
    const isUp = either(b, [isOddTie, apply(b, 'Greater', rest, 0.5)]);
    return apply(b, 'Add', below, b.cast(isUp, 'float32'));
  },
  Sign(b, [x], { dtype }) {
    const [zero, one, minusOne] = [0, 1, -1].map((value) => b.scalar(value, dtype));
    const notPositive = b.node('Where', [b.node('Less', [x, zero]), minusOne, x]);
    return b.node('Where', [b.node('Greater', [x, zero]), one, notPositive]);
  },
  Neg: (b, [x], { dtype }) => (dtype === 'int32' ? negated(b, x) : undefined),
  Abs: (b, [x], { dtype }) => (dtype === 'int32' ? b.node('Max', [x, negated(b, x)]) : undefined),
  Equal: (b, values, { inputs }) => equal(b, values, inputs[0].dtype === 'bool'),
  NotEqual: (b, values, { inputs }) => b.node('Not', [equal(b, values, inputs[0].dtype === 'bool')]),
  LogicalOr: either,
  Select(b, [condition, ...choices], { dtype }) {
    if (dtype !== 'bool') return undefined;
    return b.cast(b.node('Where', [condition, ...choices.map((x) => b.cast(x, 'int32'))]), dtype);
  },
  Pow(b, values, { inputs, shape, dtype }) {
    const { op, attributes } = inputs[1];
    const isCount = op === 'Fill' && Number.isInteger(attributes.value) && attributes.value > 0;
    if (isCount && dtype === 'float32') return undefined;
    // The provider's own broadcasting fails for some shapes.
    const [x, y] = values.map((value, side) => {
      const float = dtype === 'float32' ? value : b.cast(value, 'float32');
      if (sizeOf(inputs[side].shape) === sizeOf(shape)) return b.reshape(float, shape);
      return b.node('Expand', [float, b.integers(shape)]);
    });
    const power = floatPower(b, x, y);
    // A power is not exact, and a cast would cut 24.999998 down.
    return dtype === 'float32' ? power : b.cast(apply(b, 'Mul', power, 1 + 2 ** -20), dtype);
  },
} satisfies SomeLowerings<Builder, Value | undefined>;
