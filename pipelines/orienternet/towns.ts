// The format `towns`: camera views, each with a tile of the map around it and the pose in that tile.
import { defineReader, draw, floats, type Random, UserError, z } from 'pipe-ml';
import { compose, type Pose, PRIOR, REACH, range, TURN } from './geometry.ts';
import { buildTown, isFree, photograph, TOWN_SIZE, type Town, tileOf } from './world.ts';

/** The deviation of the turn between two frames, in radians. They are one cell apart. */
const STEERING = 0.3;

interface Track {
  left: number;
  top: number;
  poses: Pose[];
}

function anyCorner(tile: number, random: Random): number[] {
  return range(2).map(() => Math.floor(random() * (TOWN_SIZE - tile + 1)));
}

/** Draws tracks until one runs into nothing. Its tile is wide enough for any track from anywhere in the prior. */
function drive(town: Town, frames: number, tile: number, random: Random): Track {
  for (;;) {
    const [left, top] = anyCorner(tile, random);
    const [x, y] = [left, top].map((edge) => edge + (tile - PRIOR) / 2 + random() * (PRIOR - 1));
    const poses: Pose[] = [[x, y, random() * TURN]];
    while (poses.length < frames)
      poses.push(compose(poses[poses.length - 1], [0, -1, STEERING * draw.normal(random)]));
    if (poses.every((pose) => isFree(town, pose))) return { left, top, poses };
  }
}

const count = z.int().min(1);

export const towns = defineReader({
  type: 'towns',
  description: 'Generates views of towns. No two splits share a town.',
  options: {
    towns: count.describe('For each split.'),
    tracks: z.record(z.string(), count).describe('By split.'),
    frames: count
      .max(30)
      .default(1)
      .describe("Of each track. They follow one another, and share the track's tile."),
    map: z
      .enum(['own', 'sameRoads', 'wrong'])
      .default('own')
      .describe(
        'For controls, a tile of another town: from the same place, where only the roads agree, or from anywhere.',
      ),
  },
  create: ({ towns: townCount, tracks, frames, map }) => ({
    roles: [],
    *read(_, { split = '', random }) {
      if (!tracks[split]) throw new UserError(`Say under \`tracks\` how many the split ${split} has.`);
      const built = range(townCount + 1).map((index) => buildTown(random('town', index)));
      const tile = PRIOR + 2 * (REACH + frames - 1);
      for (const track of range(tracks[split])) {
        const town = built[track % townCount];
        const mapped = map === 'own' ? town : built[townCount];
        const { left, top, poses } = drive(town, frames, tile, random('track', track));
        const corner = map === 'wrong' ? anyCorner(tile, random('map', track)) : [left, top];
        for (const [frame, pose] of poses.entries()) {
          yield {
            name: `${split} track ${track + 1}, frame ${frame + 1}`,
            inputs: () => [
              photograph(town, pose, random('noise', track, frame)),
              tileOf(mapped, corner[0], corner[1], tile),
            ],
            // In the coordinates of the cells that are scored.
            target: floats([3], [pose[0] - left - REACH, pose[1] - top - REACH, pose[2]]),
          };
        }
      }
    },
  }),
});
