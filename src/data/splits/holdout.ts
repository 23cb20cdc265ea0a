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
  const ranks = new Float64Array(items.length).map((_, at) => fingerprintOf(`${salt} ${nameOf(items[at])}`));
  return range(items.length)
    .sort((a, b) => ranks[a] - ranks[b])
    .map((index) => items[index]);
}

/** Sets of rows that go to one side together. They lie end to end, since a list for each would take 20 times the memory. */
export interface Units {
  count: number;
  rowsOf(unit: number): Int32Array;
  sizeOf(unit: number): number;
  /** What it is ranked by. */
  nameOf(unit: number): string;
}

/** The rows in the order of their keys, and where each key starts among those. The last start is their end. */
function runsOf(rows: readonly number[], keys: ArrayLike<number>): [sorted: Int32Array, starts: Int32Array] {
  const sorted = new Int32Array(rows).sort((a, b) => keys[a] - keys[b] || a - b);
  const starts = new Int32Array(sorted.length + 1);
  let count = 0;
  for (let at = 0; at <= sorted.length; at++)
    if (at === 0 || at === sorted.length || keys[sorted[at]] !== keys[sorted[at - 1]]) starts[count++] = at;
  return [sorted, starts.subarray(0, count)];
}

function unitsAt(sorted: Int32Array, starts: Int32Array, nameAt: (place: number) => string): Units {
  return {
    count: starts.length - 1,
    rowsOf: (unit) => sorted.subarray(starts[unit], starts[unit + 1]),
    sizeOf: (unit) => starts[unit + 1] - starts[unit],
    nameOf: (unit) => nameAt(starts[unit]),
  };
}

export function groupsOf(rows: readonly number[], { codes, names }: NonNullable<Pool['groups']>): Units {
  const [sorted, starts] = runsOf(rows, codes);
  return unitsAt(sorted, starts, (place) => names[codes[sorted[place]]]);
}

/**
 * Copies of a sample are one unit. The common values of a table of a few categories are spread instead,
 * or a holdout would have only values that train lacks.
 */
export function unitsOf(rows: readonly number[], fingerprints: Pool['fingerprints']): Units {
  const [sorted, runs] = runsOf(rows, fingerprints);
  const sizes = runs.subarray(1).map((end, run) => end - runs[run]);
  const common = sum(sizes.filter((size) => size > MOST_COPIES));
  const most = common > LARGEST_SHARE_OF_COPIES * rows.length ? MOST_COPIES : rows.length;
  // Which copy each row is, where they are spread.
  const copies = new Int32Array(sorted.length).fill(-1);
  const starts = new Int32Array(sorted.length + 1).fill(sorted.length);
  let count = 0;
  for (const [run, size] of sizes.entries()) {
    if (size <= most) starts[count++] = runs[run];
    for (let copy = 0; size > most && copy < size; copy++) {
      copies[runs[run] + copy] = copy;
      starts[count++] = runs[run] + copy;
    }
  }
  return unitsAt(sorted, starts.subarray(0, count + 1), (place) => {
    // V8 would keep the result of String() in its old heap.
    const fingerprint = fingerprints[sorted[place]].toFixed(0);
    return copies[place] < 0 ? fingerprint : `${fingerprint} ${copies[place]}`;
  });
}

/** Exactly `size` rows. A unit that does not fit is skipped, and is divided only if nothing else fits. */
function takeExactly({ rowsOf, sizeOf }: Units, order: readonly number[], size: number): number[] {
  const taken: number[] = [];
  let skipped: Int32Array | undefined;
  for (const unit of order) {
    if (taken.length + sizeOf(unit) > size) skipped ??= rowsOf(unit);
    else for (const row of rowsOf(unit)) taken.push(row);
  }
  return taken.concat(Array.from(skipped?.subarray(0, size - taken.length) ?? []));
}

/** Whole groups, for as long as one more brings the count nearer to `size`. The last is never taken. */
function takeNearly({ rowsOf, sizeOf }: Units, order: readonly number[], size: number): number[] {
  const taken: number[] = [];
  for (const [at, unit] of order.slice(0, -1).entries()) {
    if (at > 0 && taken.length + sizeOf(unit) / 2 > size) continue;
    for (const row of rowsOf(unit)) taken.push(row);
  }
  return taken;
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
  function inRank({ count, nameOf }: Units): number[] {
    // `valid` and `test` take from the two ends of one ranking, so that neither moves the other.
    const order = ranked(range(count), nameOf, `${seed} holdout ${split === 'test' ? 'valid' : split}`);
    return split === 'test' ? order.reverse() : order;
  }
  if (groups) {
    const units = groupsOf(rows, groups);
    if (range(units.count).filter((unit) => units.rowsOf(unit).some(isKept)).length < 2)
      throw new UserError('All samples are of one group, so none can be held out.', ['groupBy']);
    return takeNearly(units, inRank(units), size);
  }
  const classes = byLabel(rows, strata);
  const quotas = quotasOf(classes, size);
  return classes.flatMap((members, index) => {
    const units = unitsOf(members, fingerprints);
    return takeExactly(units, inRank(units), quotas[index]);
  });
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
  const keptOf = (rows: number[]): number[] => (rows.every(pool.isKept) ? rows : rows.filter(pool.isKept));
  const heldOut: Record<string, number[]> = {};
  let rest = range(pool.fingerprints.length);
  for (const split of order) {
    const kept = keptOf(rest);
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
  return { train: keptOf(rest), ...heldOut };
}
