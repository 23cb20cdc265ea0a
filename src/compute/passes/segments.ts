// Cuts a graph where it sums over ranks, so that a runtime can run each piece and MPI the sums between them.
import { mapValues, range, remember } from '../../common/collections.ts';
import { type Graph, inOrder, type Operation, resultsOf } from '../ir/graph.ts';
import { cast, operation } from '../ir/operations.ts';

export interface Segment {
  graph: Graph;
  /** The outputs to sum over the ranks, in an order that is the same on all of them. Later segments read the sums. */
  summed: string[];
}

type Sum = Operation<'SumOverRanks'>;

const isSum = (each: Operation): each is Sum => each.op === 'SumOverRanks';

/** Cheaper to make again in each segment than to pass from one to the next. */
const isRepeated = ({ op, inputs }: Operation): boolean => inputs.length === 0 || op === 'Broadcast';

/** A sum is taken as early as it can be, so that those which do not wait on each other travel together. */
function roundsOf(operations: readonly Operation[]): Map<Sum, number> {
  const before = new Map<Operation, number>();
  const after = (input: Operation): number => (before.get(input) as number) + +isSum(input);
  for (const each of operations) before.set(each, Math.max(0, ...each.inputs.map(after)));
  return new Map(operations.filter(isSum).map((sum) => [sum, before.get(sum) as number]));
}

/** All else is computed in the first segment that needs it. Variables are written in the last, so every read sees the old value. */
function assignSegments(
  graph: Graph,
  operations: readonly Operation[],
  rounds: ReadonlyMap<Operation, number>,
  last: number,
): Map<Operation, number> {
  const assigned = new Map(resultsOf(graph).map((result) => [result, last]));
  for (const each of operations.toReversed()) {
    const producer = rounds.get(each) ?? (assigned.get(each) as number);
    assigned.set(each, producer);
    for (const input of each.inputs) assigned.set(input, Math.min(producer, assigned.get(input) ?? last));
  }
  return assigned;
}

/** The last segment has the graph's own outputs and writes. The others' outputs are inputs of later ones, by name. */
export function segmentsOf(graph: Graph): Segment[] {
  const operations = inOrder(graph);
  const rounds = roundsOf(operations);
  const last = Math.max(-1, ...rounds.values()) + 1;
  const assigned = assignSegments(graph, operations, rounds, last);
  const names = new Map(operations.map((each, index) => [each, `segment:${index}`]));
  const segments = range(last + 1).map((): Segment => ({ graph: { outputs: {}, writes: {} }, summed: [] }));
  const copies = segments.map(() => new Map<Operation, Operation>());

  /** `target` as a segment sees it. Those that the segment itself computes have been copied already. */
  function within(segment: number, target: Operation): Operation {
    return remember(copies[segment], target, () => {
      const [producer, name] = [assigned.get(target) as number, names.get(target) as string];
      if (!isSum(target) && (producer === segment || isRepeated(target)))
        return { ...target, inputs: target.inputs.map((input) => within(segment, input)) };
      // Not every runtime takes truth values in.
      const dtype = target.dtype === 'bool' ? 'int32' : target.dtype;
      segments[producer].graph.outputs[name] ??= cast(
        within(producer, isSum(target) ? target.inputs[0] : target),
        dtype,
      );
      return cast(operation('Input', [], { shape: target.shape, dtype }, { name }), target.dtype);
    });
  }

  // In order, so that the copying never recurses far.
  for (const each of operations) if (!isSum(each)) within(assigned.get(each) as number, each);
  const inLast = (result: Operation): Operation => within(last, result);
  segments[last].graph = {
    outputs: mapValues(graph.outputs, inLast),
    writes: mapValues(graph.writes, inLast),
  };
  for (const [sum, round] of [...rounds].sort(([a], [b]) => a.attributes.index - b.attributes.index))
    segments[round].summed.push(names.get(sum) as string);
  return segments;
}
