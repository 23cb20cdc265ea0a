// Chooses the samples of `train` to hold out. Each is ranked by a hash of the seed and of its content. So its split does
// not depend on its place in the file, and adding samples moves only those next to the boundary.
import { compareText, groupBy, range, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import { fingerprintOf } from './duplicates.ts';

/** Samples that occur over 10 times, and together fill over 20% of a class, are common values and not copies. */
const MOST_COPIES = 10;
const LARGEST_SHARE_OF_COPIES = 0.2;

export interface Pool {
  /** For each row: the fingerprint of its sample. */
  fingerprints: ArrayLike<number>;
  /** For each row: its class among all that the files have, in the order of their names. */
  strata?: ArrayLike<number>;
  /** For each row: its place in `names`. */
  groups?: { codes: ArrayLike<number>; names: readonly string[] };
  /** False for a row that `classes` leaves out. */
  isKept(row: number): boolean;
}

export function byLabel(rows: readonly number[], labels?: ArrayLike<number>): number[][] {
  return [...groupBy(rows, (row) => labels?.[row] ?? 0)].sort(([a], [b]) => a - b).map(([, group]) => group);
}

/** The items, in the order of a hash of `salt` and of their names. */
export function ranked<Item>(items: readonly Item[], nameOf: (item: Item) => string, salt: string): Item[] {
  const ranks = Float64Array.from(items, (item) => fingerprintOf(`${salt} ${nameOf(item)}`));
  return range(items.length)
    .sort((a, b) => ranks[a] - ranks[b])
    .map((index) => items[index]);
}

/** Rows that go to one side together, and what they are ranked by. */
export type Unit = [name: string, rows: number[]];

/**
 * Copies of a sample are one unit. The common values of a table of a few categories are spread instead,
 * or a holdout would have only values that train lacks.
 */
export function unitsOf(rows: readonly number[], fingerprints: Pool['fingerprints']): Unit[] {
  const alike = [...groupBy(rows, (row) => fingerprints[row])];
  const common = sum(alike.map(([, { length }]) => (length > MOST_COPIES ? length : 0)));
  const most = common > LARGEST_SHARE_OF_COPIES * rows.length ? MOST_COPIES : rows.length;
  return alike.flatMap(([fingerprint, copies]): Unit[] =>
    copies.length > most
      ? copies.map((row, copy) => [`${fingerprint} ${copy}`, [row]])
      : [[`${fingerprint}`, copies]],
  );
}

/** Exactly `size` rows. A unit that does not fit is skipped, and is divided only if nothing else fits. */
function takeExactly(units: readonly Unit[], size: number): number[] {
  const taken: number[] = [];
  let skipped: number[] | undefined;
  for (const [, rows] of units) {
    if (taken.length + rows.length > size) skipped ??= rows;
    else for (const row of rows) taken.push(row);
  }
  return taken.concat(skipped?.slice(0, size - taken.length) ?? []);
}

/** Whole groups, for as long as one more brings the count nearer to `size`. The last is never taken. */
function takeNearly([[, first], ...others]: readonly Unit[], size: number): number[] {
  const taken = [first];
  let count = first.length;
  for (const [, rows] of others.slice(0, -1)) {
    if (count + rows.length / 2 > size) continue;
    taken.push(rows);
    count += rows.length;
  }
  return taken.flat();
}

/** Each class gives its share of `size`, and those with the largest remainders give one more. */
function quotasOf(classes: readonly number[][], size: number): number[] {
  const counts = classes.map(({ length }) => length);
  const total = sum(counts);
  const exact = counts.map((count) => (count * size) / total);
  const shortfall = size - sum(exact.map(Math.floor));
  const byRemainder = range(counts.length).sort((a, b) => (exact[b] % 1) - (exact[a] % 1));
  const roundedUp = new Set(byRemainder.slice(0, shortfall));
  return exact.map((share, index) => Math.floor(share) + +roundedUp.has(index));
}

function take(pool: Pool, rows: number[], split: string, size: number, seed: number): number[] {
  const { fingerprints, strata, groups, isKept } = pool;
  function inRank(units: Unit[]): Unit[] {
    // `valid` and `test` take from the two ends of one ranking, so that neither moves the other.
    const order = ranked(units, ([name]) => name, `${seed} holdout ${split === 'test' ? 'valid' : split}`);
    return split === 'test' ? order.reverse() : order;
  }
  if (groups) {
    const units = [...groupBy(rows, (row) => groups.names[groups.codes[row]])];
    if (units.filter(([, members]) => members.some(isKept)).length < 2)
      throw new UserError('All samples are of one group, so none can be held out.', ['groupBy']);
    return takeNearly(inRank(units), size);
  }
  const classes = byLabel(rows, strata);
  const quotas = quotasOf(classes, size);
  return classes.flatMap((members, index) =>
    takeExactly(inRank(unitsOf(members, fingerprints)), quotas[index]),
  );
}

/** The rows of `train` and of each holdout, in their original order. With `end` for a seed, the last rows are taken. */
export function holdOut(
  pool: Pool,
  sizes: Record<string, number>,
  seed: number | 'end',
): Record<string, number[]> {
  const isNamed = (split: string): boolean => ['valid', 'test'].includes(split);
  // A share is taken of all classes, kept or not, so that `classes` moves no sample. Shares go first for that reason.
  const order = Object.keys(sizes).sort(
    (a, b) => +(sizes[b] < 1) - +(sizes[a] < 1) || +isNamed(b) - +isNamed(a) || compareText(a, b),
  );
  // So that train, valid and test follow one another.
  if (seed === 'end') order.sort((a, b) => +(b === 'test') - +(a === 'test'));
  const heldOut: Record<string, number[]> = {};
  let rest = range(pool.fingerprints.length);
  for (const split of order) {
    const kept = rest.filter(pool.isKept);
    const isShare = sizes[split] < 1;
    const size = isShare ? Math.round(sizes[split] * pool.fingerprints.length) : sizes[split];
    const offered = isShare ? rest : kept;
    const emptiness = (count: number): UserError =>
      new UserError(
        `This holds out ${count} of ${counted(kept.length, 'sample')}, which leaves a split empty.`,
        ['holdout', split],
      );
    if (size === 0 || size >= offered.length) throw emptiness(size);
    const held = new Set(seed === 'end' ? offered.slice(-size) : take(pool, offered, split, size, seed));
    heldOut[split] = kept.filter((row) => held.has(row));
    if ([0, kept.length].includes(heldOut[split].length)) throw emptiness(heldOut[split].length);
    rest = rest.filter((row) => !held.has(row));
  }
  return { train: rest.filter(pool.isKept), ...heldOut };
}
