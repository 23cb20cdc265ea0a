// Applies rules to a graph. Dead code needs no pass of its own: a graph is only what its results reach.
import { mapValues, remember } from '../../common/collections.ts';
import { type Graph, inOrder, type Operation, resultsOf, signature } from './graph.ts';

/** Gives a cheaper equal of an operation, or nothing. `uses` counts an input's readers. */
export type Rule = (target: Operation, uses: (input: Operation) => number) => Operation | undefined;

/** Applies the rules to every operation, and merges operations that are the same. */
export function rewrite(graph: Graph, rules: readonly Rule[]): Graph {
  const operations = inOrder(graph);
  const readers = new Map<Operation, number>();
  for (const read of [...operations.flatMap(({ inputs }) => inputs), ...resultsOf(graph)]) {
    readers.set(read, (readers.get(read) ?? 0) + 1);
  }

  const ids = new Map<Operation, number>();
  const bySignature = new Map<string, Operation>();
  const uses = new Map<Operation, number>();
  const usesOf = (input: Operation): number => uses.get(input) ?? 0;
  const settle = (target: Operation): Operation => {
    if (ids.has(target)) return target;
    const candidate = { ...target, inputs: target.inputs.map(settle) };
    for (const rule of rules) {
      const cheaper = rule(candidate, usesOf);
      if (cheaper) return settle(cheaper);
    }
    const name = signature(candidate, (input) => ids.get(input));
    const settled = remember(bySignature, name, () => candidate);
    remember(ids, settled, () => ids.size);
    return settled;
  };

  const replacements = new Map<Operation, Operation>();
  const replaced = (old: Operation): Operation => replacements.get(old) as Operation;
  for (const old of operations) {
    const replacement = settle({ ...old, inputs: old.inputs.map(replaced) });
    replacements.set(old, replacement);
    uses.set(replacement, usesOf(replacement) + (readers.get(old) ?? 0));
  }
  return { outputs: mapValues(graph.outputs, replaced), writes: mapValues(graph.writes, replaced) };
}
