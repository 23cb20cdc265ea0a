// Cuts a graph where it sums over ranks, so that a runtime can run each piece and MPI the sums between them.
import { mapValues, range, remember } from '../../common/collections.ts';
import { type Graph, inOrder, type Operation, resultsOf, SUM_OVER_RANKS } from '../ir/graph.ts';
import { cast, operation } from '../ir/operations.ts';

export interface Stage {
  graph: Graph;
  /** The outputs to sum over the ranks, in an order that is the same on all of them. Later stages read the sums. */
  summed: string[];
}

const isSum = ({ op }: Operation): boolean => op === SUM_OVER_RANKS;

/** Cheaper to make again in each stage than to hand on. */
const isRepeated = ({ op, inputs }: Operation): boolean => inputs.length === 0 || op === 'Broadcast';

/** A sum is taken as early as it can be, so that those which do not wait on each other travel together. */
function roundsOf(operations: readonly Operation[]): Map<Operation, number> {
  const before = new Map<Operation, number>();
  const after = (input: Operation): number => (before.get(input) as number) + +isSum(input);
  for (const each of operations) before.set(each, Math.max(0, ...each.inputs.map(after)));
  return new Map([...before].filter(([each]) => isSum(each)));
}

/** All else is computed in the first stage that needs it. Variables are written in the last, so every read sees the old value. */
function homesOf(
  graph: Graph,
  operations: readonly Operation[],
  rounds: Map<Operation, number>,
  last: number,
): Map<Operation, number> {
  const homes = new Map(resultsOf(graph).map((result) => [result, last]));
  for (const each of operations.toReversed()) {
    const home = rounds.get(each) ?? (homes.get(each) as number);
    homes.set(each, home);
    for (const input of each.inputs) homes.set(input, Math.min(home, homes.get(input) ?? last));
  }
  return homes;
}

/** The last stage has the graph's own outputs and writes. The others' outputs are inputs of later ones, by name. */
export function stagesOf(graph: Graph): Stage[] {
  const operations = inOrder(graph);
  const rounds = roundsOf(operations);
  const last = Math.max(-1, ...rounds.values()) + 1;
  const homes = homesOf(graph, operations, rounds, last);
  const names = new Map(operations.map((each, index) => [each, `handed:${index}`]));
  const stages = range(last + 1).map((): Stage => ({ graph: { outputs: {}, writes: {} }, summed: [] }));
  const copies = stages.map(() => new Map<Operation, Operation>());

  /** `target` as a stage sees it. Those that are at home there have been copied already. */
  function within(stage: number, target: Operation): Operation {
    return remember(copies[stage], target, () => {
      const [home, name] = [homes.get(target) as number, names.get(target) as string];
      if (!isSum(target) && (home === stage || isRepeated(target)))
        return { ...target, inputs: target.inputs.map((input) => within(stage, input)) };
      // Not every runtime takes truth values in.
      const dtype = target.dtype === 'bool' ? 'int32' : target.dtype;
      stages[home].graph.outputs[name] ??= cast(
        within(home, isSum(target) ? target.inputs[0] : target),
        dtype,
      );
      return cast(operation('Input', [], { shape: target.shape, dtype }, { name }), target.dtype);
    });
  }

  // In order, so that the copying never recurses far.
  for (const each of operations) if (!isSum(each)) within(homes.get(each) as number, each);
  const inLast = (result: Operation): Operation => within(last, result);
  stages[last].graph = { outputs: mapValues(graph.outputs, inLast), writes: mapValues(graph.writes, inLast) };
  const indexOf = ({ attributes }: Operation): number => attributes.result as number;
  for (const [sum, round] of [...rounds].sort(([a], [b]) => indexOf(a) - indexOf(b)))
    stages[round].summed.push(names.get(sum) as string);
  return stages;
}
