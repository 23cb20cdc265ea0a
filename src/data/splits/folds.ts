// Cuts `train` into folds for cross-validation, as scikit-learn's StratifiedKFold does, or with groups its GroupKFold.
// Like a holdout, it goes by the samples' content, and not by their places in the file.
import { range, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import { byLabel, groupsOf, type Pool, ranked, type Units, unitsOf } from './holdout.ts';

interface Folding {
  folds: number;
  /** From 1. */
  fold: number;
  splitSeed: number;
}

/** Each stratum is spread evenly over the folds, and a unit's rows stay together. */
function strataOf({ fingerprints, strata, groups }: Pool, rows: readonly number[]): Units[] {
  if (groups) return [groupsOf(rows, groups)];
  return byLabel(rows, strata).map((members) => unitsOf(members, fingerprints));
}

/** The fold's rows as `valid`, and the others as `train`. */
export function takeFold(
  pool: Pool,
  rows: readonly number[],
  { folds, fold, splitSeed }: Folding,
): Record<string, number[]> {
  const strata = strataOf(pool, rows);
  const available = sum(strata.map(({ count }) => count));
  if (available < folds) {
    const units = counted(available, pool.groups ? 'group' : 'different sample');
    throw new UserError(`${units} cannot fill ${folds} folds. Use fewer.`, ['folds']);
  }
  const held = new Set<number>();
  const totals = range(folds).map(() => 0);
  for (const { count, nameOf, sizeOf, rowsOf } of strata) {
    const sizes = range(folds).map(() => 0);
    const order = ranked(range(count), nameOf, `${splitSeed} folds`);
    // The largest go first, each to the fold that has the least.
    for (const unit of order.sort((a, b) => sizeOf(b) - sizeOf(a))) {
      const members = rowsOf(unit);
      const least = range(folds).reduce((best, at) =>
        (sizes[at] - sizes[best] || totals[at] - totals[best]) < 0 ? at : best,
      );
      sizes[least] += members.length;
      totals[least] += members.length;
      if (least === fold - 1) for (const row of members) held.add(row);
    }
  }
  return { train: rows.filter((row) => !held.has(row)), valid: rows.filter((row) => held.has(row)) };
}
