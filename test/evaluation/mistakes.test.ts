import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { chunks, range } from '../../src/common/collections.ts';
import { allKeys, readRecord } from '../../src/engine/store/records.ts';
import { mistakeFinder } from '../../src/evaluation/mistakes/finder.ts';
import { packMistakes, unpackMistakes } from '../../src/evaluation/mistakes/mistakes.ts';
import { floats, ints } from '../../src/tensors/arrays.ts';
import { basics, inProcessProject } from '../support/in-process.ts';
import { numbers } from '../support/networks.ts';
import { floatsOf, intsOf } from '../support/numbers.ts';

/** The samples are numbered from 100. */
function find(column, shape, loss, output, targets) {
  const finder = mistakeFinder({ shape, columns: { targets: column } }, { type: loss });
  for (const rows of chunks(range(output.length), 3)) {
    const [scores, wanted] = [output, targets].map((all) => rows.map((row) => all[row]));
    const batch = { output: floatsOf(scores), targets: (column.names ? intsOf : floatsOf)(wanted) };
    const samples = rows.map((row) => 100 + row);
    finder.add(batch, samples, output.length);
  }
  return finder.result();
}

test('the worst classifications are those that are surest of a wrong class', () => {
  const pets = { kind: 'classes', names: ['cat', 'dog'] };
  expect(
    find(pets, [1], 'binaryCrossEntropy', [[Math.log(3)], [-2], [-Math.log(9)], [1]], [0, 0, 1, 1]),
  ).toEqual({
    samples: 4,
    worst: [
      { sample: 102, wanted: 'dog', predicted: 'cat', probability: 0.9 },
      { sample: 100, wanted: 'cat', predicted: 'dog', probability: 0.75 },
    ],
    classCount: 2,
    classes: pets.names.map((name) => ({ name, hits: 1, predicted: 2, actual: 2 })),
    confusion: {
      names: pets.names,
      totals: [2, 2],
      counts: [
        [1, 1],
        [1, 1],
      ],
    },
  });
});

test('tags are counted by word, without padding, and labels each on their own', () => {
  const [a, b] = [
    [1, 0],
    [0, 1],
  ];
  const tags = { kind: 'tags', names: ['O', 'PER'] };
  expect(
    find(
      tags,
      [-1, 2],
      'crossEntropy',
      [
        [a, b, b],
        [a, a, a],
      ],
      [
        [0, 1, -1],
        [1, 1, -1],
      ],
    ),
  ).toMatchObject({
    worst: [{ sample: 101, wanted: 'PER', predicted: 'O', wrong: [2, 2] }],
    confusion: {
      counts: [
        [1, 0],
        [2, 1],
      ],
    },
  });
  expect(
    find(
      numbers(2),
      [2],
      'binaryFocal',
      [
        [3, -1],
        [-1, -1],
      ],
      [a, b],
    ),
  ).toMatchObject({
    worst: [{ sample: 101, wanted: '1', predicted: 'none' }],
    classes: [
      { hits: 1, predicted: 1, actual: 1 },
      { hits: 0, predicted: 0, actual: 1 },
    ],
  });
});

test('a regression keeps a bounded, even sample of its points, and its largest errors', () => {
  const targets = range(900).map((value) => [value]);
  const output = targets.map(([value]) => [value + (value === 7 ? -50 : value / 100)]);
  const { points, worst } = find(numbers(1), [1], 'mse', output, targets);
  expect(points[0].map(([wanted]) => wanted)).toEqual(range(300).map((at) => 3 * at));
  expect(worst.map(({ sample }) => sample - 100)).toEqual([7, ...range(11).map((at) => 899 - at)]);
  expect(worst[0]).toMatchObject({ wanted: '7', predicted: '-43' });
});

test('of 1,500 classes, the worst are kept, in a few kilobytes', () => {
  const [count, output] = [1500, new Float32Array(1500 ** 2)];
  for (const label of range(count)) output[label * count + (label < 1490 ? label : 3)] = 1;
  const names = range(count).map((label) => `class ${label}`);
  const finder = mistakeFinder(
    { shape: [count], columns: { targets: { kind: 'classes', names } } },
    { type: 'focal' },
  );
  finder.add(
    { output: floats([count, count], output), targets: ints([count], range(count)) },
    range(count),
    count,
  );
  const found = finder.result();
  expect([found.classCount, found.classes.length, found.classes.at(-1).name]).toEqual([
    count,
    1000,
    names[1499],
  ]);
  expect(found.confusion.names).toEqual([...names.slice(0, 20), ...names.slice(1490)]);
  expect(found.confusion.counts[29][3]).toBe(1);
  expect(packMistakes([found]).mistakes.length).toBeLessThan(6000);
});

test("validate keeps each split's mistakes in its record, and gives no output for them", async () => {
  const both = {
    type: 'validate',
    model: 'train',
    data: 'data',
    split: ['train', 'valid'],
    metrics: 'confusion',
  };
  const run = await inProcessProject().run(basics({ both }));
  expect(Object.keys(run.step('both@1').outputs)).toEqual(['train.confusion', 'valid.confusion']);
  const found = allKeys(run.store).flatMap((key) => unpackMistakes(readRecord(run.store, key).facts) ?? []);
  const wanted = ['train', 'valid'].map((split) =>
    readFileSync(run.path('both@1', `${split}.confusion`), 'utf8'),
  );
  expect(found.map(({ confusion }) => confusion.counts)).toEqual(
    wanted.map((text) => JSON.parse(text).counts),
  );
});
