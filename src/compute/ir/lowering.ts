// Lowering writes a graph in a runtime's own terms, in which each tensor has a name.
import { type Graph, inOrder, type Operation } from './graph.ts';
import type { Op } from './ops.ts';

/** Writes one operation with the runtime's builder, given the names of its inputs, and gives the name of its result. */
export type Lowering<Builder, Name extends Op, Result = string> = (
  builder: Builder,
  inputs: string[],
  operation: Operation<Name>,
) => Result;

/** A table that lacks one of the names is a type error. */
export type Lowerings<Builder, Names extends Op, Result = string> = {
  [Name in Names]: Lowering<Builder, Name, Result>;
};

export type SomeLowerings<Builder, Result = string> = Partial<Lowerings<Builder, Op, Result>>;

/** Gives nothing if the table has no entry for the operation. */
export function applyLowering<Builder, Name extends Op>(
  table: SomeLowerings<Builder, string | undefined>,
  builder: Builder,
  inputs: string[],
  operation: Operation<Name>,
): string | undefined {
  return table[operation.op]?.(builder, inputs, operation);
}

/** Lowers each operation after its inputs. Gives a function that tells an operation's name. */
export function lowerGraph(
  graph: Graph,
  lower: (operation: Operation, inputs: string[]) => string | undefined,
): (operation: Operation) => string {
  const names = new Map<Operation, string>();
  const nameOf = (operation: Operation): string => names.get(operation) as string;
  for (const operation of inOrder(graph)) {
    const name = lower(operation, operation.inputs.map(nameOf));
    if (name === undefined) throw new Error(`A pass should have removed the operation ${operation.op}.`);
    names.set(operation, name);
  }
  return nameOf;
}
