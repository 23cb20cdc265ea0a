// Which samples end up in which split: `classes`, then `holdout`, `folds`, `perClass` and `limit`.
import { range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { randomStream, shuffled } from '../../common/random.ts';
import { takeFold } from './folds.ts';
import { byLabel, holdOut, type Pool, ranked } from './holdout.ts';

export interface Selection {
  classes?: string[];
  holdout?: Record<string, number>;
  holdoutFrom?: 'end';
  folds?: number;
  fold?: number;
  perClass?: Record<string, number>;
  limit?: Record<string, number>;
  splitSeed: number;
}

/** The splits that are taken out of `train`. */
export function heldOutSplits({ holdout = {}, folds }: Pick<Selection, 'holdout' | 'folds'>): string[] {
  return [...Object.keys(holdout), ...(folds ? ['valid'] : [])];
}

export function hasHoldout(selection: Selection): boolean {
  return heldOutSplits(selection).length > 0;
}

export interface Source {
  count: number;
  /** -1 for a class that is not kept. */
  labels?: ArrayLike<number>;
  /** Present if holdouts are taken from this split. */
  pool?: Pool;
}

/** Rows of one of the splits that were read, in their original order. */
export interface SplitRows {
  source: string;
  rows: number[];
}

type Draw = (rows: readonly number[], size: number) => number[];

/** Where there is a holdout, `limit` and `perClass` also choose by rank, so that adding a row does not change the choice. */
function drawFor({ pool }: Source, seed: number, option: string, split: string): Draw {
  if (!pool) {
    const random = randomStream(seed, option, split);
    return (rows, size) => shuffled(random, rows).slice(0, size);
  }
  return (rows, size) => {
    // Copies are ranked one by one, so that a common value keeps its share.
    const copies = new Map<number, number>();
    const nameOf = (row: number): string => {
      const fingerprint = pool.fingerprints[row];
      copies.set(fingerprint, (copies.get(fingerprint) ?? 0) + 1);
      return `${fingerprint} ${copies.get(fingerprint)}`;
    };
    return ranked(rows, nameOf, `${seed} ${option} ${split}`).slice(0, size);
  };
}

export function pickSplits(sources: Record<string, Source>, selection: Selection): Record<string, SplitRows> {
  const { holdout = {}, holdoutFrom, folds, fold = 1, perClass = {}, limit = {}, splitSeed } = selection;
  const picked: Record<string, SplitRows> = {};
  for (const [source, { count, labels, pool }] of Object.entries(sources)) {
    // A pool's rows are dealt out below.
    picked[source] = { source, rows: pool ? [] : range(count).filter((row) => labels?.[row] !== -1) };
  }
  const pool = sources.train?.pool;
  if (pool) {
    const carved = holdOut(pool, holdout, holdoutFrom ?? splitSeed);
    if (folds) Object.assign(carved, takeFold(pool, carved.train, { folds, fold, splitSeed }));
    for (const [split, rows] of Object.entries(carved)) picked[split] = { source: 'train', rows };
  }

  for (const [split, each] of Object.entries(picked)) {
    const source = sources[each.source];
    if (split in perClass) {
      const draw = drawFor(source, splitSeed, 'perClass', split);
      each.rows = byLabel(each.rows, source.labels).flatMap((rows) => draw(rows, perClass[split]));
      each.rows.sort((a, b) => a - b);
    }
    if (split in limit)
      each.rows = drawFor(source, splitSeed, 'limit', split)(each.rows, limit[split]).sort((a, b) => a - b);
    if (each.rows.length === 0) throw new UserError(`The split ${split} has no samples.`, ['splits', split]);
  }
  return picked;
}
