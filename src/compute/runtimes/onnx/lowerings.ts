import type { Lowerings } from '../../ir/lowering.ts';
import type { CoreOp } from '../../ir/ops.ts';
import type { Builder } from './builder.ts';
import { LAYOUT } from './lower-layout.ts';
import { POINTWISE } from './lower-pointwise.ts';
import { WINDOWS } from './lower-windows.ts';

/** In standard ONNX operators, for any shape. passes.ts has turned the gradient of a convolution's input into a convolution. */
export const LOWERINGS: Lowerings<Builder, Exclude<CoreOp, 'Conv2DBackpropInput'>> = {
  ...POINTWISE,
  ...LAYOUT,
  ...WINDOWS,
};
