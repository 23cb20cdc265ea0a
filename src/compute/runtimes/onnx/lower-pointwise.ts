// Operations on each element alone.
import { mapValues } from '../../../common/collections.ts';
import type { Values } from '../../../tensors/arrays.ts';
import type { Builder, Lowering, Value } from './builder.ts';

const SAME_NAME =
  'Abs Neg Exp Log Sqrt Reciprocal Tanh Sigmoid Erf Relu Softplus Sin Cos Atan Floor Round Sign Add Sub Pow Greater Less Equal';

const ONNX_NAMES: Record<string, string> = {
  ...Object.fromEntries(SAME_NAME.split(' ').map((name) => [name, name])),
  Multiply: 'Mul',
  RealDiv: 'Div',
  Maximum: 'Max',
  Minimum: 'Min',
  GreaterEqual: 'GreaterOrEqual',
  LessEqual: 'LessOrEqual',
  LogicalAnd: 'And',
  LogicalOr: 'Or',
  LogicalNot: 'Not',
  Select: 'Where',
};

/**
 * 1 where x > 0 and 0 where x < 0, with `atZero` between. A ramp this steep is a step for every normal float,
 * and takes one fast pass where a comparison and a cast take two slow ones.
 */
export function step(b: Builder, x: Value, atZero: 0 | 1): Value {
  return b.node('HardSigmoid', [x], { alpha: { float: 2 ** 127 }, beta: { float: atZero } });
}

export const POINTWISE: Record<string, Lowering> = {
  ...mapValues(
    ONNX_NAMES,
    (name): Lowering =>
      (b, inputs) =>
        b.node(name, inputs),
  ),
  Constant: (b, _, { shape, dtype, attributes }) =>
    b.constant({ shape, dtype, values: attributes.values as Values }),
  Fill: (b, _, { shape, dtype, attributes }) => {
    const value = b.scalar(attributes.value as number, dtype);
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
  LeakyRelu: (b, [x], { attributes }) =>
    b.node('LeakyRelu', [x], { alpha: { float: attributes.value as number } }),
  ClipByValue: (b, [x], { dtype, attributes }) =>
    b.node('Clip', [x, ...(attributes.bounds ?? []).map((bound) => b.scalar(bound, dtype))]),
  ReluGrad: (b, [dy, y]) => b.node('Mul', [dy, step(b, y, 0)]),
  Step: (b, [x], { dtype, attributes }) => {
    const positive = b.node('Greater', [x, b.scalar(0, dtype)]);
    if (!attributes.value) return b.cast(positive, dtype);
    return b.node('Where', [positive, b.scalar(1, dtype), b.scalar(attributes.value, dtype)]);
  },
};
