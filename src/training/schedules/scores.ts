// Judges a run by its history of scores. Nothing here is stored, so a resumed run cannot forget any of it.
import type { Direction } from '../../common/schema.ts';

/** One evaluation. */
export interface Score {
  epoch: number;
  updates: number;
  value: number;
}

/** NaN never wins, and any number beats having none. */
export function improves(value: number, best: number | undefined, direction: Direction, margin = 0): boolean {
  if (best === undefined) return !Number.isNaN(value);
  return direction === 'max' ? value > best + margin : value < best - margin;
}

/** The best first, and of equal ones the earlier. NaN is left out. */
export function ranked<Item extends { value: number }>(items: readonly Item[], direction: Direction): Item[] {
  const compare = (a: Item, b: Item): number =>
    +improves(b.value, a.value, direction) - +improves(a.value, b.value, direction);
  return items.filter(({ value }) => !Number.isNaN(value)).sort(compare);
}

/** How many evaluations in a row, up to the latest, have brought no improvement. */
export function sinceImprovement(scores: readonly Score[], direction: Direction, margin = 0): number {
  let best: number | undefined;
  let count = 0;
  for (const { value } of scores) {
    if (improves(value, best, direction, margin)) [best, count] = [value, 0];
    else count++;
  }
  return count;
}
