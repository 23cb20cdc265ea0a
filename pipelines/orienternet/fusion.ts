// Sequential fusion: with known odometry, every frame of a track votes on where the first one was taken.
import {
  type Dataset,
  defineNode,
  floats,
  link,
  type Model,
  type NdArray,
  type NdArrays,
  rowOf,
  UserError,
  z,
} from 'pipe-ml';
import { between, compose, type Pose, PRIOR, poseAt, range, TURN } from './geometry.ts';
import { argMax, recallNames, recalls, thresholds } from './recall.ts';

/** Adds to each pose of `belief` the frame's log-probability at the pose that `step` leads to from there. */
function vote(belief: NdArray, margin: number, logP: ArrayLike<number>, step: Pose): void {
  const [size, , yaws] = belief.shape;
  const width = size + 2 * margin;
  for (const yaw of range(yaws)) {
    const [x, y, angle] = compose([margin, margin, (yaw * TURN) / yaws], step);
    for (const [dx, xShare] of neighbours(x))
      for (const [dy, yShare] of neighbours(y))
        for (const [bin, yawShare] of neighbours((angle * yaws) / TURN)) {
          const share = xShare * yShare * yawShare;
          const start = (dy * width + dx) * yaws + (((bin % yaws) + yaws) % yaws);
          for (let row = 0; row < size; row++)
            for (let column = 0; column < size; column++)
              belief.values[(row * size + column) * yaws + yaw] +=
                share * logP[start + (row * width + column) * yaws];
        }
  }
}

/** The whole numbers around a position, each with its share. Rounding must not reach past the edge of a tile. */
function neighbours(position: number): [number, number][] {
  const low = Math.floor(position);
  const both: [number, number][] = [
    [low, low + 1 - position],
    [low + 1, position - low],
  ];
  return both.filter(([, share]) => share > 1e-4);
}

/** The summed log-probabilities of the first frame's poses, after 1, 2, … frames. They leave out `frames − 1` cells on each side. */
export function fuse(logP: NdArray, poses: Pose[]): NdArray[] {
  const [frames, width, , yaws] = logP.shape;
  const size = width - 2 * (frames - 1);
  const belief = floats([size, size, yaws], new Float32Array(size * size * yaws));
  return poses.map((pose, frame) => {
    vote(belief, frames - 1, rowOf(logP, frame), between(poses[0], pose));
    return { ...belief, values: belief.values.slice() };
  });
}

export const trackOptions = {
  model: link.model,
  data: link.data,
  split: z.string().default('test'),
  frames: z
    .array(z.int().min(1))
    .min(1)
    .describe('How many frames to fuse. The largest is the length of a track.'),
};

export interface Localised {
  batch: NdArrays;
  /** In the coordinates of the beliefs. */
  poses: Pose[];
  /** One for each entry of `frames`. */
  beliefs: NdArray[];
}

export async function* localise(options: {
  model: Model;
  data: Dataset;
  split: string;
  frames: number[];
}): AsyncIterable<Localised> {
  const { model, data, split, frames } = options;
  const length = Math.max(...frames);
  for (const batch of data.batches(split, { size: length, model })) {
    const logP = await model.forward(batch);
    if (logP.shape[1] !== PRIOR + 2 * (length - 1))
      throw new UserError(`The tracks are not ${length} frames long. End this list with their length.`, [
        'frames',
      ]);
    const poses = range(length).map((frame) => {
      const [x, y, yaw] = rowOf(batch.targets, frame);
      return [x - length + 1, y - length + 1, yaw] as Pose;
    });
    const beliefs = fuse(logP, poses);
    yield { batch, poses, beliefs: frames.map((count) => beliefs[count - 1]) };
  }
}

export const likeliest = ({ shape, values }: NdArray): Pose => poseAt(argMax(values), shape);

const namesOf = (options: { frames: number[]; metres: number[]; degrees: number[] }): string[] =>
  options.frames.flatMap((count) => recallNames(options).map((name) => `frames${count}.${name}`));

export const fuseFrames = defineNode({
  type: 'fuseFrames',
  description: "Reports the recall of each track's first pose from several frames, such as `frames10.xy3`.",
  options: { ...trackOptions, ...thresholds },
  reports: (options) => Object.fromEntries(namesOf(options).map((name) => [name, 'max'])),
  async run({ options, progress }) {
    const total = options.data.count(options.split) / Math.max(...options.frames);
    const tracks: { truth: Pose; found: Pose[] }[] = [];
    for await (const { poses, beliefs } of localise(options))
      progress(tracks.push({ truth: poses[0], found: beliefs.map(likeliest) }), total);
    const shares = options.frames.flatMap((_, at) =>
      recalls(
        tracks.map(({ truth, found }) => [truth, found[at]]),
        options,
      ),
    );
    return { metrics: Object.fromEntries(namesOf(options).map((name, at) => [name, shares[at]])) };
  },
});
