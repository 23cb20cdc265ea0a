// Elementary functions on vectors of floats, each good to a few units in the last place. NaN comes through them all.
import { range } from '../../../../common/collections.ts';
import type { Value, Vector, Vectors } from '../assembler/index.ts';

const factorial = (n: number): number => (n > 1 ? n * factorial(n - 1) : 1);

/** The coefficients start with the constant one. */
function polynomial(v: Vectors, x: Vector, coefficients: readonly number[]): Vector {
  const [highest, ...rest] = coefficients.toReversed();
  return rest.reduce((total, coefficient) => v.multiplyAdd(total, x, coefficient), v.variable(highest));
}

/** x times a polynomial in x². */
function oddSeries(v: Vectors, x: Vector, coefficients: readonly number[]): Vector {
  return v.multiply(x, polynomial(v, v.multiply(x, x), coefficients));
}

/** x − count × unit. The unit is taken off in two parts, since a float does not hold it exactly. */
function remainder(v: Vectors, x: Vector, count: Vector, unit: number): Vector {
  return v.accumulate(v.multiplyAdd(count, -Math.fround(unit), x), count, Math.fround(unit) - unit);
}

export const abs = (v: Vectors, x: Value): Vector => v.andNot(-0, x);
export const isNaNs = (v: Vectors, x: Vector): Vector => v.compare(x, 'unordered', x);
export const clamp = (v: Vectors, x: Value, low: Value, high: Value): Vector => v.min(high, v.max(low, x));
const withSignOf = (v: Vectors, size: Vector, x: Vector): Vector => v.or(size, v.and(x, -0));

export function exp(v: Vectors, given: Vector): Vector {
  const x = clamp(v, given, -87.5, 89);
  const count = v.round(v.multiply(x, Math.LOG2E), 'nearest');
  // Twice the series and half the power of 2, whose exponent then fits for the largest results too.
  const terms = range(8).map((power) => 2 / factorial(power));
  const series = polynomial(v, remainder(v, x, count, Math.LN2), terms);
  return v.multiply(series, v.shift(v.addInt(v.toInt(count), v.integer(126)), 'left', 23));
}

export function log(v: Vectors, x: Vector): Vector {
  const rootOfHalf = v.integer(0x3f3504f3);
  const exponent = v.shift(v.subtractInt(x, rootOfHalf), 'right', 23);
  const fraction = v.subtractInt(x, v.shift(exponent, 'left', 23));
  const ratio = v.divide(v.subtract(fraction, 1), v.add(fraction, 1));
  const terms = range(5).map((term) => 2 / (2 * term + 1));
  const ordinary = v.accumulate(oddSeries(v, ratio, terms), v.toFloat(exponent), Math.LN2);
  const bounded = v.select(v.compare(x, '<', Number.POSITIVE_INFINITY), ordinary, x);
  return v.or(v.select(v.compare(x, '==', 0), Number.NEGATIVE_INFINITY, bounded), v.compare(x, '<', 0));
}

/** Scaling by x / ((1 + x) − 1) cancels the rounding of the sum. */
export function log1p(v: Vectors, x: Vector): Vector {
  const sum = v.add(x, 1);
  const kept = v.subtract(sum, 1);
  const scale = v.select(v.compare(kept, '==', x), 1, v.divide(x, kept));
  return v.select(v.compare(kept, '==', 0), x, v.multiply(log(v, sum), scale));
}

export function tanh(v: Vectors, x: Vector): Vector {
  const size = abs(v, x);
  const near = oddSeries(v, size, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835, -1382 / 155925]);
  const far = v.subtract(1, v.divide(2, v.add(exp(v, v.add(size, size)), 1)));
  return withSignOf(v, v.select(v.compare(size, '<', 0.35), near, far), x);
}

/** A minimax fit of log(1 − erf(1 + x)) on [0, 3], which leaves erf within 2e-8. Beyond that erf rounds to 1. */
const LOG_ERFC = [-1.84960561, -2.63895854, -0.843226817, -0.0410264729, 0.00902675892, -0.00115074586];

export function erf(v: Vectors, x: Vector): Vector {
  const size = v.min(4.5, abs(v, x));
  const terms = range(10).map((n) => (2 * (-1) ** n) / (Math.sqrt(Math.PI) * factorial(n) * (2 * n + 1)));
  const near = oddSeries(v, size, [...terms, 1.48e-8]);
  const far = v.subtract(1, exp(v, polynomial(v, v.subtract(size, 1), LOG_ERFC)));
  return withSignOf(v, v.select(v.compare(size, '<', 1), near, far), x);
}

/** sin(x + π × phase). */
export function sine(v: Vectors, x: Vector, phase: 0 | 0.5): Vector {
  const halfTurns = v.round(v.multiplyAdd(x, 1 / Math.PI, phase), 'nearest');
  const angle = remainder(v, x, v.subtract(halfTurns, phase), Math.PI);
  const terms = range(7).map((n) => (-1) ** n / factorial(2 * n + 1));
  return v.xor(clamp(v, oddSeries(v, angle, terms), -1, 1), v.shift(v.toInt(halfTurns), 'left', 31));
}

export function atan(v: Vectors, x: Vector): Vector {
  const size = abs(v, x);
  const isLarge = v.compare(size, '>', 1);
  const slope = v.select(isLarge, v.divide(1, size), size);
  // The series converges quickly for half the angle.
  const half = v.divide(slope, v.add(v.sqrt(v.multiplyAdd(slope, slope, 1)), 1));
  const terms = range(10).map((n) => (2 * (-1) ** n) / (2 * n + 1));
  const angle = oddSeries(v, half, terms);
  return withSignOf(v, v.select(isLarge, v.subtract(Math.PI / 2, angle), angle), x);
}

/** By repeated squaring, which is exact wherever the result is. `exponent` holds whole numbers from 0 to 31. */
export function wholePower(
  v: Vectors,
  base: Vector,
  exponent: Vector,
  multiply: Vectors['multiply'],
  one: Value,
): Vector {
  let [result, square] = [v.variable(one), base];
  for (const bit of range(5)) {
    const isSet = v.shift(v.shift(exponent, 'left', 31 - bit), 'right', 31);
    result = multiply(result, v.select(isSet, square, one));
    square = multiply(square, square);
  }
  return result;
}

export function pow(v: Vectors, base: Vector, exponent: Vector): Vector {
  const size = exp(v, v.multiply(log(v, abs(v, base)), exponent));
  const isFraction = v.compare(v.round(exponent, 'down'), '!=', exponent);
  const signIfOdd = v.shift(v.toInt(exponent), 'left', 31);
  const negative = v.and(v.compare(base, '<', 0), v.or(signIfOdd, isFraction));
  const isSmallWhole = v.compare(v.round(clamp(v, exponent, 0, 31), 'down'), '==', exponent);
  const general = v.select(v.compare(base, '==', 1), 1, v.or(size, negative));
  return v.select(isSmallWhole, wholePower(v, base, v.toInt(exponent), v.multiply, 1), general);
}
