// What is computed from a curve's numbers before it is drawn.
import { groupBy, mean, meanOfRepeats, sampleDeviation } from '../../src/common/collections.ts';
import type { Points, Track } from '../../src/report/content/curves.ts';

export type Along = 'epochs' | 'updates' | 'time';

/** TensorBoard's: an exponential moving average, corrected for having started from zero. A gap stays a gap. */
export function smoothed(values: readonly number[], weight: number): number[] {
  let [average, count] = [0, 0];
  return values.map((value) => {
    if (!Number.isFinite(value)) return value;
    average = average * weight + (1 - weight) * value;
    return average / (1 - weight ** ++count);
  });
}

export function placesOf({ epochs, updates, seconds }: Points, along: Along): number[] {
  return { epochs, updates: updates ?? [], time: seconds }[along];
}

export interface Mean extends Points {
  deviations: number[];
  /** How many of the tracks have each epoch. */
  counts: number[];
}

/** Epoch by epoch, as `pipe metrics --epochs` has it: each mean is over the tracks that reached that epoch. */
export function meanOf(tracks: readonly Track[], metric: string): Mean {
  const points = tracks.flatMap(({ epochs, updates, seconds, metrics }) =>
    epochs.map((epoch, at) => ({
      epoch,
      update: updates?.[at] ?? Number.NaN,
      seconds: seconds[at],
      value: metrics[metric][at],
    })),
  );
  const groups = [...groupBy(points, ({ epoch }) => epoch).values()].sort((a, b) => a[0].epoch - b[0].epoch);
  const values = groups.map((own) => own.map(({ value }) => value));
  const means = values.map(meanOfRepeats);
  return {
    epochs: groups.map(([{ epoch }]) => epoch),
    updates: tracks[0].updates && groups.map((own) => mean(own.map(({ update }) => update))),
    seconds: groups.map((own) => mean(own.map(({ seconds }) => seconds))),
    metrics: { [metric]: means },
    deviations: values.map((own, at) => (own.length > 1 ? sampleDeviation(own, means[at]) : 0)),
    counts: groups.map(({ length }) => length),
  };
}

/** Whether the curves' peaks lie so far apart that a linear scale would flatten most of them. */
export function needsLog(lists: readonly (readonly number[])[]): boolean {
  const finite = lists.map((values) => values.filter(Number.isFinite)).filter(({ length }) => length > 0);
  if (finite.some((values) => values.some((value) => value <= 0))) return false;
  const peaks = finite.map((values) => values.reduce((a, b) => Math.max(a, b)));
  return Math.max(...peaks) > 100 * Math.min(...peaks);
}
