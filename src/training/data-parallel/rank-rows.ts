// How replicas divide a batch. Every rank makes the whole batch, as a single process would, and computes its own rows.
import { mapValues } from '../../common/collections.ts';
import type { Ranks } from '../../common/ranks.ts';
import type { BatchShard } from '../../compute/normalisation.ts';
import type { Effects } from '../../compute/program.ts';
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';
import { checkFirstDerivative, withGradient } from '../../compute/trace/gradients.ts';

export type Rank = Pick<Ranks, 'rank' | 'size'>;

/** What one rank does with tensors to train together with the others. */
export interface Replica {
  share?: BatchShard;
  /** This rank's rows of each of a batch's arrays. */
  ownRows(batch: Tensors): Tensors;
  /** All ranks' rows of something computed from those. Every rank must go on to compute the same loss from it. */
  allGather(own: Tensor): Tensor;
  /** This rank's term of a sum over the batch, or 0 if it has no rows. */
  unlessIdle(term: Tensor): Tensor;
}

/** The ranks' numbers of rows differ by one at most. */
function rowsOf({ rank, size }: Rank, total: number): { first: number; rows: number } {
  const firstOf = (each: number): number => Math.ceil((each * total) / size);
  const rows = firstOf(rank + 1) - firstOf(rank);
  return { first: rows > 0 ? firstOf(rank) : 0, rows };
}

const same = <Value>(value: Value): Value => value;
const SINGLE_PROCESS: Replica = { ownRows: same, allGather: same, unlessIdle: same };

/** For a batch of `total` rows. A rank without any must still take part in every sum, so it computes the first row and multiplies it by 0. */
export function replicaFor(rank: Rank | undefined, total: number, { sumOverRanks }: Effects): Replica {
  if (!rank) return SINGLE_PROCESS;
  const { first, rows } = rowsOf(rank, total);
  const held = Math.max(1, rows);
  const unlessIdle = (term: Tensor): Tensor => tf.mul(term, Math.sign(rows));

  // A layer inside a model of videos has several rows for each sample.
  const part = (all: Tensor): Tensor =>
    tf.slice(all, (first * all.shape[0]) / total, (held * all.shape[0]) / total);
  function whole(own: Tensor): Tensor {
    const each = own.shape[0] / held;
    const around = own.shape.map((_, axis): [number, number] =>
      axis === 0 ? [first * each, (total - first - held) * each] : [0, 0],
    );
    return sumOverRanks(tf.pad(unlessIdle(own), around));
  }

  // Each is the other's gradient, so whatever lies between two models has its whole gradient on every rank.
  const ownRows = (all: Tensor): Tensor =>
    withGradient(
      all,
      (x) => ({ value: part(x), saved: [] }),
      (dy) => {
        checkFirstDerivative();
        return whole(dy);
      },
    );
  const allGather = (own: Tensor): Tensor =>
    withGradient(
      own,
      (x) => ({ value: whole(x), saved: [] }),
      (dy) => unlessIdle(part(dy)),
    );

  return {
    share: { rows, total, sumOverRanks },
    ownRows: (batch) => mapValues(batch, (x) => (x.shape[0] === total ? ownRows(x) : x)),
    allGather,
    unlessIdle,
  };
}
