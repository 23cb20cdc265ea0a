// XIRL's reward: how near a frame is to the goal, which is where demonstrations end.
import * as z from 'zod';
import {
  defineEvaluator,
  floats,
  type NdArray,
  rowOf,
  UserError,
  type Video,
} from '../../plugins/component-kit.ts';
import { count, mean, range } from '../numbers.ts';
import { checkHeldOut, heldOutOption, meanOverClasses, someVideos } from './classes.ts';
import { asChart } from './drawing.ts';
import { distanceBetween, spearman } from './measures.ts';

type Reward = (features: NdArray, frame: number) => number;

/** Minus the distance from the demonstrations' mean last frame, scaled so that their first frames get -1 on average. */
function goalDistance(demonstrations: readonly Video[], kind: 'euclidean' | 'cosine'): Reward {
  const lasts = demonstrations.map(({ features }) => rowOf(features, features.shape[0] - 1));
  const meanLast = range(lasts[0].length).map((at) => mean(lasts.map((last) => last[at])));
  const goal = floats([1, meanLast.length], meanLast);
  const distance: Reward = (features, frame) =>
    kind === 'cosine'
      ? distanceBetween(kind, features, frame, goal, 0)
      : Math.sqrt(distanceBetween('sqeuclidean', features, frame, goal, 0));
  const scale = mean(demonstrations.map(({ features }) => distance(features, 0))) || 1;
  return (features, frame) => -distance(features, frame) / scale;
}

const goalProbability: Reward = ({ values }, frame) => 1 / (1 + Math.exp(-values[frame]));

export const reward = defineEvaluator({
  type: 'reward',
  description:
    "For videos: minus each frame's distance from the goal, the mean last frame of `fitSplit`, whose first frames get -1. Reports `spearman`, its rank correlation with time, and its mean at the `first` and `last` frames. Draws `curves`.",
  options: {
    from: z
      .enum(['euclidean', 'cosine', 'logit'])
      .default('euclidean')
      .describe(
        "How the distance from the goal is measured. With `logit`, the reward is the sigmoid of a `goalClassifier`'s output.",
      ),
    heldOut: heldOutOption.describe(
      'Only the videos of this class are scored, and only the others set the goal.',
    ),
    plots: count.default(6).describe('How many videos are drawn in `curves`.'),
  },
  create: ({ from, heldOut, plots }) => ({
    reads: 'videos',
    fits: from !== 'logit',
    reports: { spearman: 'max', first: null, last: null },
    files: ['curves.svg'],
    check({ videos, width }) {
      checkHeldOut(videos, heldOut);
      if (from === 'logit' && width !== 1)
        throw new UserError(`A logit is one number, and a frame has ${width}.`, ['from']);
    },
    evaluate({ videos, fit, random }) {
      const isHeldOut = (video: Video): boolean => heldOut !== undefined && video.class === heldOut;
      const demonstrations = fit.filter((video) => !isHeldOut(video));
      if (from !== 'logit' && demonstrations.length === 0)
        throw new UserError(
          `All videos of \`fitSplit\` are of the class ${heldOut}, so none is left to set the goal.`,
        );
      const reward = from === 'logit' ? goalProbability : goalDistance(demonstrations, from);
      const curveOf = ({ features }: Video): number[] =>
        range(features.shape[0]).map((frame) => reward(features, frame));
      const scored = heldOut === undefined ? videos : videos.filter(isHeldOut);
      const average = (score: (curve: number[]) => number): number =>
        meanOverClasses(scored, (some) => mean(some.map((video) => score(curveOf(video)))));
      const lines = someVideos(scored, plots, random).map((video) => ({
        name: video.class,
        points: curveOf(video).map((value, frame): [number, number] => [frame, value]),
      }));
      return {
        metrics: {
          spearman: average(spearman),
          first: average((curve) => curve[0]),
          last: average((curve) => curve[curve.length - 1]),
        },
        files: { 'curves.svg': asChart(lines, { x: 'frame', y: 'reward' }) },
      };
    },
  }),
});
