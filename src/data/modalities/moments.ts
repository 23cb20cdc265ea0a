// A running mean and standard deviation.

export interface Moments {
  count: number;
  mean: number;
  /** The sum of squared distances from the mean. */
  spread: number;
}

export function emptyMoments(): Moments {
  return { count: 0, mean: 0, spread: 0 };
}

/** Welford's update, which stays exact for large numbers that differ little. */
export function observe(moments: Moments, value: number): void {
  const step = value - moments.mean;
  moments.mean += step / ++moments.count;
  moments.spread += step * (value - moments.mean);
}

/** As scikit-learn's StandardScaler: the population's deviation, or 1 where all values are the same. */
export function scaleOf({ count, mean, spread }: Moments): { mean: number; std: number } {
  return { mean, std: Math.sqrt(spread / count) || 1 };
}
