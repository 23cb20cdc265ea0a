// Probes: evaluators that judge a model by what a simple classifier can do with its features.
import { chunks, mapValues, mean, range } from '../../common/collections.ts';
import { count, nonNegative, positive } from '../../common/schema.ts';
import type { Effects, Program, Session } from '../../compute/program.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { valueAndGradients } from '../../compute/trace/gradients.ts';
import {
  argMax,
  floats,
  type NdArray,
  rowOf,
  scalar,
  takeRows,
  type Values,
  zeros,
} from '../../tensors/arrays.ts';
import { losses } from '../../training/losses/index.ts';
import { optimizers, slotOf, updateWeight } from '../../training/optimizers/index.ts';
import { evaluators, type Labelled, type Result } from './evaluator.ts';

const ROWS_AT_ONCE = 256;

/** `score` gives a row of numbers for each sample's prepared features, and `decide` the class that such a row stands for. */
async function accuracies(
  session: Session,
  prepare: (features: NdArray) => NdArray,
  score: Program,
  decide: (row: Values) => number,
  tests: readonly Labelled[],
): Promise<Result[]> {
  const results: Result[] = [];
  for (const { features: raw, labels } of tests) {
    const features = prepare(raw);
    let right = 0;
    for (const rows of chunks(range(features.shape[0]), ROWS_AT_ONCE)) {
      const { scores } = await session.run(score, { features: takeRows(features, rows) });
      right += rows.filter((row, index) => decide(rowOf(scores, index)) === labels.values[row]).length;
    }
    results.push({ metrics: { accuracy: right / features.shape[0] } });
  }
  return results;
}

/** Centres each feature, and divides all by their mean deviation, so that no dead feature is blown up. */
function standardiser({ shape: [rows, width], values }: NdArray): (features: NdArray) => NdArray {
  const [centre, variance] = [new Float64Array(width), new Float64Array(width)];
  for (let at = 0; at < values.length; at++) centre[at % width] += values[at] / rows;
  for (let at = 0; at < values.length; at++)
    variance[at % width] += (values[at] - centre[at % width]) ** 2 / rows;
  const deviation = mean(Array.from(variance, Math.sqrt)) || 1;
  const standardise = (value: number, at: number): number => (value - centre[at % width]) / deviation;
  return (features) => floats(features.shape, (features.values as Float32Array).map(standardise));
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
    async evaluate({ fit, tests, classes, runtime }) {
      const adam = optimizers.create(optimizers.choose({ type: 'adam', weightDecay }));
      const [rows, width] = fit.features.shape;
      // Adam moves every weight by about the rate, so a logit moves more the more features there are.
      const rateAt = (done: number): number => (lr / Math.sqrt(width)) * (1 - done / steps);
      const weights = { weight: zeros([width, classes]), bias: zeros([classes]) };
      const slots = Object.entries(weights).flatMap(([name, { shape }]) =>
        adam.slots.map((slot) => [slotOf(name, slot), zeros(shape)]),
      );
      const crossEntropy = losses.create(losses.choose('crossEntropy')).sum;

      const logits = (features: Tensor, { read }: Effects): Tensor =>
        tf.add(tf.matMul(features, read('weight')), read('bias'));
      const step: Program = (scalars, effects) => {
        const { read } = effects;
        const loss = (): Tensor =>
          crossEntropy(logits(read('features'), effects), read('labels'), {
            views: 1,
            batch: {},
            layers: {},
          });
        const current = mapValues(weights, (_, name) => read(name));
        const { gradients } = valueAndGradients(loss, current, tf.scalar(1 / rows));
        for (const [name, gradient] of Object.entries(gradients))
          updateWeight(adam, effects, name, { gradient, scalars, decays: name === 'weight' });
        return {};
      };
      const score: Program = ({ features }, effects) => ({ scores: logits(features, effects) });

      const standardise = standardiser(fit.features);
      const data = { features: standardise(fit.features), labels: fit.labels };
      const session = runtime.open({ ...weights, ...Object.fromEntries(slots), ...data });
      try {
        for (const done of range(steps))
          await session.run(step, mapValues(adam.scalars(rateAt(done), done + 1), scalar));
        return await accuracies(session, standardise, score, argMax, tests);
      } finally {
        session.close();
      }
    },
  }),
});

function unitRows(features: NdArray): NdArray {
  const unit = zeros(features.shape);
  for (const row of range(features.shape[0])) {
    const values = rowOf(features, row) as Float32Array;
    const length = Math.sqrt(values.reduce((total, value) => total + value * value, 0)) || 1;
    rowOf(unit, row).set(values.map((value) => value / length));
  }
  return unit;
}

/** The positions of the `k` largest values, the largest first. Of equal ones, the earlier. */
function largest(values: Values, k: number): number[] {
  const best: number[] = [];
  for (let at = 0; at < values.length; at++) {
    if (best.length === k && !(values[at] > values[best[k - 1]])) continue;
    best.splice(best.findLastIndex((other) => values[other] >= values[at]) + 1, 0, at);
    best.length = Math.min(best.length, k);
  }
  return best;
}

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
    async evaluate({ fit, tests, classes, runtime }) {
      const score: Program = ({ features }, { read }) => ({
        scores: tf.matMul(features, read('known'), false, true),
      });
      const vote = (similarities: Values): number => {
        const votes = new Float64Array(classes);
        const nearest = largest(similarities, k);
        for (const row of nearest)
          votes[fit.labels.values[row]] += Math.exp(
            (similarities[row] - similarities[nearest[0]]) / temperature,
          );
        return argMax(votes);
      };
      const session = runtime.open({ known: unitRows(fit.features) });
      try {
        return await accuracies(session, unitRows, score, vote, tests);
      } finally {
        session.close();
      }
    },
  }),
});
