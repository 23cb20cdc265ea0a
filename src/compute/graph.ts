// A traced program: plain data that any runtime can lower. Operations carry TensorFlow.js's kernel names.
import { canonical, digestOf, hashOf } from '../common/identity.ts';
import { bytesOf, type Spec, type Values } from './arrays.ts';
import type { MaskOptions } from './program.ts';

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

/** The operations that the graph's results need, each after its inputs. */
export function inOrder(graph: Graph): Operation[] {
  const ordered = new Set<Operation>();
  const pending = [...Object.values(graph.outputs), ...Object.values(graph.writes)].reverse();
  while (pending.length > 0) {
    const operation = pending[pending.length - 1];
    const missing = operation.inputs.filter((input) => !ordered.has(input));
    if (missing.length > 0) pending.push(...missing.reverse());
    else ordered.add(pending.pop() as Operation);
  }
  return [...ordered];
}

/** Equal for two operations exactly when they compute the same thing from the same inputs. */
export function signature(operation: Operation, idOf: (input: Operation) => number | undefined): string {
  const { values, ...attributes } = operation.attributes;
  const content = values && digestOf(bytesOf(values));
  const { op, dtype, shape, inputs } = operation;
  return canonical([op, dtype, shape, inputs.map(idOf), attributes, content]);
}

/** Names the whole computation, constants included. */
export function fingerprint(graph: Graph): string {
  const operations = inOrder(graph);
  const ids = new Map(operations.map((operation, id) => [operation, id]));
  const named = (results: Graph['outputs']): unknown =>
    Object.entries(results).map(([name, operation]) => [name, ids.get(operation)]);
  const signatures = operations.map((operation) => signature(operation, (input) => ids.get(input)));
  return hashOf([signatures, named(graph.outputs), named(graph.writes)]);
}
