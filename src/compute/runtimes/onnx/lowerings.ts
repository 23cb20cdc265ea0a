import type { Lowering } from './builder.ts';
import { LAYOUT } from './lower-layout.ts';
import { POINTWISE } from './lower-pointwise.ts';
import { WINDOWS } from './lower-windows.ts';

/** In standard ONNX operators, for any shape. */
export const LOWERINGS: Readonly<Record<string, Lowering>> = { ...POINTWISE, ...LAYOUT, ...WINDOWS };
