// Which samples end up in which split: `classes`, then `holdout`, `perClass` and `limit`.
import { range, remember, sum } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { type Random, randomStream, shuffled } from '../common/random.ts';
import { counted } from '../common/wording.ts';

export interface Selection {
  classes?: string[];
  holdout?: Record<string, number>;
  perClass?: Record<string, number>;
  limit?: Record<string, number>;
  splitSeed: number;
}

export interface Source {
  count: number;
  /** -1 for a class that is not kept. */
  labels?: ArrayLike<number>;
  groups?: ArrayLike<number>;
}

/** Rows of one of the splits that were read, in their original order. */
export interface Picked {
  source: string;
  rows: number[];
}

export function byLabel(rows: readonly number[], labels: Source['labels']): number[][] {
  const groups = new Map<number, number[]>();
  for (const row of rows) remember(groups, labels?.[row] ?? 0, () => []).push(row);
  return [...groups].sort(([a], [b]) => a - b).map(([, group]) => group);
}

function draw(random: Random, rows: readonly number[], size: number): number[] {
  return shuffled(random, rows).slice(0, size);
}

function inOrder(rows: readonly number[]): number[] {
  return rows.toSorted((a, b) => a - b);
}

/** Each group gives its share of `size`, and those with the largest remainders give one more. */
function drawStratified(random: Random, groups: readonly number[][], size: number): number[] {
  const total = sum(groups.map((group) => group.length));
  const exact = groups.map((group) => (group.length * size) / total);
  const shortfall = size - sum(exact.map(Math.floor));
  const byRemainder = range(groups.length).sort((a, b) => (exact[b] % 1) - (exact[a] % 1));
  const roundedUp = new Set(byRemainder.slice(0, shortfall));
  return inOrder(
    groups.flatMap((group, index) => draw(random, group, Math.floor(exact[index]) + +roundedUp.has(index))),
  );
}

/** Whole groups, in a random order, for as long as one more brings the count nearer to `size`. */
function drawGroups(random: Random, groups: readonly number[][], size: number): number[] {
  if (groups.length < 2)
    throw new UserError('All samples are of one group, so none can be held out.', ['groupBy']);
  const [first, ...others] = shuffled(random, groups).slice(0, -1);
  const held = [first];
  let count = first.length;
  for (const group of others) {
    if (count + group.length / 2 > size) continue;
    held.push(group);
    count += group.length;
  }
  return inOrder(held.flat());
}

export function pickSplits(sources: Record<string, Source>, selection: Selection): Record<string, Picked> {
  const { holdout = {}, perClass = {}, limit = {}, splitSeed } = selection;
  const picked: Record<string, Picked> = {};
  for (const [source, { count, labels }] of Object.entries(sources)) {
    picked[source] = {
      source,
      rows: range(count).filter((row) => labels?.[row] !== -1),
    };
  }

  const trainCount = picked.train?.rows.length;
  for (const split of Object.keys(holdout).sort()) {
    const size = holdout[split] < 1 ? Math.round(holdout[split] * trainCount) : holdout[split];
    if (size === 0 || size >= picked.train.rows.length) {
      const message = `This holds out ${size} of ${counted(picked.train.rows.length, 'sample')}, which leaves a split empty.`;
      throw new UserError(message, ['holdout', split]);
    }
    const { labels, groups } = sources.train;
    const parts = byLabel(picked.train.rows, groups ?? labels);
    const held = new Set(
      (groups ? drawGroups : drawStratified)(randomStream(splitSeed, 'holdout', split), parts, size),
    );
    picked[split] = { source: 'train', rows: [...held] };
    picked.train.rows = picked.train.rows.filter((row) => !held.has(row));
  }

  for (const [split, each] of Object.entries(picked)) {
    if (split in perClass) {
      const random = randomStream(splitSeed, 'perClass', split);
      const groups = byLabel(each.rows, sources[each.source].labels);
      each.rows = inOrder(groups.flatMap((group) => draw(random, group, perClass[split])));
    }
    if (split in limit)
      each.rows = inOrder(draw(randomStream(splitSeed, 'limit', split), each.rows, limit[split]));
    if (each.rows.length === 0) throw new UserError(`The split ${split} has no samples.`, ['splits', split]);
  }
  return picked;
}
