// The counts of one class, and the scores that follow from them. The report's script uses these too.

export interface Tally {
  hits: number;
  predicted: number;
  actual: number;
}

export const FROM_TALLY: Record<string, (tally: Tally) => number> = {
  precision: ({ hits, predicted }) => hits / predicted || 0,
  recall: ({ hits, actual }) => hits / actual || 0,
  f1: ({ hits, predicted, actual }) => (2 * hits) / (predicted + actual) || 0,
};
