// Recall: the share of poses that are found to within a distance or an angle.
import { defineMetric, rowOf, z } from 'pipe-ml';
import { between, METRES_PER_CELL, type Pose, poseAt, range, TURN } from './geometry.ts';

export const thresholds = {
  metres: z.array(z.number().positive()).default([1, 3, 5]),
  degrees: z.array(z.number().positive()).default([15, 30, 45]),
};

type Thresholds = { metres: number[]; degrees: number[] };

/** The names are `xy3` for a position within 3 metres, and `yaw15` for a yaw within 15 degrees. */
export function recallNames({ metres, degrees }: Thresholds): string[] {
  return [...metres.map((limit) => `xy${limit}`), ...degrees.map((limit) => `yaw${limit}`)];
}

/** In the order of their names. An error must be strictly below its threshold. */
export function recalls(pairs: [truth: Pose, found: Pose][], { metres, degrees }: Thresholds): number[] {
  const errors = pairs.map(([truth, found]) => between(truth, found));
  const distances = errors.map(([x, y]) => Math.hypot(x, y) * METRES_PER_CELL);
  const angles = errors.map(([, , yaw]) => 360 * Math.abs(yaw / TURN - Math.round(yaw / TURN)));
  const below = (values: number[]) => (limit: number) =>
    values.filter((value) => value < limit).length / values.length;
  return [...metres.map(below(distances)), ...degrees.map(below(angles))];
}

export function argMax(values: ArrayLike<number>): number {
  let best = 0;
  for (let at = 1; at < values.length; at++) if (values[at] > values[best]) best = at;
  return best;
}

export const recall = defineMetric({
  type: 'poseRecall',
  description: 'How often the likeliest pose is near the true one.',
  options: thresholds,
  create: (options) => ({
    takes: ['values'],
    reports: Object.fromEntries(recallNames(options).map((name) => [name, 'max'])),
    start() {
      const pairs: [Pose, Pose][] = [];
      return {
        add({ output, targets }) {
          for (const row of range(output.shape[0]))
            pairs.push([
              [...rowOf(targets, row)] as Pose,
              poseAt(argMax(rowOf(output, row)), output.shape.slice(1)),
            ]);
        },
        result() {
          const shares = recalls(pairs, options);
          return { metrics: Object.fromEntries(recallNames(options).map((name, at) => [name, shares[at]])) };
        },
      };
    },
  }),
});
