// A traced program: plain data that any runtime can lower.
import { remember } from '../../common/collections.ts';
import { canonical, digestOf, hashOf } from '../../common/identity.ts';
import { bytesOf, type Spec } from '../../tensors/arrays.ts';
import type { AttributesOf, Op } from './ops.ts';

export interface OperationNamed<Name extends Op> extends Spec {
  op: Name;
  inputs: readonly Operation[];
  attributes: AttributesOf<Name>;
}

/** A union over the names, so that testing `op` tells which attributes there are. */
export type Operation<Names extends Op = Op> = { [Name in Names]: OperationNamed<Name> }[Names];

export interface Graph {
  outputs: Record<string, Operation>;
  /** The new values of variables. */
  writes: Record<string, Operation>;
}

export function isOneOf<const Name extends Op>(
  target: Operation,
  names: readonly Name[],
): target is Extract<Operation, { op: Name }> {
  return (names as readonly Op[]).includes(target.op);
}

export function resultsOf(graph: Graph): Operation[] {
  return [...Object.values(graph.outputs), ...Object.values(graph.writes)];
}

/**
 * The operations that the graph's results need, each after its inputs. An operation is made after its inputs, so there is
 * no cycle to look for. This order names the nodes of an exported model, and must not change.
 */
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
const attributeTexts = new WeakMap<object, string>();

function attributesText({ op, attributes }: Operation): string {
  if (!attributes) return '';
  const make = (): string =>
    op === 'Constant' ? digestOf(bytesOf(attributes.values)) : canonical(attributes);
  return remember(attributeTexts, attributes, make);
}

/** Equal for two operations exactly when they compute the same thing from the same inputs. */
export function signature(operation: Operation, idOf: (input: Operation) => number | undefined): string {
  const { op, dtype, shape, inputs } = operation;
  return `${op} ${dtype} ${shape} ${inputs.map(idOf)} ${attributesText(operation)}`;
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
