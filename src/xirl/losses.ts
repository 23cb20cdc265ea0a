// Losses that learn from the order of a video's frames, with no targets.
// Each takes [videos, frames, units], and gives its mean times the number of videos.
import * as z from 'zod';
import {
  defineLoss,
  draw,
  functional,
  ints,
  type NdArray,
  type Tensor,
  tf,
  UserError,
} from '../plugins/component-kit.ts';
import { RECONSTRUCTION } from './each-frame.ts';
import { count, range } from './numbers.ts';

const positive = z.number().positive();
const nonNegative = z.number().min(0);

/** Keeps the loss finite where a cycle is sure of one frame. */
const LEAST_VARIANCE = 1e-6;

/** The rows of `x` that `indices` name, in the shape of `indices`. */
function pick(x: Tensor, indices: Tensor): Tensor {
  const rows = tf.gather(tf.reshape(x, [x.shape[0], -1]), tf.reshape(indices, [-1]));
  return tf.reshape(rows, [...indices.shape, ...x.shape.slice(1)]);
}

function allFrames(videos: Tensor): Tensor {
  return tf.reshape(videos, [-1, ...videos.shape.slice(2)]);
}

/** Minus the squared distance from each query to each frame. The query's own norm is left out: a softmax cancels it. */
function closeness(queries: Tensor, frames: Tensor): Tensor {
  const products = tf.matMul(queries, frames, false, true);
  return tf.sub(tf.mul(products, 2), tf.expandDims(tf.sum(tf.square(frames), 2), 1));
}

/** Cycles, in groups that pass through the same videos. */
interface Cycles {
  /** [groups, cycles]: the frames that they start from, within their first video. */
  starts: Tensor;
  /** The videos that they pass through, in order. Each tensor has one video's number for each group. */
  stops: Tensor[];
}

function everyCycle(videos: number, frames: number): Cycles {
  const pairs = range(videos).flatMap((from) =>
    range(videos).flatMap((to) => (from === to ? [] : [[from, to]])),
  );
  const asTensor = (numbers: number[] | number[][]): Tensor => tf.tensor(numbers, undefined, 'int32');
  return {
    starts: asTensor(pairs.map(() => range(frames))),
    stops: [0, 1].map((stop) => asTensor(pairs.map((pair) => pair[stop]))),
  };
}

function drawnCycles(batch: Record<string, Tensor>, length: number): Cycles {
  return { starts: batch.cycleStarts, stops: range(length).map((stop) => batch[`cycleStop${stop}`]) };
}

/** The options that go with only one `kind` of TCC loss, each with that kind and its default. */
const TCC_OPTIONS = {
  labelSmoothing: ['classification', 0.1],
  varianceLambda: ['regressionMseVar', 0.001],
  huberDelta: ['regressionHuber', 0.1],
} as const;

export const tcc = defineLoss({
  type: 'tcc',
  description:
    "Temporal cycle-consistency: a frame's soft nearest neighbour in another video must lead back to that frame.",
  options: {
    kind: z
      .enum(['regressionMse', 'regressionMseVar', 'regressionHuber', 'classification'])
      .default('regressionMse')
      .describe('Scores the time at which a cycle lands, or with `classification` the frame.'),
    similarity: z
      .enum(['l2', 'cosine'])
      .default('l2')
      .describe('`cosine` is the dot product, and so goes with a model that has `unitLength`.'),
    temperature: positive.default(0.1).describe('Divides the similarities before each softmax.'),
    cycleLength: z
      .int()
      .min(2)
      .optional()
      .describe(
        'Stochastic matching: draws as many cycles as the batch has frames, each through this many videos. Default: every frame through every other video.',
      ),
    normalizeIndices: z
      .boolean()
      .default(true)
      .describe("For a regression: time is a share of the video's length, not a frame number."),
    labelSmoothing: nonNegative
      .lt(1)
      .optional()
      .describe('For `classification`: the share of the target that goes to the other frames. Default: 0.1.'),
    varianceLambda: nonNegative
      .optional()
      .describe('For `regressionMseVar`: the weight of the log variance. Default: 0.001.'),
    huberDelta: positive
      .optional()
      .describe('For `regressionHuber`: the error beyond which the loss is linear. Default: 0.1.'),
  },
  derive: (options) =>
    Object.fromEntries(
      Object.entries(TCC_OPTIONS).flatMap(([name, [kind, usual]]) =>
        options.kind === kind ? [[name, options[name as keyof typeof TCC_OPTIONS] ?? usual]] : [],
      ),
    ),
  create(options) {
    const { kind, similarity, temperature, cycleLength, normalizeIndices } = options;
    const { labelSmoothing = 0, varianceLambda = 0, huberDelta = 0 } = options;
    for (const [name, [needed]] of Object.entries(TCC_OPTIONS)) {
      if (kind !== needed && options[name as keyof typeof TCC_OPTIONS] !== undefined)
        throw new UserError(`\`${name}\` goes with \`kind: ${needed}\`.`, [name]);
    }
    if (kind === 'classification' && !normalizeIndices)
      throw new UserError('`classification` has no use for times. Remove this.', ['normalizeIndices']);

    /** `logits` and `wanted` are [groups, cycles, frames], and `times` [groups, 1, frames]. */
    function lossOfEach(logits: Tensor, wanted: Tensor, times: Tensor): Tensor {
      if (kind === 'classification') {
        const floor = labelSmoothing / ((logits.shape[2] as number) - 1);
        const smoothed = tf.add(tf.mul(wanted, 1 - labelSmoothing - floor), floor);
        return tf.neg(tf.sum(tf.mul(smoothed, tf.logSoftmax(logits)), 2));
      }
      const landing = tf.softmax(logits);
      const timeOf = (shares: Tensor): Tensor => tf.sum(tf.mul(shares, times), 2, true);
      const error = tf.sub(timeOf(wanted), timeOf(landing));
      if (kind === 'regressionMse') return tf.square(error);
      if (kind === 'regressionHuber') return functional.huber(error, huberDelta);
      const spread = tf.sum(tf.mul(landing, tf.square(tf.sub(times, timeOf(landing)))), 2, true);
      const variance = tf.maximum(spread, LEAST_VARIANCE);
      return tf.add(tf.div(tf.square(error), variance), tf.mul(tf.log(variance), varianceLambda));
    }

    return {
      takes: [],
      videos: {
        sampler: 'uniform',
        leastVideos: cycleLength ?? 2,
        leastFrames: 2,
        draw(random, videos, frames) {
          if (!cycleLength) return {};
          const cycles = videos * frames;
          const orders = range(cycles).map(() => draw.shuffled(random, range(videos)));
          const starts = orders.map(() => draw.below(random, frames));
          const stops = range(cycleLength).map((stop) => {
            const visited = orders.map((order) => order[stop]);
            return [`cycleStop${stop}`, ints([cycles], visited)];
          });
          return { cycleStarts: ints([cycles, 1], starts), ...Object.fromEntries(stops) };
        },
      },
      sum(output, _, { batch, unitLength }) {
        const [videos, frames, units] = output.shape;
        const scale = 1 / (temperature * (similarity === 'l2' && !unitLength ? units : 1));
        const logitsOf = (queries: Tensor, among: Tensor): Tensor =>
          tf.mul(
            similarity === 'l2' ? closeness(queries, among) : tf.matMul(queries, among, false, true),
            scale,
          );
        const { starts, stops } = cycleLength ? drawnCycles(batch, cycleLength) : everyCycle(videos, frames);
        const [home, ...away] = stops.map((stop) => pick(output, stop));
        const oneHot = tf.oneHot(tf.reshape(starts, [-1]), frames, 1, 0, 'float32');
        const wanted = tf.reshape(oneHot, [...starts.shape, frames]);
        const arrived = away.reduce(
          (queries, video) => tf.matMul(tf.softmax(logitsOf(queries, video)), video),
          tf.matMul(wanted, home),
        );
        const { frameNumbers, videoLengths } = batch;
        const times = normalizeIndices ? tf.div(frameNumbers, tf.expandDims(videoLengths, 1)) : frameNumbers;
        const each = lossOfEach(logitsOf(arrived, home), wanted, tf.expandDims(pick(times, stops[0]), 1));
        return tf.mul(tf.mean(each), videos);
      },
    };
  },
});

export const tcn = defineLoss({
  type: 'tcn',
  description:
    'Single-view time-contrastive learning: frames near in time are drawn together, and others pushed a margin apart.',
  options: {
    temperature: positive.default(0.1).describe('Divides the squared distances.'),
    positiveRadius: count.default(1).describe('A positive is this many sampled frames before or after.'),
    negativeRadius: z.int().min(0).default(4).describe('A negative is further away than this.'),
    pairs: count.default(2).describe('How many positives, and how many negatives, are drawn for each frame.'),
    margin: positive.default(1).describe('A negative adds to the loss while its distance is below this.'),
  },
  create({ temperature, positiveRadius, negativeRadius, pairs, margin }) {
    if (negativeRadius < positiveRadius)
      throw new UserError('`negativeRadius` must be at least `positiveRadius`.', ['negativeRadius']);
    return {
      takes: [],
      videos: {
        sampler: 'window',
        leastFrames: 2 * negativeRadius + 2,
        /** Partners are numbered through the whole batch. */
        draw(random, videos, frames) {
          const partners = (choices: (anchor: number) => number[]): NdArray => {
            const lists = range(frames).map(choices);
            const drawn = range(videos).flatMap((video) =>
              lists.flatMap((list) =>
                range(pairs).map(() => video * frames + list[draw.below(random, list.length)]),
              ),
            );
            return ints([videos, frames, pairs], drawn);
          };
          return {
            positives: partners((at) => [
              Math.max(0, at - positiveRadius),
              Math.min(frames - 1, at + positiveRadius),
            ]),
            negatives: partners((at) =>
              range(frames).filter((other) => Math.abs(other - at) > negativeRadius),
            ),
          };
        },
      },
      sum(output, _, { batch }) {
        function distanceTo(partners: Tensor): Tensor {
          const differences = tf.sub(tf.expandDims(output, 2), pick(allFrames(output), partners));
          return tf.div(tf.sum(tf.square(differences), 3), temperature);
        }
        const tooNear = tf.relu(tf.sub(margin, distanceTo(batch.negatives)));
        const total = tf.sum(tf.add(distanceTo(batch.positives), tf.square(tooNear)));
        return tf.div(total, output.shape[1] as number);
      },
    };
  },
});

export const tcnCrossEntropy = defineLoss({
  type: 'tcnCrossEntropy',
  description:
    "Time-contrastive learning as a choice: a frame must pick the anchor near it among its video's anchors.",
  options: { temperature: positive.default(0.1).describe('Divides the squared distances.') },
  create: ({ temperature }) => ({
    takes: [],
    videos: { sampler: 'uniformWithPositives', needsItsSampler: true, leastFrames: 4 },
    sum(output) {
      const [positives, anchors] = tf.split(output, 2, 1);
      const pairs = anchors.shape[1] as number;
      const own = tf.tensor2d(range(pairs).map((row) => range(pairs).map((column) => +(row === column))));
      const likelihoods = tf.logSoftmax(tf.div(closeness(positives, anchors), temperature));
      return tf.div(tf.sum(tf.mul(likelihoods, own)), -pairs);
    },
  }),
});

export const lifs = defineLoss({
  type: 'lifs',
  description:
    "Learned invariant feature spaces: frames at the same place in different videos are drawn together, and the model's `decoder` must redraw each.",
  options: {
    temperature: positive.default(1).describe('Divides the squared distances.'),
    reconstruction: nonNegative.default(1).describe("The weight of the decoder's mean squared error."),
  },
  create: ({ temperature, reconstruction }) => ({
    takes: [],
    layers: reconstruction > 0 ? [RECONSTRUCTION] : [],
    videos: {
      sampler: 'variableStrided',
      leastVideos: 2,
      check({ layers }) {
        if (reconstruction > 0 && !layers.includes(RECONSTRUCTION))
          throw new UserError(
            'lifs needs a model that redraws its frames. Give it `decoder: {hidden: 128}`.',
          );
      },
    },
    sum(output, _, { batch, layers }) {
      const [videos, frames] = output.shape;
      // The squared distances of all ordered pairs sum to twice their number times those from the mean.
      const spread = tf.sum(tf.square(tf.sub(output, tf.mean(output, 0, true))));
      const apart = tf.mul(spread, (2 * videos) / (frames * temperature));
      if (reconstruction === 0) return apart;
      const drawn = layers[RECONSTRUCTION];
      const originals = allFrames(batch.array) as Parameters<typeof tf.image.resizeBilinear>[0];
      const size = drawn.shape.slice(2, 4) as [number, number];
      const small = tf.image.resizeBilinear(originals, size, false, true);
      const error = functional.sumOfMeans(tf.square(tf.sub(drawn, tf.reshape(small, drawn.shape))));
      return tf.add(apart, tf.mul(error, reconstruction));
    },
  }),
});

export const goalClassifier = defineLoss({
  type: 'goalClassifier',
  description: "Binary cross entropy on one logit a frame: is it one of its video's last?",
  create: () => ({
    takes: [],
    videos: { sampler: 'lastAndRandoms', needsItsSampler: true, leastFrames: 2, units: 1 },
    sum(output) {
      const isGoal = tf.tensor2d(range(output.shape[1] as number).map((frame) => [+(frame === 0)]));
      return functional.sumOfMeans(tf.sub(functional.softplus(output), tf.mul(output, isGoal)));
    },
  }),
});
