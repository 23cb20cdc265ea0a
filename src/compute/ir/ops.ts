// Every operation that a graph can hold, with its attributes. Most carry the name of TensorFlow.js's kernel.
import type { Values } from '../../tensors/arrays.ts';
import type { MaskOptions } from '../program.ts';

export type Pair = [number, number];

/** Where a sliding window goes over an image. Pairs are [height, width]. */
export interface Window {
  input: Pair;
  output: Pair;
  kernel: Pair;
  stride: Pair;
  dilation: Pair;
  /** Before the first row and column. What is needed after the last follows from `output`. */
  padding: Pair;
}

/** The rows and columns of padding after the last. It is negative where the window never reaches the edge. */
export function paddingAfter({ input, output, kernel, stride, dilation, padding }: Window): number[] {
  const reach = (axis: number): number =>
    (output[axis] - 1) * stride[axis] + (kernel[axis] - 1) * dilation[axis] + 1;
  return [0, 1].map((axis) => reach(axis) - padding[axis] - input[axis]);
}

export const FLOAT_FUNCTIONS = [
  ...(['Abs', 'Neg', 'Sign', 'Floor', 'Round', 'Square', 'Sqrt', 'Rsqrt', 'Reciprocal'] as const),
  ...(['Exp', 'Log', 'Log1p', 'Sin', 'Cos', 'Atan', 'Erf', 'Tanh', 'Sigmoid', 'Relu', 'Softplus'] as const),
];
export const ARITHMETIC = ['Add', 'Sub', 'Multiply', 'RealDiv', 'Maximum', 'Minimum', 'Pow'] as const;
export const COMPARISONS = ['Greater', 'GreaterEqual', 'Less', 'LessEqual', 'Equal', 'NotEqual'] as const;
export const LOGIC = ['LogicalAnd', 'LogicalOr'] as const;
export const BINARY = [...ARITHMETIC, ...COMPARISONS, ...LOGIC];
/** Each element of the result depends only on the elements at its own position. */
export const ELEMENTWISE = [
  ...FLOAT_FUNCTIONS,
  ...BINARY,
  ...(['Cast', 'Select', 'LogicalNot', 'Step', 'LeakyRelu', 'ClipByValue'] as const),
];
export const REDUCTIONS = ['Sum', 'Mean', 'Max', 'Min', 'ArgMax'] as const;

export type BinaryOp = (typeof BINARY)[number];
export type ReductionOp = (typeof REDUCTIONS)[number];
export type WindowGradientOp = 'Conv2DBackpropFilter' | 'Conv2DBackpropInput' | 'MaxPoolGrad' | 'AvgPoolGrad';
export type WindowOp = 'Conv2D' | 'MaxPool' | 'AvgPool' | WindowGradientOp;
/** Their values come from outside the graph. */
export type SourceOp = 'Input' | 'Variable' | 'Mask';
/** A graph holds these only for a runtime that has asked for them. */
export type FusedOp =
  'BatchNorm' | 'BatchNormGrad' | 'Adam' | 'LayerNorm' | 'Gelu' | 'GeluByTanh' | 'LogSumExp';

/** `result` says which of the kernel's results the operation stands for. */
type FusedAttributes = { result: number; settings: readonly number[] };

interface Attributes
  extends Record<ReductionOp | 'Transpose' | 'Reverse', { axes: readonly number[] }>,
    Record<WindowOp, { window: Window }>,
    Record<FusedOp, FusedAttributes> {
  Input: { name: string };
  Variable: { name: string };
  Mask: MaskOptions;
  Constant: { values: Values };
  Fill: { value: number };
  Step: { alpha: number };
  LeakyRelu: { alpha: number };
  ClipByValue: { min: number; max: number };
  OneHot: { on: number; off: number };
  Concat: { axis: number };
  GatherV2: { axis: number };
  Slice: { offsets: readonly number[] };
  /** `offsets` is the padding before each axis. */
  PadV2: { offsets: readonly number[]; value: number };
  BatchMatMul: { transpose: readonly [boolean, boolean] };
  /** Its inputs are the plain result, and then the kernel's operands. `simplify` keeps one or the other. */
  Fusion: FusedAttributes & { kernel: FusedOp };
  /** The graph is cut into segments here. `index` counts the program's sums. */
  SumOverRanks: { index: number };
}

export type Op =
  | keyof Attributes
  | (typeof ELEMENTWISE)[number]
  | ('Reshape' | 'Broadcast' | 'Tile' | 'Softmax' | 'ReluGrad' | 'UnsortedSegmentSum');

export type AttributesOf<Name extends Op> = Name extends keyof Attributes ? Attributes[Name] : undefined;

/** What every runtime that compiles must lower. */
export type CoreOp = Exclude<Op, SourceOp | FusedOp | 'Fusion' | 'SumOverRanks'>;

/** A table with an entry for each of these operations. */
export function forEachOp<const Name extends Op, Entry>(
  names: readonly Name[],
  entryOf: (name: Name) => Entry,
): Record<Name, Entry> {
  return Object.fromEntries(names.map((name) => [name, entryOf(name)])) as Record<Name, Entry>;
}
