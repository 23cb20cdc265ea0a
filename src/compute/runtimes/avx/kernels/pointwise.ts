// Each elementwise operation, on vectors. A truth value is the whole number 0 or 1.
// A product and a sum are never contracted, so a result does not depend on which operations share a loop.
import type { DType } from '../../../../tensors/arrays.ts';
import type { AttributesOf, ELEMENTWISE } from '../../../ir/ops.ts';
import type { Vector, Vectors } from '../assembler/index.ts';
import { abs, atan, clamp, erf, exp, isNaNs, log, log1p, pow, sine, tanh, wholePower } from './math.ts';

export type PointwiseOp = (typeof ELEMENTWISE)[number] | 'ReluGrad' | 'Fill';

interface PointwiseNamed<Name extends PointwiseOp> {
  op: Name;
  attributes: AttributesOf<Name>;
  dtype: DType;
  /** Of its last operand. */
  from: DType;
}

export type Pointwise<Names extends PointwiseOp = PointwiseOp> = {
  [Name in Names]: PointwiseNamed<Name>;
}[Names];

type Rule<Name extends PointwiseOp> = (v: Vectors, operands: Vector[], operation: Pointwise<Name>) => Vector;
type Rules<Names extends PointwiseOp> = { [Name in Names]: Rule<Name> };

const truth = (v: Vectors, mask: Vector): Vector => v.and(mask, v.integer(1));
const truthOfNot = (v: Vectors, mask: Vector): Vector => v.andNot(mask, v.integer(1));
const isZero = (v: Vectors, x: Vector): Vector => v.compareInt(x, '==', v.integer(0));
const isPositive = (v: Vectors, x: Vector): Vector => v.compare(x, '>', 0);

function comparing(test: Parameters<Vectors['compare']>[1]): (v: Vectors, operands: Vector[]) => Vector {
  return (v, [a, b]) => truth(v, v.compare(a, test, b));
}

const ON_FLOATS: Rules<PointwiseOp> = {
  Fill: (v, _, { attributes }) => v.variable(Number(attributes.value)),
  Abs: (v, [x]) => abs(v, x),
  Neg: (v, [x]) => v.xor(x, -0),
  Sign: (v, [x]) => v.or(v.and(isPositive(v, x), 1), v.and(v.compare(x, '<', 0), -1)),
  Floor: (v, [x]) => v.round(x, 'down'),
  Round: (v, [x]) => v.round(x, 'nearest'),
  Square: (v, [x]) => v.multiply(x, x),
  Sqrt: (v, [x]) => v.sqrt(x),
  Rsqrt: (v, [x]) => v.divide(1, v.sqrt(x)),
  Reciprocal: (v, [x]) => v.divide(1, x),
  Exp: (v, [x]) => exp(v, x),
  Log: (v, [x]) => log(v, x),
  Log1p: (v, [x]) => log1p(v, x),
  Sin: (v, [x]) => sine(v, x, 0),
  Cos: (v, [x]) => sine(v, x, 0.5),
  Atan: (v, [x]) => atan(v, x),
  Erf: (v, [x]) => erf(v, x),
  Tanh: (v, [x]) => tanh(v, x),
  Sigmoid: (v, [x]) => v.divide(1, v.add(exp(v, v.xor(x, -0)), 1)),
  Relu: (v, [x]) => v.max(0, x),
  Softplus: (v, [x]) => v.add(v.max(0, x), log1p(v, exp(v, v.or(x, -0)))),
  Add: (v, [a, b]) => v.add(a, b),
  Sub: (v, [a, b]) => v.subtract(a, b),
  Multiply: (v, [a, b]) => v.multiply(a, b),
  RealDiv: (v, [a, b]) => v.divide(a, b),
  Maximum: (v, [a, b]) => v.or(v.max(a, b), isNaNs(v, a)),
  Minimum: (v, [a, b]) => v.or(v.min(a, b), isNaNs(v, a)),
  Pow: (v, [a, b]) => pow(v, a, b),
  Greater: comparing('>'),
  GreaterEqual: comparing('>='),
  Less: comparing('<'),
  LessEqual: comparing('<='),
  Equal: comparing('=='),
  NotEqual: comparing('!='),
  LogicalAnd: (v, [a, b]) => v.and(a, b),
  LogicalOr: (v, [a, b]) => v.or(a, b),
  LogicalNot: (v, [x]) => v.xor(x, v.integer(1)),
  Select: (v, [condition, then, otherwise]) => v.select(isZero(v, condition), otherwise, then),
  Cast: (v, [x], { dtype }) => (dtype === 'bool' ? truth(v, v.compare(x, '!=', 0)) : v.toInt(x)),
  Step: (v, [x], { attributes }) => v.select(isPositive(v, x), 1, attributes.alpha),
  LeakyRelu: (v, [x], { attributes }) => v.select(isPositive(v, x), x, v.multiply(x, attributes.alpha)),
  ClipByValue: (v, [x], { attributes }) => clamp(v, x, attributes.min, attributes.max),
  ReluGrad: (v, [dy, y]) => v.and(isPositive(v, y), dy),
};

/** Whole numbers go through floats for all other operations. */
const ON_INTEGERS: Partial<Rules<PointwiseOp>> = {
  Fill: (v, _, { attributes }) => v.variable(v.integer(attributes.value)),
  Abs: (v, [x]) => v.maxInt(x, v.subtractInt(v.integer(0), x)),
  Neg: (v, [x]) => v.subtractInt(v.integer(0), x),
  Square: (v, [x]) => v.multiplyInt(x, x),
  Add: (v, [a, b], { dtype }) => (dtype === 'bool' ? v.or(a, b) : v.addInt(a, b)),
  Sub: (v, [a, b]) => v.subtractInt(a, b),
  Multiply: (v, [a, b]) => v.multiplyInt(a, b),
  Pow(v, [a, b]) {
    // Beyond these exponents, only the powers of 0, 1 and -1 are whole numbers that fit.
    const isSmall = isZero(v, v.andNot(v.integer(31), b));
    const others = v.toInt(pow(v, v.toFloat(a), v.toFloat(b)));
    return v.select(isSmall, wholePower(v, a, b, v.multiplyInt, v.integer(1)), others);
  },
  Maximum: (v, [a, b]) => v.maxInt(a, b),
  Minimum: (v, [a, b]) => v.minInt(a, b),
  Greater: (v, [a, b]) => truth(v, v.compareInt(a, '>', b)),
  GreaterEqual: (v, [a, b]) => truthOfNot(v, v.compareInt(b, '>', a)),
  Less: (v, [a, b]) => truth(v, v.compareInt(b, '>', a)),
  LessEqual: (v, [a, b]) => truthOfNot(v, v.compareInt(a, '>', b)),
  Equal: (v, [a, b]) => truth(v, v.compareInt(a, '==', b)),
  NotEqual: (v, [a, b]) => truthOfNot(v, v.compareInt(a, '==', b)),
  LogicalAnd: ON_FLOATS.LogicalAnd,
  LogicalOr: ON_FLOATS.LogicalOr,
  LogicalNot: ON_FLOATS.LogicalNot,
  Select: ON_FLOATS.Select,
  Cast(v, [x], { dtype }) {
    if (dtype === 'float32') return v.toFloat(x);
    return dtype === 'bool' ? truthOfNot(v, isZero(v, x)) : x;
  },
};

export function isPointwise(op: string): op is PointwiseOp {
  return Object.hasOwn(ON_FLOATS, op);
}

export function applyPointwise<Name extends PointwiseOp>(
  v: Vectors,
  operands: Vector[],
  operation: Pointwise<Name>,
): Vector {
  const rule = operation.from === 'float32' ? ON_FLOATS[operation.op] : ON_INTEGERS[operation.op];
  if (rule) return rule(v, operands, operation);
  const result = ON_FLOATS[operation.op](v, operands.map(v.toFloat), operation);
  return operation.dtype === 'float32' ? result : v.toInt(v.round(result, 'nearest'));
}
