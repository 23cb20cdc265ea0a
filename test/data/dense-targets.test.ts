import { expect, test } from 'vitest';
import '../../src/api/bundled-plugins.ts';
import { range } from '../../src/common/collections.ts';
import { augmenter } from '../../src/data/augmentation/augmenter.ts';
import { augmentations } from '../../src/data/augmentation/index.ts';
import { frameSamplers } from '../../src/data/batching/frames.ts';
import { frameSamplerFor } from '../../src/nodes/train-epoch/frames.ts';
import { floats } from '../../src/tensors/arrays.ts';
import { augmenterFor } from '../../src/training/batches.ts';
import { losses } from '../../src/training/losses/index.ts';

const values = (shape) => ({ kind: 'values', shape });
const columnsOf = (targets, image = [6, 8, 1]) => ({
  inputs: { image: values(image) },
  targets: values(targets),
});
const filled = (shape, valueAt) => floats(shape, range(shape.reduce((a, b) => a * b)).map(valueAt));
const noise = (shape) => filled(shape, (at) => Math.sin(at * at + 1));
const make = (choice, columns) => augmenter([augmentations.choose(choice)], 1, columns);

const MOVES = [
  { type: 'flip', probability: 1 },
  { type: 'flip', direction: 'vertical', probability: 0.7 },
  { type: 'crop', padding: 2 },
  { type: 'resizedCrop' },
  { type: 'affine', degrees: 40, shift: 0.2, scale: [0.8, 1.3] },
  { type: 'cutmix' },
];

test.each([...MOVES, { type: 'mixup' }])('under %j, a target that is the input stays the input', (choice) => {
  for (const shape of [
    [6, 8, 1],
    [6, 8],
  ]) {
    const given = { image: noise([4, 6, 8, 1]), targets: noise([4, ...shape]) };
    const { image, targets } = make(choice, columnsOf(shape))(given, [1]);
    expect(image.values).not.toEqual(noise([4, 6, 8, 1]).values);
    expect(targets.values).toEqual(image.values);
  }
});

test.each(MOVES)('under %j, a mask gains no class between its own', (choice) => {
  const mask = () => filled([4, 6, 8, 1], (at) => (at % 5 < 2 ? 0 : 7));
  const { targets } = make(choice, columnsOf([6, 8, 1]))({ image: mask(), targets: mask() }, [1]);
  expect(targets.values).not.toEqual(mask().values);
  expect(new Set(targets.values.map(Math.abs))).toEqual(new Set([0, 7]));
});

test.each([MOVES[0], MOVES[2], MOVES[5]])('under %j, a target of twice the size follows', (choice) => {
  const doubled = ({ values: small }) =>
    filled([4, 12, 16, 1], (at) => small[(at >> 5) * 8 + ((at % 16) >> 1)]);
  const small = noise([4, 6, 8, 1]);
  const { image, targets } = make(choice, columnsOf([12, 16, 1]))(
    { image: small, targets: doubled(small) },
    [1],
  );
  expect(targets.values).toEqual(doubled(image).values);
});

test("a video's masks follow its frames", () => {
  const columns = { inputs: { array: values([3, 6, 8, 1]) }, targets: values([3, 6, 8, 1]) };
  const augment = augmenterFor({ augment: MOVES.map(augmentations.choose), views: 1 }, columns);
  const { array, targets } = augment({ array: noise([2, 3, 6, 8, 1]), targets: noise([2, 3, 6, 8, 1]) }, [1]);
  expect(targets.values).toEqual(array.values);
  expect(augment.movesTargets).toBe(true);
});

test('targets that are no pictures, and changes that move nothing, keep their keys', () => {
  const blurred = make('blur', columnsOf([6, 8, 1]));
  expect(blurred({ image: noise([2, 6, 8, 1]), targets: noise([2, 6, 8, 1]) }, [1]).targets).toEqual(
    noise([2, 6, 8, 1]),
  );
  const marks = [
    blurred,
    make('mixup', columnsOf([6, 8, 1])),
    make('flip', columnsOf([3])),
    make('flip', columnsOf([6, 8])),
  ];
  expect(marks.map(({ movesTargets }) => movesTargets)).toEqual([undefined, undefined, undefined, true]);
});

test.each([[[5, 2]], [[1, 6, 8]], [[48]]])(
  'a target of shape %j cannot be moved, and is refused',
  (shape) => {
    expect(() => make('flip', columnsOf(shape))).toThrow('cannot be moved with them');
  },
);

test('an augmentation that does not say what it moves is refused with such targets', () => {
  const each = ({ values: pixels }) => void pixels.reverse();
  augmentations.define({ type: 'turn', version: 1, description: '', options: {}, create: () => ({ each }) });
  expect(() => make('turn', columnsOf([6, 8, 1]))).toThrow('cannot tell how turn moves them');
  expect(() => make('turn', columnsOf([2]))).not.toThrow();
});

test('frames are not drawn away from their own targets', () => {
  const output = {
    eachFrame: true,
    columns: { inputs: { array: values([3, 6, 8, 1]) }, targets: values([3, 2]) },
  };
  const settle = (sampler) => () =>
    frameSamplerFor(frameSamplers.choose(sampler), losses.choose('mse'), output);
  expect(settle('uniform')).toThrow('Each frame has a target');
  expect(settle('even')).not.toThrow();
  expect(
    augmenterFor({ augment: [augmentations.choose('flip')], views: 1 }, output.columns).movesTargets,
  ).toBeUndefined();
});
