// The copies that a run's `select` nodes chose.
import { readRecord } from '../../engine/store/records.ts';
import { agree, type Matrix } from '../../expressions/axes.ts';
import { lastResult, type View, type ViewNode } from '../../runs/view.ts';

export interface Winner {
  /** The id of the `select` node. */
  by: string;
  place: number;
  matrix: Matrix;
  /** The names of the nodes that it was chosen from or scored by, and of those that they were made from. */
  among: Set<string>;
}

/** A choice whose record `pipe gc` has removed is left out. */
export function winnersOf({ store, nodes }: View): Winner[] {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  return nodes.flatMap((node) => {
    const key = node.type === 'select' ? lastResult(node)?.key : undefined;
    const { winner } = ((key && readRecord(store, key)?.facts) ?? {}) as { winner?: Matrix };
    if (!winner) return [];
    const lineage = new Set(node.upstream);
    for (const id of lineage) for (const parent of byId.get(id)?.upstream ?? []) lineage.add(parent);
    const among = new Set([...lineage].flatMap((id) => byId.get(id)?.name ?? []));
    return { by: node.id, place: Number(node.options.place ?? 1), matrix: winner, among };
  });
}

/** The best place that one of these copies took. A copy with none of the winner's axes had no rivals. */
export function winnerAt(winners: readonly Winner[], copies: readonly ViewNode[]): Winner | undefined {
  const isChosen = ({ among, matrix: chosen }: Winner, { name, matrix }: ViewNode): boolean =>
    among.has(name) && Object.keys(matrix).some((axis) => axis in chosen) && agree(matrix, chosen);
  const found = winners.filter((winner) => copies.some((copy) => isChosen(winner, copy)));
  return found.sort((a, b) => a.place - b.place)[0];
}
