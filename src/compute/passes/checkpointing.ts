// Gradient checkpointing (Chen et al., 2016) as an order of nodes. The forward pass is cut into segments. Only what crosses
// a cut is kept, and the backward pass computes the rest again when it reaches that segment.
import { range, remember, sum } from '../../common/collections.ts';

export interface GraphNode {
  /** An optional input or output that is left out has the name ''. */
  input: string[];
  output: string[];
  name: string;
  op_type: string;
}

export interface TrainingGraph<Node = GraphNode> {
  /** Each after its inputs. */
  nodes: readonly Node[];
  outputs: readonly string[];
  /** The backward pass is all that depends on this value. */
  scale: string;
  bytesOf(value: string): number;
}

/** A node of the forward pass, as the choice of cuts sees it. */
interface Activation {
  bytes: number;
  /** The backward pass reads it. */
  isSaved: boolean;
  /** The position of the last node of the forward pass that reads it. */
  lastRead: number;
}

/** The search for the lowest peak ends within this share of it. */
const PRECISION = 0.02;

/** The starts of the segments that keep the least, and never hold more than `peak`. Nothing if there are none. */
function cutsWithin(activations: readonly Activation[], peak: number): number[] | undefined {
  const [kept, starts] = [[0], [0]];
  for (let end = 1; end <= activations.length; end++) {
    kept[end] = Number.POSITIVE_INFINITY;
    let [held, crossing] = [0, 0];
    for (let start = end - 1; start >= 0 && held <= peak; start--) {
      const { bytes, isSaved, lastRead } = activations[start];
      if (lastRead >= end) crossing += bytes;
      if (lastRead >= end || isSaved) held += bytes;
      if (kept[start] + held > peak || kept[start] + crossing > kept[end]) continue;
      [kept[end], starts[end]] = [kept[start] + crossing, start];
    }
  }
  if (!Number.isFinite(kept[activations.length])) return undefined;
  const cuts = [activations.length];
  while (cuts[0] > 0) cuts.unshift(starts[cuts[0]]);
  return cuts;
}

function bestCuts(activations: readonly Activation[]): number[] {
  let [low, high] = [0, sum(activations.map(({ bytes }) => bytes))];
  let best = [0, activations.length];
  while (high - low > Math.max(1, PRECISION * high)) {
    const peak = (low + high) / 2;
    const cuts = cutsWithin(activations, peak);
    if (cuts) [best, high] = [cuts, peak];
    else low = peak;
  }
  return best;
}

/** The values that stay in memory from the forward pass until the backward pass has read them. */
function checkpointsOf(
  forward: readonly GraphNode[],
  later: readonly GraphNode[],
  graph: TrainingGraph,
): string[] {
  const saved = new Set(later.flatMap(({ input }) => input));
  // A reshaped value is the memory of its input, and counts as that.
  for (const { op_type, input, output } of forward.toReversed())
    if (op_type === 'Reshape' && saved.delete(output[0])) saved.add(input[0]);
  const lastReads = new Map(forward.flatMap(({ input }, at) => input.map((value) => [value, at])));
  const activations = forward.map(({ output }) => ({
    bytes: sum(output.map(graph.bytesOf)),
    isSaved: output.some((value) => saved.has(value)),
    lastRead: Math.max(...output.map((value) => lastReads.get(value) ?? 0)),
  }));
  const cuts = bestCuts(activations);
  return range(cuts.length - 1).flatMap((segment) => {
    const [start, end] = [cuts[segment], cuts[segment + 1]];
    // The backward pass starts with the last segment, so dropping that would save nothing.
    const isKept = (at: number): boolean => end === forward.length || activations[at].lastRead >= end;
    return forward.slice(start, end).flatMap(({ output }, at) => (isKept(start + at) ? output : []));
  });
}

/** Of the nodes that are ready, the one nearest to a result comes first. So a layer's gradients are done before the next layer's start. */
function backwardOrder<Node extends GraphNode>(nodes: readonly Node[]): Node[] {
  const made = new Set(nodes.flatMap(({ output }) => output));
  const readers = new Map<string, Node[]>();
  for (const node of nodes) for (const value of node.input) remember(readers, value, () => []).push(node);
  const readersOf = ({ output }: Node): Node[] => output.flatMap((value) => readers.get(value) ?? []);
  const heights = new Map<GraphNode, number>();
  const heightOf = (node: GraphNode): number => heights.get(node) as number;
  for (const node of nodes.toReversed()) heights.set(node, 1 + Math.max(0, ...readersOf(node).map(heightOf)));

  const waiting = new Map(nodes.map((node) => [node, node.input.filter((value) => made.has(value)).length]));
  const ready = nodes.filter((node) => waiting.get(node) === 0);
  const ordered: Node[] = [];
  while (ready.length > 0) {
    const next = ready.sort((a, b) => heightOf(b) - heightOf(a)).pop() as Node;
    ordered.push(next);
    for (const reader of readersOf(next)) {
      waiting.set(reader, (waiting.get(reader) as number) - 1);
      if (waiting.get(reader) === 0) ready.push(reader);
    }
  }
  return ordered;
}

/** The nodes that `values` need, each as late as it can be. It leaves out what is `known`, and adds to that. */
function demand<Node extends GraphNode>(
  values: readonly string[],
  producers: ReadonlyMap<string, Node>,
  known: Set<string>,
): Node[] {
  const ordered: Node[] = [];
  const isMissing = (value: string): boolean => producers.has(value) && !known.has(value);
  const pending = values.toReversed();
  while (pending.length > 0) {
    const value = pending[pending.length - 1];
    if (!isMissing(value)) {
      pending.pop();
      continue;
    }
    const node = producers.get(value) as Node;
    const missing = node.input.filter(isMissing);
    if (missing.length > 0) pending.push(...missing.reverse());
    else {
      ordered.push(node);
      for (const each of node.output) known.add(each);
    }
  }
  return ordered;
}

/** The graph's nodes, and copies of some, in the order in which they must run. */
export function checkpointedOrder<Node extends GraphNode>(graph: TrainingGraph<Node>): Node[] {
  const { nodes, outputs } = graph;
  const scaled = new Set([graph.scale]);
  for (const { input, output } of nodes)
    if (input.some((value) => scaled.has(value)))
      for (const value of output.filter(Boolean)) scaled.add(value);
  const isBackward = ({ input }: GraphNode): boolean => input.some((value) => scaled.has(value));
  const producers = new Map(
    nodes.flatMap((node) => node.output.filter(Boolean).map((value) => [value, node])),
  );

  const forwardResults = outputs.filter((value) => !scaled.has(value));
  const forward = demand(forwardResults, producers, new Set());
  const isForward = new Set(forward);
  const later = nodes.filter((node) => !isForward.has(node));
  const known = new Set([...checkpointsOf(forward, later, graph), ...forwardResults, ...scaled]);

  const ordered = [...forward];
  const newNames = new Map<string, string>();
  const current = (value: string): string => newNames.get(value) ?? value;
  for (const gradient of backwardOrder(nodes.filter(isBackward))) {
    for (const node of [...demand(gradient.input, producers, known), gradient]) {
      if (isForward.has(node))
        for (const value of node.output.filter(Boolean)) newNames.set(value, `${value}.again`);
      const name = isForward.has(node) ? `${node.name}.again` : node.name;
      ordered.push({ ...node, name, input: node.input.map(current), output: node.output.map(current) });
    }
  }
  return ordered;
}
