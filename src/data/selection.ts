// Which samples end up in which split: `classes`, then `holdout`, `perClass` and `limit`.
import { range, remember, sum } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { type Random, randomStream, shuffled } from '../common/random.ts';
import { counted, listed } from '../common/wording.ts';

export interface Selection {
  classes?: string[];
  holdout?: Record<string, number>;
  perClass?: Record<string, number>;
  limit?: Record<string, number>;
  splitSeed: number;
}

export interface Source {
  count: number;
  labels?: ArrayLike<number>;
}

/** Rows of one of the splits that were read, in their original order. */
export interface Picked {
  source: string;
  rows: number[];
}

function byLabel(rows: readonly number[], labels: Source['labels']): number[][] {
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

function presentClasses(sources: readonly Source[]): string[] {
  const labels = new Set(sources.flatMap(({ labels: each }) => [...new Set(Array.from(each ?? []))]));
  return [...labels].sort((a, b) => a - b).map(String);
}

/** The classes, in the order in which they are numbered. Nothing if the targets are not classes. */
export function classNames(sources: Record<string, Source>, selection: Selection): string[] | undefined {
  const all = presentClasses(Object.values(sources));
  if (all.length === 0) {
    const option = (['classes', 'perClass'] as const).find((name) => selection[name]);
    if (option)
      throw new UserError(`\`${option}\` needs targets that are classes, and this data has none.`, [option]);
    return undefined;
  }
  const absent = selection.classes?.findIndex((name) => !all.includes(name)) ?? -1;
  if (absent >= 0) {
    throw new UserError(
      `No sample has the class ${selection.classes?.[absent]}. The classes are: ${listed(all)}.`,
      ['classes', absent],
    );
  }
  if (selection.classes || !sources.train?.labels) return selection.classes ?? all;
  const known = presentClasses([sources.train]);
  for (const [split, source] of Object.entries(sources)) {
    const unseen = presentClasses([source]).find((name) => !known.includes(name));
    if (unseen === undefined) continue;
    const message = `The split ${split} has the class ${unseen}, which train lacks. List the classes to keep under \`classes\`.`;
    throw new UserError(message, ['splits', split]);
  }
  return known;
}

export function pickSplits(sources: Record<string, Source>, selection: Selection): Record<string, Picked> {
  const { classes, holdout = {}, perClass = {}, limit = {}, splitSeed } = selection;
  const wanted = classes && new Set(classes.map(Number));
  const picked: Record<string, Picked> = {};
  for (const [source, { count, labels }] of Object.entries(sources)) {
    picked[source] = {
      source,
      rows: range(count).filter((row) => !wanted || !labels || wanted.has(labels[row])),
    };
  }

  const trainCount = picked.train?.rows.length;
  for (const split of Object.keys(holdout).sort()) {
    const size = holdout[split] < 1 ? Math.round(holdout[split] * trainCount) : holdout[split];
    if (size === 0 || size >= picked.train.rows.length) {
      const message = `This holds out ${size} of ${counted(picked.train.rows.length, 'sample')}, which leaves a split empty.`;
      throw new UserError(message, ['holdout', split]);
    }
    const groups = byLabel(picked.train.rows, sources.train.labels);
    const held = new Set(drawStratified(randomStream(splitSeed, 'holdout', split), groups, size));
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
