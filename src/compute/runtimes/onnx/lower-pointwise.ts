// Operations on each element alone.
import type { SomeLowerings } from '../../ir/lowering.ts';
import { forEachOp } from '../../ir/ops.ts';
import type { Builder, Value } from './builder.ts';

function named(op: string): (b: Builder, inputs: Value[]) => Value {
  return (b, inputs) => b.node(op, inputs);
}

/**
 * 1 where x > 0 and 0 where x < 0, with `atZero` between. A ramp this steep is a step for every normal float,
 * and takes one fast pass where a comparison and a cast take two slow ones.
 */
export function stepFunction(b: Builder, x: Value, atZero: 0 | 1): Value {
  return b.node('HardSigmoid', [x], { alpha: { float: 2 ** 127 }, beta: { float: atZero } });
}

export const POINTWISE = {
  ...forEachOp(['Abs', 'Neg', 'Sign', 'Floor', 'Round', 'Sqrt', 'Reciprocal', 'Exp', 'Log', 'Erf'], named),
  ...forEachOp(['Sin', 'Cos', 'Atan', 'Tanh', 'Sigmoid', 'Relu', 'Softplus'], named),
  ...forEachOp(['Add', 'Sub', 'Pow', 'Greater', 'Less', 'Equal'], named),
  Multiply: named('Mul'),
  RealDiv: named('Div'),
  Maximum: named('Max'),
  Minimum: named('Min'),
  GreaterEqual: named('GreaterOrEqual'),
  LessEqual: named('LessOrEqual'),
  LogicalAnd: named('And'),
  LogicalOr: named('Or'),
  LogicalNot: named('Not'),
  Select: named('Where'),
  Constant: (b, _, { shape, dtype, attributes: { values } }) => b.constant({ shape, dtype, values }),
  Fill: (b, _, { shape, dtype, attributes }) => {
    const value = b.scalar(attributes.value, dtype);
    return shape.length === 0 ? value : b.node('Expand', [value, b.integers(shape)]);
  },
  Cast: (b, [x], { dtype }) => b.cast(x, dtype),
  NotEqual: (b, inputs) => b.node('Not', [b.node('Equal', inputs)]),
  Square: (b, [x]) => b.node('Mul', [x, x]),
  Rsqrt: (b, [x]) => b.node('Reciprocal', [b.node('Sqrt', [x])]),
  Log1p: (b, [x]) => {
    // log(1 + x) loses a small x. Scaling by x / ((1 + x) - 1) cancels the rounding of the sum.
    const sum = b.node('Add', [x, b.scalar(1)]);
    const kept = b.node('Sub', [sum, b.scalar(1)]);
    const corrected = b.node('Mul', [b.node('Log', [sum]), b.node('Div', [x, kept])]);
    return b.node('Where', [b.node('Equal', [kept, b.scalar(0)]), x, corrected]);
  },
  LeakyRelu: (b, [x], { attributes }) => b.node('LeakyRelu', [x], { alpha: { float: attributes.alpha } }),
  ClipByValue: (b, [x], { dtype, attributes: { min, max } }) =>
    b.node('Clip', [x, b.scalar(min, dtype), b.scalar(max, dtype)]),
  ReluGrad: (b, [dy, y]) => b.node('Mul', [dy, stepFunction(b, y, 0)]),
  Step: (b, [x], { dtype, attributes }) => {
    const positive = b.node('Greater', [x, b.scalar(0, dtype)]);
    if (!attributes.alpha) return b.cast(positive, dtype);
    return b.node('Where', [positive, b.scalar(1, dtype), b.scalar(attributes.alpha, dtype)]);
  },
} satisfies SomeLowerings<Builder>;
