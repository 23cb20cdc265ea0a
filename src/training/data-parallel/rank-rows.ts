// How replicas divide a batch. Every rank makes the whole batch, as a single process would, and computes its own rows.
import { mapValues } from '../../common/collections.ts';
import type { Ranks } from '../../common/ranks.ts';
import type { BatchShard } from '../../compute/normalisation.ts';
import type { Effects } from '../../compute/program.ts';
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';
import { withGradient } from '../../compute/trace/gradients.ts';

/** A rank's rows of a batch. */
export interface RankRows {
  first: number;
  rows: number;
  total: number;
}

/** What one rank does with tensors to train together with the others. */
export interface Replica {
  share?: BatchShard;
  /** This rank's rows of each of a batch's arrays. */
  ownRows(batch: Tensors): Tensors;
  /** All ranks' rows of something computed from those. Every rank must go on to compute the same loss from it. */
  allGather(own: Tensor): Tensor;
  /** This rank's term of a sum over the batch, or 0 if it has no rows. */
  unlessIdle(term: Tensor): Tensor;
  /** The sum over all ranks. */
  allReduce(term: Tensor): Tensor;
}

/** The ranks' numbers of rows differ by one at most. */
export function rankRowsOf({ rank, size }: Ranks, total: number): RankRows {
  const firstOf = (each: number): number => Math.ceil((each * total) / size);
  const rows = firstOf(rank + 1) - firstOf(rank);
  return { first: rows > 0 ? firstOf(rank) : 0, rows, total };
}

const same = <Value>(value: Value): Value => value;
const SINGLE_PROCESS: Replica = { ownRows: same, allGather: same, unlessIdle: same, allReduce: same };

/** A rank without rows must still take part in every sum, so it computes the first row and multiplies it by 0. */
export function replicaFor(rankRows: RankRows | undefined, { sumOverRanks }: Effects): Replica {
  if (!rankRows) return SINGLE_PROCESS;
  const { first, rows, total } = rankRows;
  const held = Math.max(1, rows);
  const unlessIdle = (term: Tensor): Tensor => tf.mul(term, Math.sign(rows));

  function allGather(own: Tensor): Tensor {
    // A layer inside a model of videos has several rows for each sample.
    const each = own.shape[0] / held;
    const around = own.shape.map((_, axis): [number, number] =>
      axis === 0 ? [first * each, (total - first - held) * each] : [0, 0],
    );
    return withGradient(
      own,
      (x) => ({ value: sumOverRanks(tf.pad(unlessIdle(x), around)), saved: [] }),
      (dy) => unlessIdle(tf.slice(dy, first * each, held * each)),
    );
  }

  return {
    share: { rows, total, sumOverRanks },
    ownRows: (batch) => mapValues(batch, (x) => (x.shape[0] === total ? tf.slice(x, first, held) : x)),
    allGather,
    unlessIdle,
    allReduce: sumOverRanks,
  };
}
