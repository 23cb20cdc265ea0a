// Whether an eviction, which reads the whole store, is worth its time now.

/** A large store takes a while to read. It is read again once there are so many bytes to gain for each unit of effort. */
const BYTES_FOR_EFFORT = 2000;
const SLIGHT_EFFORT = 5000;

export interface Situation {
  /** In bytes: what an eviction may free that the last one could not. */
  gain: number;
  /** Of the run's last eviction, if there was one. */
  effort?: number;
  /** The next epoch may not fit on the disk. */
  isUrgent: boolean;
  /** The store is over a limit, or has garbage, which earlier runs or evictions may have left. */
  hasExcess: boolean;
  /** The run is over. */
  isLast: boolean;
}

export function isDue({ gain, effort, isUrgent, hasExcess, isLast }: Situation): boolean {
  if (effort === undefined || isLast) return hasExcess || gain > 0;
  const leastGain = isUrgent ? 0 : BYTES_FOR_EFFORT * Math.max(0, effort - SLIGHT_EFFORT);
  return gain > leastGain;
}
