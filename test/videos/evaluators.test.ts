// The evaluators of videos, against XIRL's, and on videos whose answers are plain.
import sharp from 'sharp';
import { expect, test } from 'vitest';
import '../../src/api/bundled-plugins.ts';
import { range } from '../../src/common/collections.ts';
import { randomStream } from '../../src/common/random.ts';
import { evaluators } from '../../src/evaluation/evaluators/index.ts';
import { everyNth, kendallsTau, nearestFrames, spearman } from '../../src/xirl/evaluators/measures.ts';
import { principalPlane } from '../../src/xirl/evaluators/pictures.ts';
import { casesOf, expectClose, floatsOf } from '../support/numbers.ts';

/** A frame's one grey pixel is a tenth of its number. */
const videoOf = (frames, name) => ({
  class: name,
  features: floatsOf(frames.map((frame) => [frame].flat())),
  pixels: (picks) => floatsOf(picks.map((frame) => [[[frame / 10]]])),
});
const evaluate = (choice, videos, fit = []) =>
  evaluators.create(evaluators.choose(choice)).evaluate({ videos, fit, random: randomStream(1) });

test.each(casesOf('values/evaluators', /^xirl\/kendall/))(
  '$name is matched',
  ({ options, inputs, expected }) => {
    const videos = inputs.embs.map((frames) => videoOf(frames));
    const { metrics } = evaluate({ type: 'kendallsTau', ...options }, videos);
    expectClose(metrics.tau, expected.value, 1e-8);
    expectClose(
      metrics.dropped,
      expected.pair_taus.filter((tau) => tau === null).length / expected.pair_taus.length,
    );

    const frames = videos.map(({ features }) => everyNth(features, options.stride));
    const taus = frames.flatMap((from) =>
      frames.filter((to) => to !== from).map((to) => kendallsTau(nearestFrames(options.distance, from, to))),
    );
    expectClose(
      taus.map((tau) => (Number.isNaN(tau) ? 9 : tau)),
      expected.pair_taus.map((tau) => tau ?? 9),
      1e-8,
    );
  },
);

test.each(casesOf('values/evaluators', /^xirl\/.*cycle/))(
  '$name is matched',
  ({ name, options, inputs, expected }) => {
    const choice = { type: 'cycleConsistency', ways: name.includes('three') ? 3 : 2, ...options };
    expectClose(
      evaluate(
        choice,
        inputs.embs.map((frames) => videoOf(frames)),
      ).metrics.share,
      expected.value,
      1e-8,
    );
  },
);

const [RISING, FALLING] = [range(9), range(9).reverse()];

test('a stride leaves perfect cycles perfect', () => {
  const videos = [videoOf(RISING), videoOf(RISING)];
  expect(evaluate({ type: 'cycleConsistency', stride: 3 }, videos).metrics.share).toBe(1);
});

test('tau within classes cannot see that they disagree, and tau across them does', () => {
  const videos = [
    ...range(3).map(() => videoOf(RISING, 'a')),
    ...range(2).map(() => videoOf(RISING, 'b')),
    ...range(2).map(() => videoOf(FALLING, 'c')),
  ];
  const tau = (options) => evaluate({ type: 'kendallsTau', stride: 1, ...options }, videos).metrics.tau;
  expectClose(
    [tau({}), tau({ heldOut: 'c' }), tau({ heldOut: 'b' }), tau({ heldOut: 'c', pairs: 'within' })],
    [1, -1, 0.2, 1],
  );
  expectClose(tau({ pairs: 'across' }), (0 + 0.2 - 1) / 3);
});

test('the goal comes from the fit videos of the other classes, whose first frames get -1', () => {
  const fit = [
    videoOf(
      [
        [0, 0],
        [3, 3],
      ],
      'a',
    ),
    videoOf(
      [
        [0, 0],
        [3, 5],
      ],
      'b',
    ),
    videoOf(
      [
        [0, 0],
        [90, 90],
      ],
      'c',
    ),
  ];
  const videos = [
    videoOf(
      [
        [-3, -4],
        [0, 0],
        [3, 3],
      ],
      'c',
    ),
    videoOf(
      [
        [3, 4],
        [0, 0],
      ],
      'a',
    ),
  ];
  const { metrics, files } = evaluate({ type: 'reward', heldOut: 'c' }, videos, fit);
  expectClose([metrics.first, metrics.last, metrics.spearman], [-2, -0.2, 1]);
  expect(files['curves.svg'].match(/<polyline/g)).toHaveLength(1);
  expect(() => evaluate({ type: 'reward', heldOut: 'c' }, videos, fit.slice(2))).toThrow(
    'none is left to set the goal',
  );
});

test('a reward can be a cosine distance, or the sigmoid of a logit', () => {
  const turning = [
    videoOf([
      [0, 2],
      [-1, 0],
      [5, 0],
    ]),
  ];
  expectClose(
    Object.values(evaluate({ type: 'reward', from: 'cosine' }, turning, turning).metrics),
    [0.5, -1, 0],
  );
  const { metrics } = evaluate({ type: 'reward', from: 'logit' }, [videoOf([0, Math.log(3)])]);
  expectClose([metrics.first, metrics.last], [0.5, 0.75]);
});

test("Spearman's correlation gives ties their mean rank, and a constant 0", () => {
  expectClose([spearman([0, 0, 1, 3, 2]), spearman([4, 4, 4])], [8.5 / Math.sqrt(95), 0], 1e-9);
});

test('the principal plane is that of the widest spread', () => {
  const rows = [
    [3, 3, 0],
    [-3, -3, 0],
    [0, 0, 2],
    [0, 0, -2],
    [0.1, -0.1, 0],
    [-0.1, 0.1, 0],
  ];
  const points = principalPlane(
    rows.map((row) => row.map((value) => value + 7)),
    randomStream(1),
  );
  expectClose(points.flat().map(Math.abs), [Math.sqrt(18), 0, Math.sqrt(18), 0, 0, 2, 0, 2, 0, 0, 0, 0]);
});

test('nearestFrames draws the held-out video above the frames that are nearest to it', async () => {
  const videos = [videoOf(RISING, 'a'), videoOf([8, 6, 0], 'b')];
  const { files } = evaluate({ type: 'nearestFrames', frames: 3, heldOut: 'b' }, videos);
  const { data, info } = await sharp(files['frames.png']).raw().toBuffer({ resolveWithObject: true });
  const frameAt = (row, column) => {
    const [y, x] = [((row + 0.5) * info.height) / 2, ((column + 0.5) * info.width) / 3].map(Math.floor);
    return Math.round(data[3 * (y * info.width + x)] / 25.5);
  };
  expect(range(2).map((row) => range(3).map((column) => frameAt(row, column)))).toEqual([
    [0, 1, 2],
    [8, 6, 0],
  ]);
});

test('a chart of collapsed features, with markup in a name, is still a picture', async () => {
  const { files } = evaluate('embeddings', [
    videoOf(
      [
        [1, 1],
        [1, 1],
      ],
      'a<b&c',
    ),
    videoOf([[1, 1]], 'd'),
  ]);
  expect(files['paths.svg']).not.toContain('NaN');
  expect((await sharp(Buffer.from(files['paths.svg'])).metadata()).width).toBe(560);
});
