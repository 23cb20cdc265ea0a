// A traced program: plain data that any runtime can lower. Operations carry TensorFlow.js's kernel names.
import { canonical, digestOf, hashOf } from '../../common/identity.ts';
import { bytesOf, type Spec, type Values } from '../../tensors/arrays.ts';
import type { MaskOptions } from '../program.ts';

/** Where a sliding window goes over an image. Pairs are [height, width]. */
export interface Window {
  input: [number, number];
  output: [number, number];
  kernel: [number, number];
  stride: [number, number];
  dilation: [number, number];
  /** Before the first row and column. What is needed after the last follows from `output`. */
  padding: [number, number];
}

/** The rows and columns of padding after the last. It is negative where the window never reaches the edge. */
export function paddingAfter({ input, output, kernel, stride, dilation, padding }: Window): number[] {
  const reach = (axis: number): number =>
    (output[axis] - 1) * stride[axis] + (kernel[axis] - 1) * dilation[axis] + 1;
  return [0, 1].map((axis) => reach(axis) - padding[axis] - input[axis]);
}

export interface Attributes {
  name?: string;
  value?: number;
  values?: Values;
  mask?: MaskOptions;
  axis?: number;
  axes?: readonly number[];
  /** One number for each axis: where a slice starts, or the padding before. */
  offsets?: readonly number[];
  bounds?: readonly [number, number];
  transpose?: readonly [boolean, boolean];
  window?: Window;
  /** For a fused operation: which of its results this is, and its settings. */
  result?: number;
  settings?: readonly number[];
}

export function windowOf({ attributes }: Operation): Window {
  return attributes.window as Window;
}

export interface Operation extends Spec {
  op: string;
  inputs: readonly Operation[];
  attributes: Attributes;
}

export interface Graph {
  outputs: Record<string, Operation>;
  /** The new values of variables. */
  writes: Record<string, Operation>;
}

/** The operations whose values come from outside. */
export const SOURCES: readonly string[] = ['Input', 'Variable', 'Mask'];

/** No runtime has this operation: the graph is cut into stages there. Its `result` counts the program's sums. */
export const SUM_OVER_RANKS = 'SumOverRanks';

export function resultsOf(graph: Graph): Operation[] {
  return [...Object.values(graph.outputs), ...Object.values(graph.writes)];
}

/** The operations that the graph's results need, each after its inputs. */
export function inOrder(graph: Graph): Operation[] {
  const ordered = new Set<Operation>();
  const pending = resultsOf(graph).reverse();
  while (pending.length > 0) {
    const operation = pending[pending.length - 1];
    const missing = operation.inputs.filter((input) => !ordered.has(input));
    if (missing.length > 0) pending.push(...missing.reverse());
    else ordered.add(pending.pop() as Operation);
  }
  return [...ordered];
}

// Every pass asks again for each operation, and a constant is costly to hash.
const attributeTexts = new WeakMap<Attributes, string>();

function attributesText(attributes: Attributes): string {
  if (!attributeTexts.has(attributes)) {
    const { values, ...others } = attributes;
    attributeTexts.set(attributes, canonical([others, values && digestOf(bytesOf(values))]));
  }
  return attributeTexts.get(attributes) as string;
}

/** Equal for two operations exactly when they compute the same thing from the same inputs. */
export function signature(operation: Operation, idOf: (input: Operation) => number | undefined): string {
  const { op, dtype, shape, inputs, attributes } = operation;
  return `${op} ${dtype} ${shape} ${inputs.map(idOf)} ${attributesText(attributes)}`;
}

/** Names the whole computation, constants included. */
export function fingerprint(graph: Graph): string {
  const operations = inOrder(graph);
  const ids = new Map(operations.map((operation, id) => [operation, id]));
  const named = (results: Graph['outputs']): unknown =>
    Object.entries(results).map(([name, operation]) => [name, ids.get(operation)]);
  const signatures = operations.map((operation) => signature(operation, (input) => ids.get(input)));
  return hashOf([signatures.join('\n'), named(graph.outputs), named(graph.writes)]);
}
