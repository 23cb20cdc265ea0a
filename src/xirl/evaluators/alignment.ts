// Do the nearest neighbours of a video's frames, in another video, keep their order and lead back?
import * as z from 'zod';
import { defineEvaluator, floats, type NdArray, UserError } from '../../plugins/component-kit.ts';
import { count, mean, range } from '../numbers.ts';
import { checkHeldOut, type HasClass, heldOutOption, meanOverClasses } from './classes.ts';
import { asPng } from './drawing.ts';
import {
  type Distance,
  distanceBetween,
  distanceOption,
  everyNth,
  kendallsTau,
  nearestFrames,
} from './measures.ts';

const matchingOptions = {
  distance: distanceOption,
  pairs: z
    .enum(['within', 'across'])
    .optional()
    .describe(
      'Whether a video is matched `within` its own class or `across` the others. Default: `across` with `heldOut`, and otherwise `within`.',
    ),
  heldOut: heldOutOption.describe('Only the videos of this class are scored.'),
};

type Matching = z.output<z.ZodObject<typeof matchingOptions>>;

const derive = ({ pairs, heldOut }: Matching): Partial<Matching> => ({
  pairs: pairs ?? (heldOut === undefined ? 'within' : 'across'),
});

/** A video, and those that it is matched with, by their numbers. */
interface Query extends HasClass {
  from: number;
  partners: number[];
}

function queriesOf(videos: readonly HasClass[], { pairs, heldOut }: Matching, least: number): Query[] {
  const isPartner = (from: number, to: number): boolean =>
    from !== to && (videos[from].class === videos[to].class) === (pairs === 'within');
  return videos
    .map((video, from) => ({
      class: video.class,
      from,
      partners: range(videos.length).filter((to) => isPartner(from, to)),
    }))
    .filter((query) => query.partners.length >= least && (heldOut === undefined || query.class === heldOut));
}

/** `least` is how many partners a video needs. */
function checkMatches(videos: readonly HasClass[], matching: Matching, least: number): void {
  checkHeldOut(videos, matching.heldOut);
  if (queriesOf(videos, matching, least).length > 0) return;
  const wanted = matching.pairs === 'within' ? 'more of its own class' : 'of another class';
  throw new UserError(`A video needs ${least} ${wanted} to be matched with, and the split has too few.`);
}

/** A row for each frame of `from`: its softmax over minus the distances, scaled so that the nearest is white. */
function heatMap(distance: Distance, from: NdArray, to: NdArray): NdArray {
  const rows = range(from.shape[0]).flatMap((frame) => {
    const distances = range(to.shape[0]).map((other) => distanceBetween(distance, from, frame, to, other));
    const least = Math.min(...distances);
    return distances.map((each) => Math.exp(least - each));
  });
  return floats([1, from.shape[0], to.shape[0], 1], rows);
}

const strideOption = (usual: number): z.ZodDefault<typeof count> =>
  count.default(usual).describe('Only one frame in this many is matched.');

export const tau = defineEvaluator({
  type: 'kendallsTau',
  description:
    'For videos: do the nearest frames in another video keep their order? Reports `tau`, from -1 to 1, and `dropped`, the share of pairs left out because all had one neighbour. Draws `alignment`.',
  options: { stride: strideOption(3), ...matchingOptions },
  derive,
  create: ({ stride, ...matching }) => ({
    reads: 'videos',
    reports: { tau: 'max', dropped: 'min' },
    files: ['alignment.png'],
    check: ({ videos }) => checkMatches(videos, matching, 1),
    evaluate({ videos }) {
      const frames = videos.map(({ features }) => everyNth(features, stride));
      const queries = queriesOf(videos, matching, 1);
      const taus = queries.flatMap(({ from, partners, ...query }) =>
        partners.map((to) => ({
          ...query,
          tau: kendallsTau(nearestFrames(matching.distance, frames[from], frames[to])),
        })),
      );
      const defined = (some: typeof taus): number[] => some.map(({ tau }) => tau).filter(Number.isFinite);
      const [{ from, partners }] = queries;
      return {
        metrics: {
          tau: meanOverClasses(taus, (some) => mean(defined(some)) || 0),
          dropped: 1 - defined(taus).length / taus.length,
        },
        files: { 'alignment.png': asPng([heatMap(matching.distance, frames[from], frames[partners[0]])]) },
      };
    },
  }),
});

export const cycleConsistency = defineEvaluator({
  type: 'cycleConsistency',
  description:
    'For videos: goes from nearest frame to nearest frame, through other videos and back. Reports `share`, of the frames that land within one step of their start.',
  options: {
    ways: z
      .literal([2, 3])
      .default(2)
      .describe('The videos in a cycle. With 3, a frame must return in both directions.'),
    stride: strideOption(1),
    ...matchingOptions,
  },
  derive,
  create: ({ ways, stride, ...matching }) => ({
    reads: 'videos',
    reports: { share: 'max' },
    check: ({ videos }) => checkMatches(videos, matching, ways - 1),
    evaluate({ videos }) {
      const frames = videos.map(({ features }) => everyNth(features, stride));
      // Many cycles share a pair of videos, so each pair is matched once.
      const matches = frames.map((): number[][] => []);
      function nearest(from: number, to: number): number[] {
        matches[from][to] ??= nearestFrames(matching.distance, frames[from], frames[to]);
        return matches[from][to];
      }
      function shareReturning(from: number, through: number[]): number {
        const directions = (ways === 2 ? [through] : [through, through.toReversed()]).map((stops) =>
          [from, ...stops].map((stop, at) => nearest(stop, stops[at] ?? from)),
        );
        const returns = (start: number): boolean =>
          directions.every((legs) => Math.abs(legs.reduce((frame, leg) => leg[frame], start) - start) <= 1);
        return range(frames[from].shape[0]).filter(returns).length / frames[from].shape[0];
      }
      function sharesOf({ from, partners }: Query): number[] {
        if (ways === 2) return partners.map((to) => shareReturning(from, [to]));
        return partners.flatMap((first, at) =>
          partners.slice(at + 1).map((second) => shareReturning(from, [first, second])),
        );
      }
      const queries = queriesOf(videos, matching, ways - 1);
      // The queries of a class have as many cycles each, so this is the mean over its cycles.
      const share = meanOverClasses(queries, (some) => mean(some.map((query) => mean(sharesOf(query)))));
      return { metrics: { share } };
    },
  }),
});
