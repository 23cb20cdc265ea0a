// Evaluators that only draw: nearest frames, the paths that videos take, and reconstructions.
import {
  defineEvaluator,
  draw,
  type Random,
  rowOf,
  takeRows,
  UserError,
  type Video,
} from '../../plugins/component-kit.ts';
import { RECONSTRUCTION } from '../each-frame.ts';
import { count, dot, mean, range, sum } from '../numbers.ts';
import { checkHeldOut, heldOutOption, someVideos } from './classes.ts';
import { asChart, asPng } from './drawing.ts';
import { distanceOption, nearestFrames } from './measures.ts';

const videosOption = (usual: number): ReturnType<typeof count.default> =>
  count.default(usual).describe('How many videos are drawn. The classes take turns.');
const framesOption = count.default(8).describe('How many frames of each video are drawn, spread evenly.');

/** The numbers of `frames` frames, spread evenly from the first to the last. */
function spreadOver({ features }: Video, frames: number): number[] {
  const last = features.shape[0] - 1;
  return range(frames).map((at) => Math.round(frames === 1 ? last / 2 : (at * last) / (frames - 1)));
}

export const nearest = defineEvaluator({
  type: 'nearestFrames',
  description:
    'For videos: draws `frames`, with one video in the top row, and below each frame the nearest in other videos.',
  options: {
    videos: videosOption(4),
    frames: framesOption,
    distance: distanceOption,
    heldOut: heldOutOption.describe('The class of the top row.'),
  },
  create: ({ videos: shown, frames, distance, heldOut }) => ({
    reads: 'videos',
    files: ['frames.png'],
    check: ({ videos }) => checkHeldOut(videos, heldOut),
    evaluate({ videos, random }) {
      const [query, ...others] = someVideos(videos, shown, random, heldOut);
      const picks = spreadOver(query, frames);
      const wanted = takeRows(query.features, picks);
      const rows = others.map((video) => video.pixels(nearestFrames(distance, wanted, video.features)));
      return { files: { 'frames.png': asPng([query.pixels(picks), ...rows]) } };
    },
  }),
});

const POWER_STEPS = 100;

/** Each row's place along the first two principal components, which are found by power iteration. */
export function principalPlane(rows: readonly number[][], random: Random): [number, number][] {
  const centre = rows[0].map((_, at) => mean(rows.map((row) => row[at])));
  let rest = rows.map((row) => row.map((value, at) => value - centre[at]));
  const [xs, ys] = range(2).map(() => {
    let axis = centre.map(() => draw.normal(random));
    const along = (): number[] => rest.map((row) => dot(row, axis));
    for (const _ of range(POWER_STEPS)) {
      const places = along();
      const next = axis.map((__, at) => sum(rest.map((row, index) => row[at] * places[index])));
      const length = Math.sqrt(dot(next, next)) || 1;
      axis = next.map((value) => value / length);
    }
    const places = along();
    rest = rest.map((row, index) => row.map((value, at) => value - places[index] * axis[at]));
    return places;
  });
  return xs.map((x, index) => [x, ys[index]]);
}

export const embeddings = defineEvaluator({
  type: 'embeddings',
  description:
    "For videos: draws `paths`, each video's frames in the plane of their first two principal components.",
  options: { videos: videosOption(4) },
  create: ({ videos: shown }) => ({
    reads: 'videos',
    files: ['paths.svg'],
    evaluate({ videos, random }) {
      const some = someVideos(videos, shown, random);
      // Each video counts the same in the components.
      const length = Math.min(...some.map(({ features }) => features.shape[0]));
      const rows = some.flatMap((video) =>
        spreadOver(video, length).map((frame) => [...rowOf(video.features, frame)]),
      );
      const points = principalPlane(rows, random);
      const lines = some.map((video, at) => ({
        name: video.class,
        points: points.slice(at * length, (at + 1) * length),
      }));
      return { files: { 'paths.svg': asChart(lines, { x: 'first component', y: 'second component' }) } };
    },
  }),
});

export const reconstructions = defineEvaluator({
  type: 'reconstructions',
  description: "For videos: draws `frames`, each above what the model's `decoder` makes of it.",
  options: { videos: videosOption(2), frames: framesOption },
  create: ({ videos: shown, frames }) => ({
    reads: 'videos',
    files: ['frames.png'],
    check({ layers }) {
      if (!layers.includes(RECONSTRUCTION))
        throw new UserError(
          'The model reconstructs nothing. Give its `eachFrame` a `decoder`, and train it with `lifs`.',
        );
    },
    async evaluate({ videos, random }) {
      const rows = [];
      for (const video of someVideos(videos, shown, random)) {
        const picks = spreadOver(video, frames);
        rows.push(video.pixels(picks), await video.layer(RECONSTRUCTION, picks));
      }
      return { files: { 'frames.png': asPng(rows) } };
    },
  }),
});
