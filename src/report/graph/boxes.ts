// A pipeline's graph as it is drawn: a box for each node, with its epochs and its copies folded in.
import { groupBy, unique } from '../../common/collections.ts';
import { counted } from '../../common/format.ts';
import type { View, ViewStep } from '../../runs/view.ts';

export type BoxStatus = ViewStep['status'];

/** A box has the first of these that any of its steps has. */
const BY_URGENCY: BoxStatus[] = [
  'failed',
  'running',
  'stale',
  'skipped',
  'unknown',
  'ran',
  'cached',
  'diverged',
  'stopped',
];

export const COLOURS: Record<BoxStatus, { fill: string; stroke: string }> = {
  cached: { fill: '#e4f5e9', stroke: '#3f9c5c' },
  ran: { fill: '#e3eeff', stroke: '#4a7fd6' },
  running: { fill: '#efe6ff', stroke: '#8a5cd8' },
  stale: { fill: '#fff1cf', stroke: '#c98a00' },
  skipped: { fill: '#f0f1f3', stroke: '#c98a00' },
  unknown: { fill: '#f0f1f3', stroke: '#8b919c' },
  stopped: { fill: '#f0f1f3', stroke: '#8b919c' },
  diverged: { fill: '#ffe3e1', stroke: '#d2463c' },
  failed: { fill: '#ffe3e1', stroke: '#d2463c' },
};

export interface Box {
  name: string;
  type: string;
  /** `trainEpoch ×2`. */
  kind: string;
  status: BoxStatus;
  /** `2 cached, 1 stale`. */
  tally: string;
  reason?: string;
  upstream: string[];
}

/** Each comes after the boxes that it needs. */
export function boxesOf({ nodes }: View, eachCopy = false): Box[] {
  const names = new Map(nodes.map(({ id, name }) => [id, eachCopy ? id : name]));
  const nameOf = (id: string): string => names.get(id) ?? id;
  const boxes = [...groupBy(nodes, ({ id }) => nameOf(id))].map(([name, copies]): Box => {
    const steps = copies.flatMap((copy) => copy.steps);
    const byStatus = groupBy(steps, ({ status }) => status);
    const present = BY_URGENCY.filter((each) => byStatus.has(each));
    const [status = 'unknown'] = present;
    const counts = present.toReversed().map((each) => counted(byStatus.get(each)?.length ?? 0, each, each));
    const [{ type }] = copies;
    const kind = copies.length > 1 ? `${type} ×${copies.length}` : type;
    const tally = steps.length > 1 ? counts.join(', ') : status;
    const { error, reason } = byStatus.get(status)?.[0] ?? {};
    const upstream = unique(copies.flatMap((copy) => copy.upstream.map(nameOf))).filter(
      (each) => each !== name,
    );
    return { name, type, kind, status, tally, reason: error ?? reason, upstream };
  });
  return inOrder(boxes);
}

/** A later copy of a node may need a node that its first copy does not. */
function inOrder(boxes: readonly Box[]): Box[] {
  const byName = new Map(boxes.map((box) => [box.name, box]));
  const [entered, ordered] = [new Set<string>(), [] as Box[]];
  function visit(box: Box): void {
    if (entered.has(box.name)) return;
    entered.add(box.name);
    for (const name of box.upstream) visit(byName.get(name) as Box);
    ordered.push(box);
  }
  boxes.forEach(visit);
  return ordered;
}
