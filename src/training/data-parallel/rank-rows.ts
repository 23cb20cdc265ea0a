// How replicas share a batch. Every rank makes the whole of it, so that it is the one that a single process would make.
import { mapValues } from '../../common/collections.ts';
import type { Ranks } from '../../common/ranks.ts';
import type { BatchShare } from '../../compute/normalisation.ts';
import type { Effects } from '../../compute/program.ts';
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';
import { withGradient } from '../../compute/trace/gradients.ts';

/** A rank's rows of a batch. */
export interface Share {
  first: number;
  rows: number;
  total: number;
}

export interface Sharer {
  share?: BatchShare;
  /** This rank's rows of each of a batch's arrays. */
  own(batch: Tensors): Tensors;
  /** All ranks' rows of something computed from those. Every rank must go on to compute the same loss from it. */
  gathered(own: Tensor): Tensor;
  /** This rank's term of a sum over the batch. */
  counted(term: Tensor): Tensor;
  summed(term: Tensor): Tensor;
}

/** The shares differ by one row at most. */
export function shareOf({ rank, size }: Ranks, total: number): Share {
  const firstOf = (each: number): number => Math.ceil((each * total) / size);
  const rows = firstOf(rank + 1) - firstOf(rank);
  return { first: rows > 0 ? firstOf(rank) : 0, rows, total };
}

const ALONE: Sharer = { own: (batch) => batch, gathered: (own) => own, counted: (x) => x, summed: (x) => x };

/** A rank without a row works on the first, times zero, since it has to take part in every sum. */
export function sharerFor(share: Share | undefined, { sumOverRanks }: Effects): Sharer {
  if (!share) return ALONE;
  const { first, rows, total } = share;
  const held = Math.max(1, rows);
  const counted = (term: Tensor): Tensor => tf.mul(term, Math.sign(rows));

  function gathered(own: Tensor): Tensor {
    // A layer inside a model of videos has several rows for each sample.
    const each = own.shape[0] / held;
    const around = own.shape.map((_, axis): [number, number] =>
      axis === 0 ? [first * each, (total - first - held) * each] : [0, 0],
    );
    return withGradient(
      own,
      (x) => ({ value: sumOverRanks(tf.pad(counted(x), around)), saved: [] }),
      (dy) => counted(tf.slice(dy, first * each, held * each)),
    );
  }

  return {
    share: { rows, total, sumOverRanks },
    own: (batch) => mapValues(batch, (x) => (x.shape[0] === total ? tf.slice(x, first, held) : x)),
    gathered,
    counted,
    summed: sumOverRanks,
  };
}
