// Which frames and which videos a batch holds, and how videos are augmented.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import '../../src/api/bundled-plugins.ts';
import { range } from '../../src/common/collections.ts';
import { randomStream } from '../../src/common/random.ts';
import { augmentations } from '../../src/data/augmentation/index.ts';
import { frameSamplers } from '../../src/data/batching/frames.ts';
import { batchesOfPass, batchesPerPass } from '../../src/data/batching/index.ts';
import { countClasses } from '../../src/data/splits/split.ts';
import { floats, ints, rowOf } from '../../src/tensors/arrays.ts';
import { augmenterFor } from '../../src/training/batches.ts';
import { numbers } from '../support/networks.ts';

const sample = (choice, length, wanted, seed = 1) =>
  frameSamplers.create(frameSamplers.choose(choice))(length, wanted, randomStream(seed));
const outcomes = (...given) => [...new Set(range(200).map((seed) => sample(...given, seed).join('')))].sort();

test.each(frameSamplers.defaults())(
  '$type gives as many frames as are wanted, all within the video',
  ({ type }) => {
    const property = fc.property(
      fc.integer({ min: 1, max: 40 }),
      fc.integer({ min: 1, max: 12 }),
      fc.nat(),
      (length, pairs, seed) => {
        const frames = sample(type, length, 2 * pairs, seed);
        return (
          frames.length === 2 * pairs &&
          frames.every((frame) => Number.isInteger(frame) && frame >= 0 && frame < length)
        );
      },
    );
    fc.assert(property, { seed: 1 });
  },
);

test.each([
  ['even', 9, 3, ['048']],
  [{ type: 'uniform', offset: 1 }, 4, 2, ['12', '13', '23']],
  ['uniform', 2, 4, ['0111']],
  [{ type: 'strided', stride: 2 }, 7, 3, ['024', '135', '246']],
  [{ type: 'strided', randomStart: false }, 6, 3, ['035']],
  ['variableStrided', 10, 4, ['0258']],
  ['window', 5, 3, ['012', '123', '234']],
  [{ type: 'lastAndRandoms', goalFrames: 2 }, 5, 3, ['301', '302', '312', '401', '402', '412']],
  [{ type: 'uniformWithPositives', window: 1 }, 3, 2, ['00', '01', '11', '12', '22']],
])('%j draws from %i frames, %i at a time, just %j', (choice, length, wanted, expected) => {
  expect(outcomes(choice, length, wanted)).toEqual(expected);
});

test('`sameClass` and `dropLast` give the batches that were planned', () => {
  const cases = [
    fc.array(fc.nat(2), { minLength: 1 }),
    fc.integer({ min: 1, max: 4 }),
    fc.boolean(),
    fc.boolean(),
  ];
  const property = fc.property(...cases, (labels, batchSize, sameClass, dropLast) => {
    const batching = { batchSize, sameClass, dropLast, shuffle: true };
    const batches = batchesOfPass(
      { count: labels.length, labels: ints([labels.length], labels) },
      batching,
      [1],
      0,
    );
    expect(batches).toHaveLength(
      batchesPerPass({ count: labels.length, classCounts: countClasses(labels, 3) }, batching),
    );
    expect(new Set(batches.flat()).size).toBe(dropLast ? batches.length * batchSize : labels.length);
    if (sameClass) for (const batch of batches) expect(new Set(batch.map((row) => labels[row])).size).toBe(1);
  });
  fc.assert(property, { seed: 1 });
});

test('an augmentation changes all frames of a video alike, and each video and view in its own way', () => {
  // The second frame of each video is twice its first.
  const values = range(3).flatMap(() => [1, 2].flatMap((gain) => range(64).map((pixel) => gain * pixel)));
  const preparation = { augment: [augmentations.choose({ type: 'affine', degrees: 40 })], views: 2 };
  const augment = augmenterFor(preparation, { inputs: { array: numbers(2, 8, 8, 1) } });
  const batch = augment(
    { array: floats([3, 2, 8, 8, 1], values), videoLengths: floats([3], [5, 6, 7]) },
    [1],
  );
  const videos = range(6).map((row) => [...rowOf(batch.array, row)]);
  for (const video of videos) expect(video.slice(64)).toEqual(video.slice(0, 64).map((value) => 2 * value));
  expect(new Set(videos.map(String)).size).toBe(6);
  expect([...batch.videoLengths.values]).toEqual([5, 6, 7, 5, 6, 7]);
});
