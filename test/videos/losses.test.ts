// The losses on videos and their gradients, against XIRL's, and against their formulas where it has no case.
import { describe, expect, test } from 'vitest';
import '../../src/api/bundled-plugins.ts';
import { mean, range, sum } from '../../src/common/collections.ts';
import { randomStream } from '../../src/common/random.ts';
import { tf } from '../../src/compute/tf.ts';
import { valueAndGradients } from '../../src/compute/trace/gradients.ts';
import { losses } from '../../src/training/losses/index.ts';
import { casesOf, compute, expectClose, floatsOf, intsOf, RUNTIMES } from '../support/numbers.ts';

const lossNamed = (choice) => losses.create(losses.choose(choice));
const squaredDistance = (a, b) => sum(a.map((value, at) => (value - b[at]) ** 2));
const softmax = (logits) => logits.map((logit) => Math.exp(logit) / sum(logits.map(Math.exp)));

const TCC_CASES = casesOf('values/losses', /^xirl\/tcc/);

function tccOf(options) {
  const kind = options.loss_type.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  return {
    type: 'tcc',
    kind,
    similarity: options.similarity_type,
    temperature: options.temperature,
    normalizeIndices: kind === 'classification' || options.normalize_indices,
    labelSmoothing: options.label_smoothing,
    varianceLambda: options.variance_lambda,
    huberDelta: options.huber_delta,
  };
}

const timesOf = ({ idxs, seq_lens }) => ({ frameNumbers: floatsOf(idxs), videoLengths: floatsOf(seq_lens) });

/** `cycles` are [start, ...videos]. */
const asDrawn = (cycles) => ({
  cycleStarts: intsOf(cycles.map(([start]) => [start])),
  ...Object.fromEntries(
    range(cycles[0].length - 1).map((stop) => [
      `cycleStop${stop}`,
      intsOf(cycles.map((cycle) => cycle[stop + 1])),
    ]),
  ),
});

describe.each(RUNTIMES)('on %s', (runtime) => {
  function differentiate(choice, embs, batch = {}, unitLength = false) {
    const program = ({ output, reconstruction, ...given }) => {
      const context = { views: 1, batch: given, layers: { reconstruction }, unitLength };
      const mean = () => tf.div(lossNamed(choice).sum(output, undefined, context), embs.length);
      const { value, gradients } = valueAndGradients(mean, { output });
      return { loss: value, grad: gradients.output };
    };
    return compute(runtime, program, { output: floatsOf(embs), ...batch });
  }

  function expectMatch(found, expected) {
    expectClose(found.loss, expected.loss, 1e-5);
    // As a share of the largest, since some gradients are far below 1.
    const largest = Math.max(...expected.grad.flat(9).map(Math.abs));
    const scaled = (values) => values.map((value) => value / largest);
    expectClose(scaled(found.grad.values), scaled(expected.grad.flat(9)), 1e-5, 'gradients');
  }

  test.each(TCC_CASES)('$name is matched', async ({ options, inputs, expected }) => {
    expectMatch(
      await differentiate(tccOf(options), inputs.embs, timesOf(inputs), options.normalize_embeddings),
      expected,
    );
  });

  test.each(TCC_CASES.filter(({ name }) => name.endsWith('l2-normidx')))(
    'stochastic matching that draws every cycle once gives $name',
    async ({ options, inputs, expected }) => {
      const videos = range(inputs.embs.length);
      const cycles = videos.flatMap((from) =>
        videos.flatMap((to) => (from === to ? [] : inputs.embs[0].map((_, start) => [start, from, to]))),
      );
      const batch = { ...timesOf(inputs), ...asDrawn(cycles) };
      expectMatch(await differentiate({ ...tccOf(options), cycleLength: 2 }, inputs.embs, batch), expected);
    },
  );

  test('a longer cycle takes a soft neighbour in each of its videos in turn', async () => {
    const { inputs } = TCC_CASES.find(({ name }) => name.endsWith('regression_mse-l2-normidx'));
    const { embs, idxs, seq_lens } = inputs;
    const cycles = [
      [1, 0, 2, 1],
      [3, 2, 0, 1],
      [0, 1, 0, 2],
    ];
    const shares = (query, video) =>
      softmax(embs[video].map((frame) => -squaredDistance(query, frame) / (3 * 0.05)));
    const errors = cycles.map(([start, home, ...away]) => {
      const arrived = away.reduce(
        (query, video) =>
          query.map((_, at) =>
            sum(shares(query, video).map((share, frame) => share * embs[video][frame][at])),
          ),
        embs[home][start],
      );
      const landed = sum(shares(arrived, home).map((share, frame) => share * idxs[home][frame]));
      return ((landed - idxs[home][start]) / seq_lens[home]) ** 2;
    });
    const choice = { type: 'tcc', temperature: 0.05, cycleLength: 3 };
    expectClose(
      (await differentiate(choice, embs, { ...timesOf(inputs), ...asDrawn(cycles) })).loss,
      mean(errors),
      1e-6,
    );
  });

  test("smoothing leaves a target that sums to 1, unlike XIRL's", async () => {
    const embs = [
      [
        [0, 0],
        [1, 0],
        [2, 1],
      ],
      [
        [0, 1],
        [1, 1],
        [3, 1],
      ],
    ];
    const times = timesOf({
      idxs: [
        [0, 2, 5],
        [1, 4, 9],
      ],
      seq_lens: [6, 10],
    });
    const found = await differentiate({ type: 'tcc', kind: 'classification', temperature: 1 }, embs, times);
    expectClose(found.loss, 0.839835, 1e-6);
  });

  test('a cycle that is sure of its frame has a finite variance loss', async () => {
    const video = [[0], [50], [100]];
    const times = timesOf({
      idxs: [
        [0, 1, 2],
        [0, 1, 2],
      ],
      seq_lens: [3, 3],
    });
    const { loss, grad } = await differentiate(
      { type: 'tcc', kind: 'regressionMseVar' },
      [video, video],
      times,
    );
    expect([...loss.values, ...grad.values].every(Number.isFinite)).toBe(true);
  });

  test.each(casesOf('values/losses', /^xirl\/lifs/))(
    '$name is matched',
    async ({ options, inputs, expected }) => {
      expectMatch(
        await differentiate({ type: 'lifs', ...options, reconstruction: 0 }, inputs.embs),
        expected,
      );
    },
  );

  test('lifs compares a reconstruction with the frame resized bilinearly', async () => {
    // Shrunk to one pixel, a frame of 4 × 4 is the mean of its middle four: 7.5 here, and 15 in the second video.
    const frame = (gain) => range(4).map((y) => range(4).map((x) => [gain * (4 * y + x)]));
    const batch = {
      array: floatsOf([[frame(1)], [frame(2)]]),
      reconstruction: floatsOf([[[[[7]]]], [[[[13]]]]]),
    };
    const { loss } = await differentiate({ type: 'lifs', reconstruction: 2 }, [[[1]], [[1]]], batch);
    expectClose(loss, 2 * mean([0.5 ** 2, 2 ** 2]));
  });

  test.each(casesOf('values/losses', /^xirl\/tcn/))(
    '$name is matched',
    async ({ options, inputs, expected }) => {
      const throughBatch = (drawn) =>
        intsOf(
          drawn.map((rows, video) => rows.map((row) => row.map((frame) => video * rows.length + frame))),
        );
      const batch = { positives: throughBatch(inputs.positives), negatives: throughBatch(inputs.negatives) };
      expectMatch(
        await differentiate({ type: 'tcn', temperature: options.temperature }, inputs.embs, batch),
        expected,
      );
    },
  );

  test('tcnCrossEntropy has each of the first frames pick its anchor among the last', async () => {
    const video = [
      [0, 1],
      [2, 0],
      [0.5, 1],
      [1, 0],
    ];
    const each = range(2).map(
      (at) => -Math.log(softmax(video.slice(2).map((anchor) => -squaredDistance(video[at], anchor) / 2))[at]),
    );
    expectClose(
      (await differentiate({ type: 'tcnCrossEntropy', temperature: 2 }, [video, video])).loss,
      mean(each),
    );
  });

  test('goalClassifier takes the first frame for the goal', async () => {
    const surprise = (logit) => Math.log1p(Math.exp(-logit));
    const { loss } = await differentiate('goalClassifier', [
      [[2], [1], [-3]],
      [[-1], [0], [4]],
    ]);
    expectClose(loss, mean([2, -1, 3, -1, 0, -4].map(surprise)));
  });
});

test('tcn draws partners of the same video: positives at the radius, and every negative beyond it', () => {
  const loss = lossNamed({ type: 'tcn', positiveRadius: 2, negativeRadius: 3, pairs: 60 });
  const { positives, negatives } = loss.videos.draw(randomStream(1), 2, 8);
  const of = ({ values }, anchor) =>
    [...new Set(values.slice(60 * anchor, 60 * anchor + 60))].sort((a, b) => a - b);
  expect([0, 4, 9, 15].map((anchor) => of(positives, anchor))).toEqual([
    [0, 2],
    [2, 6],
    [8, 11],
    [13, 15],
  ]);
  expect([0, 4, 9, 15].map((anchor) => of(negatives, anchor))).toEqual([
    [4, 5, 6, 7],
    [0],
    [13, 14, 15],
    [8, 9, 10, 11],
  ]);
});

test('stochastic matching draws a cycle for each frame, through distinct videos', () => {
  const drawn = lossNamed({ type: 'tcc', cycleLength: 3 }).videos.draw(randomStream(1), 4, 10);
  const ways = range(40).map((cycle) => range(3).map((stop) => drawn[`cycleStop${stop}`].values[cycle]));
  expect(ways.map((way) => new Set(way).size)).toEqual(Array(40).fill(3));
  expect(new Set(ways.map(([home]) => home))).toEqual(new Set(range(4)));
  expect([Math.min(...drawn.cycleStarts.values), Math.max(...drawn.cycleStarts.values)]).toEqual([0, 9]);
});
