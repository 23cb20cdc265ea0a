/** One of several processes that do a step together. All of them must make the same calls, in the same order. */
export interface Ranks {
  /** From 0. */
  rank: number;
  size: number;
  /** Replaces each value by its sum over the ranks. */
  sum(values: Float32Array): void;
}
