// Which copies of a node, and which of their epochs, have their samples in a report. A sweep has too many to show all.
import { groupBy, range, unique } from '../../common/collections.ts';
import { pointOf } from '../../runs/records/folders.ts';
import { lastResult, type View, type ViewNode, type ViewStep } from '../../runs/view.ts';
import { bestEpochs } from './series.ts';
import { winnerAt, winnersOf } from './winners.ts';

export interface ShownCopy {
  node: ViewNode;
  /** Its place in the sweep, or nothing. */
  label: string;
  /** The epochs that a `checkpoint` chose. */
  best: ViewStep[];
  last: ViewStep;
}

export interface ShownNode {
  name: string;
  /** The winners of a `select` first. Of too many, then those with the lowest loss. */
  copies: ShownCopy[];
  leftOut: number;
}

/** Evenly spaced, with the first and the last. */
export function spread<Item>(items: readonly Item[], most: number): Item[] {
  if (items.length === 0) return [];
  return unique(range(most).map((at) => items[Math.round((at * (items.length - 1)) / (most - 1))]));
}

/** With several splits, the first one's. */
function lossOf({ best, last }: ShownCopy): number {
  const [, loss] = Object.entries((best[0] ?? last).metrics).find(([name]) => /(^|\.)loss$/.test(name)) ?? [];
  return Number.isFinite(loss) ? (loss as number) : Number.MAX_VALUE;
}

export function shownNodes(
  view: View,
  isWanted: (node: ViewNode) => boolean,
  mostCopies: number,
): ShownNode[] {
  const wanted = view.nodes.filter((node) => lastResult(node) && isWanted(node));
  if (wanted.length === 0) return [];
  const [bests, winners] = [bestEpochs(view), winnersOf(view)];
  const byId = new Map(view.nodes.map((node) => [node.id, node]));

  /** A node that scores the winner comes after the `select`, and one that only watches it beside. */
  const placeOf = (node: ViewNode): number =>
    winnerAt(winners, [node, byId.get(node.series ?? '') ?? node])?.place ?? Number.MAX_VALUE;

  return [...groupBy(wanted, ({ name }) => name)].map(([name, nodes]) => {
    const all = nodes.map((node): ShownCopy => {
      const epochs = (bests.get(node.series ?? '') ?? []).map(({ epoch }) => epoch);
      const best = node.steps.filter(({ made, epoch }) => made && epochs.includes(epoch as number));
      return { node, label: pointOf(node.matrix), best, last: lastResult(node) as ViewStep };
    });
    const places = new Map(all.map((copy) => [copy, placeOf(copy.node)]));
    const byLoss = all.length > mostCopies ? all.toSorted((a, b) => lossOf(a) - lossOf(b)) : all;
    const copies = byLoss
      .toSorted((a, b) => Number(places.get(a)) - Number(places.get(b)))
      .slice(0, mostCopies);
    return { name, copies, leftOut: all.length - copies.length };
  });
}
