// Directed graphs are graphlib's. An edge runs from what is needed to what needs it.
import { Graph } from '@dagrejs/graphlib';

export type GraphOf<Item, Label = unknown> = Graph<unknown, Item, Label>;

/** `items` has each one's id, and the ids of those that it needs. */
export function graphOf<Item, Label = unknown>(
  items: readonly (readonly [id: string, item: Item, needs: readonly string[]])[],
): GraphOf<Item, Label> {
  const graph: GraphOf<Item, Label> = new Graph();
  for (const [id, item] of items) graph.setNode(id, item);
  for (const [id, , needs] of items) for (const need of needs) graph.setEdge(need, id);
  return graph;
}

export function itemsOf<Item, Label>(graph: GraphOf<Item, Label>): Item[] {
  return graph.nodes().map((id) => graph.node(id));
}

export function upstreamOf<Item, Label>(graph: GraphOf<Item, Label>, id: string): string[] {
  return graph.predecessors(id) ?? [];
}

/**
 * Puts each item after those that it needs, and otherwise keeps their order. Or gives a cycle, in which each needs the next.
 * graphlib's own `topsort` recurses, so a long chain would overflow the stack.
 */
export function inDependencyOrder<Item, Label>(
  graph: GraphOf<Item, Label>,
): { order: Item[]; cycle?: undefined } | { cycle: Item[] } {
  const [ordered, open] = [new Set<string>(), new Set<string>()];
  const trail = [{ id: '', rest: graph.nodes().values() }];
  for (let top = trail.at(-1); top; top = trail.at(-1)) {
    const { value: id } = top.rest.next();
    if (id === undefined) {
      trail.pop();
      if (open.delete(top.id)) ordered.add(top.id);
    } else if (open.has(id)) {
      return { cycle: [...open].slice([...open].indexOf(id)).map((each) => graph.node(each)) };
    } else if (!ordered.has(id)) {
      open.add(id);
      trail.push({ id, rest: upstreamOf(graph, id).values() });
    }
  }
  return { order: [...ordered].map((id) => graph.node(id)) };
}
