// The graph, laid out, with why each node ran and what it cost.
import { groupBy, sum, unique } from '../../common/collections.ts';
import type { View, ViewStep } from '../../runs/view.ts';
import { type Box, boxesOf } from '../graph/boxes.ts';
import { type Layout, layoutOf, MOST_BOXES } from '../graph/layout.ts';

const MOST_REASONS = 3;

export interface GraphNode extends Box {
  reasons: string[];
  /** What its steps took in this run. */
  seconds: number;
  /** What its cached steps took when they ran. */
  savedSeconds: number;
}

export interface Graph {
  nodes: GraphNode[];
  /** Missing where there are too many nodes to draw. */
  layout?: Layout;
}

export function graphOf(view: View): Graph {
  const copies = groupBy(view.nodes, ({ name }) => name);
  const nodes = boxesOf(view).map((box): GraphNode => {
    const steps = (copies.get(box.name) ?? []).flatMap((copy) => copy.steps);
    const saved = ({ status, made }: ViewStep): number => (status === 'cached' ? (made?.seconds ?? 0) : 0);
    const reasons = unique([box.reason, ...steps.map(({ reason }) => reason)].flatMap((text) => text ?? []));
    return {
      ...box,
      tally: steps.length === 0 && view.run?.state === 'running' ? 'waiting' : box.tally,
      reasons: reasons.slice(0, MOST_REASONS),
      seconds: sum(steps.map(({ seconds = 0 }) => seconds)),
      savedSeconds: sum(steps.map(saved)),
    };
  });
  return { nodes, layout: nodes.length <= MOST_BOXES ? layoutOf(nodes) : undefined };
}
