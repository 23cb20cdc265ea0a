// Probes: evaluators that judge a model by what a simple classifier can do with its features.
import { chunks, mapValues, mean, range } from '../../common/collections.ts';
import { count, nonNegative, positive } from '../../common/schema.ts';
import type { Effects, Program } from '../../compute/program.ts';
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';
import { valueAndGradients } from '../../compute/trace/gradients.ts';
import { argMax, type NdArray, rowOf, scalar, takeRows, type Values, zeros } from '../../tensors/arrays.ts';
import { losses } from '../../training/losses/index.ts';
import { optimizers, slotOf, updateWeight } from '../../training/optimizers/index.ts';
import { gradientOf } from '../../training/programs.ts';
import { CHUNK_SIZE, type Chunk, evaluators, type Labelled, type Result } from './evaluator.ts';

/** Changes features in place. */
type Prepare = (features: NdArray) => void;

/** A split in blocks that are ready for use. It is read anew for each pass, unless it is just one block. */
function blocksOf(split: Labelled, size: number, prepare: Prepare): Iterable<Chunk> {
  const raw = split.chunks(size);
  const prepared = {
    *[Symbol.iterator]() {
      for (const block of raw) {
        prepare(block.features);
        yield block;
      }
    },
  };
  return split.labels.shape[0] <= size ? [...prepared] : prepared;
}

/** `classify` gives a class for each row of prepared features, of which it gets `size` at a time. */
async function accuracies(
  tests: readonly Labelled[],
  size: number,
  prepare: Prepare,
  classify: (features: NdArray) => Promise<number[]>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const test of tests) {
    let right = 0;
    for (const { features, labels } of blocksOf(test, size, prepare))
      right += (await classify(features)).filter((label, row) => label === labels.values[row]).length;
    results.push({ metrics: { accuracy: right / test.labels.shape[0] } });
  }
  return results;
}

/** Centres each feature, and divides all by their mean deviation, so that no dead feature is blown up. */
function standardiser(fit: Labelled): Prepare {
  const [rows, width] = [fit.labels.shape[0], fit.width];
  const [centre, variance] = [new Float64Array(width), new Float64Array(width)];
  const all = fit.chunks(CHUNK_SIZE);
  for (const { features } of all) {
    const { values } = features;
    for (let at = 0; at < values.length; at++) centre[at % width] += values[at] / rows;
  }
  for (const { features } of all) {
    const { values } = features;
    for (let at = 0; at < values.length; at++)
      variance[at % width] += (values[at] - centre[at % width]) ** 2 / rows;
  }
  const deviation = mean(Array.from(variance, Math.sqrt)) || 1;
  return ({ values }) => {
    for (let start = 0; start < values.length; start += width)
      for (let at = 0; at < width; at++) values[start + at] = (values[start + at] - centre[at]) / deviation;
  };
}

evaluators.define({
  type: 'linearProbe',
  version: 1,
  description:
    'Logistic regression on standardised features, by full-batch Adam with a rate that falls to 0. Reports `accuracy`.',
  options: {
    steps: count.default(200).describe('How many updates it trains for.'),
    lr: positive.default(1).describe('The first rate, times the square root of the number of features.'),
    weightDecay: nonNegative.default(1e-3).describe('How strongly its weights are pulled towards 0.'),
  },
  create: ({ steps, lr, weightDecay }) => ({
    reports: { accuracy: 'max' },
    usesBlocks: true,
    async evaluate({ fit, tests, classes, blockSize, runtime }) {
      const adam = optimizers.create(optimizers.choose({ type: 'adam', weightDecay }));
      const [rows, width] = [fit.labels.shape[0], fit.width];
      // Adam moves every weight by about the rate, so a logit moves more the more features there are.
      const rateAt = (done: number): number => (lr / Math.sqrt(width)) * (1 - done / steps);
      const weights = { weight: zeros([width, classes]), bias: zeros([classes]) };
      const state = Object.entries(weights).flatMap(([name, { shape }]) =>
        [...adam.slots.map((slot) => slotOf(name, slot)), gradientOf(name)].map((each) => [
          each,
          zeros(shape),
        ]),
      );
      const crossEntropy = losses.create(losses.choose('crossEntropy')).sum;

      const logits = (features: Tensor, { read }: Effects): Tensor =>
        tf.add(tf.matMul(features, read('weight')), read('bias'));
      const gradientsOn = ({ features, labels }: Tensors, effects: Effects): Tensors => {
        const loss = (): Tensor =>
          crossEntropy(logits(features, effects), labels, { views: 1, batch: {}, layers: {} });
        const current = mapValues(weights, (_, name) => effects.read(name));
        return valueAndGradients(loss, current, tf.scalar(1 / rows)).gradients;
      };
      const accumulate: Program = (block, effects) => {
        for (const [name, gradient] of Object.entries(gradientsOn(block, effects)))
          effects.write(gradientOf(name), tf.add(effects.read(gradientOf(name)), gradient));
        return {};
      };
      const isWhole = rows <= blockSize;
      const step: Program = (scalars, effects) => {
        const { read, write } = effects;
        const gradients = isWhole
          ? gradientsOn({ features: read('features'), labels: read('labels') }, effects)
          : mapValues(weights, (_, name) => read(gradientOf(name)));
        for (const [name, gradient] of Object.entries(gradients)) {
          updateWeight(adam, effects, name, { gradient, scalars, decays: name === 'weight' });
          if (!isWhole) write(gradientOf(name), tf.zerosLike(gradient));
        }
        return {};
      };
      const score: Program = ({ features }, effects) => ({ scores: logits(features, effects) });

      const standardise = standardiser(fit);
      const blocks = blocksOf(fit, blockSize, standardise);
      // A single block stays in the runtime, which may be on a GPU.
      const [data] = isWhole ? blocks : [{}];
      const variables = { ...weights, ...Object.fromEntries(state), ...data };
      const session = runtime.open(variables, { constants: Object.keys(data) });
      try {
        for (const done of range(steps)) {
          if (!isWhole) for (const block of blocks) await session.run(accumulate, { ...block });
          await session.run(step, mapValues(adam.scalars(rateAt(done), done + 1), scalar));
        }
        return await accuracies(tests, CHUNK_SIZE, standardise, async (features) => {
          const { scores } = await session.run(score, { features });
          return range(scores.shape[0]).map((row) => argMax(rowOf(scores, row)));
        });
      } finally {
        session.close();
      }
    },
  }),
});

const toUnitRows: Prepare = (features) => {
  for (let row = 0; row < features.shape[0]; row++) {
    const values = rowOf(features, row) as Float32Array;
    const length = Math.sqrt(values.reduce((total, value) => total + value * value, 0)) || 1;
    for (let at = 0; at < values.length; at++) values[at] /= length;
  }
};

interface Neighbour {
  similarity: number;
  label: number;
}

/** Adds a block's samples to the `k` nearest so far, of which the nearest is first. Of equal ones, the earlier. */
function keepNearest(nearest: Neighbour[], similarities: Values, labels: Values, k: number): void {
  for (let at = 0; at < similarities.length; at++) {
    const similarity = similarities[at];
    if (nearest.length === k && !(similarity > nearest[k - 1].similarity)) continue;
    const place = nearest.findLastIndex((other) => other.similarity >= similarity) + 1;
    nearest.splice(place, 0, { similarity, label: labels[at] });
    nearest.length = Math.min(nearest.length, k);
  }
}

/** One pass over the known samples serves this many chunks, so that reading them costs little beside the products. */
const MOST_CHUNKS_IN_PASS = 16;

evaluators.define({
  type: 'knn',
  version: 1,
  description:
    'A vote of the nearest samples by cosine similarity, each weighted by `exp(similarity / temperature)`. Reports `accuracy`.',
  options: {
    k: count.default(5).describe('How many neighbours vote.'),
    temperature: positive.default(0.1).describe('The lower it is, the more the nearest neighbour counts.'),
  },
  create: ({ k, temperature }) => ({
    reports: { accuracy: 'max' },
    usesBlocks: true,
    async evaluate({ fit, tests, classes, blockSize, runtime }) {
      const score: Program = ({ features, known }) => ({ scores: tf.matMul(features, known, false, true) });
      const vote = (nearest: readonly Neighbour[]): number => {
        const votes = new Float64Array(classes);
        for (const { similarity, label } of nearest)
          votes[label] += Math.exp((similarity - nearest[0].similarity) / temperature);
        return argMax(votes);
      };
      const blocks = blocksOf(fit, blockSize, toUnitRows);
      const session = runtime.open({});
      async function classify(features: NdArray): Promise<number[]> {
        const nearest = range(features.shape[0]).map((): Neighbour[] => []);
        for (const { features: known, labels } of blocks) {
          for (const rows of chunks(range(nearest.length), CHUNK_SIZE)) {
            const { scores } = await session.run(score, { features: takeRows(features, rows), known });
            for (const [at, row] of rows.entries())
              keepNearest(nearest[row], rowOf(scores, at), labels.values, k);
          }
        }
        return nearest.map(vote);
      }
      const size = CHUNK_SIZE * Math.min(MOST_CHUNKS_IN_PASS, Math.ceil(blockSize / CHUNK_SIZE));
      try {
        return await accuracies(tests, size, toUnitRows, classify);
      } finally {
        session.close();
      }
    },
  }),
});
