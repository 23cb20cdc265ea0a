// Which samples share a batch, and how batches are augmented.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { chunks, mean, range, sum } from '../../src/common/collections.ts';
import { randomStream } from '../../src/common/random.ts';
import { applyTo, augmenter } from '../../src/data/augmentation/augmenter.ts';
import { augmentations } from '../../src/data/augmentation/index.ts';
import { batchSizes } from '../../src/data/batching/index.ts';
import { floats, ints, rowOf } from '../../src/tensors/arrays.ts';
import { epochSpans } from '../../src/training/epoch-spans.ts';
import { classes, numbers } from '../support/networks.ts';
import { casesOf, expectClose, floatsOf } from '../support/numbers.ts';

test.each(casesOf('values/batching'))('$name is matched', ({ options, inputs, expected }) => {
  const limits = {
    maxTokens: options.max_tokens ?? undefined,
    batchSize: options.max_sentences ?? undefined,
    batchMultiple: options.required_batch_size_multiple,
  };
  expect(batchSizes(inputs.lengths, limits)).toEqual(expected.batches.map((batch) => batch.length));
});

test('batches hold every sample once, and none is over a limit', () => {
  const upTo = (max) => fc.integer({ min: 1, max });
  const limits = fc.record({
    maxTokens: fc.integer({ min: 20, max: 200 }),
    batchSize: upTo(30),
    batchMultiple: upTo(8),
  });
  const holds = (lengths, given) => {
    const left = [...lengths];
    for (const size of batchSizes(lengths, given)) {
      expect(size).toBeLessThanOrEqual(given.batchSize);
      expect(size * Math.max(...left.splice(0, size))).toBeLessThanOrEqual(given.maxTokens);
    }
    expect(left).toEqual([]);
  };
  fc.assert(fc.property(fc.array(upTo(20), { maxLength: 80, size: 'max' }), limits, holds), {
    seed: 1,
    numRuns: 200,
  });
});

test.each([
  ['a list by epoch', { accumulate: [1, 4], epochs: 3 }, ['10 in 10', '10 in 3', '10 in 3']],
  ['maxUpdates within an epoch', { accumulate: [2], maxUpdates: 7 }, ['10 in 5', '4 in 2']],
  ['shards', { shards: 3, epochs: 4 }, ['3 in 3', '3 in 3', '4 in 4', '3 in 3']],
  [
    'updatesPerEpoch',
    { accumulate: [2], updatesPerEpoch: 8, maxUpdates: 20 },
    ['16 in 8', '16 in 8', '8 in 4'],
  ],
])('ten batches a pass are shared out by %s', (_, pacing, wanted) => {
  const spans = [...epochSpans({ accumulate: [1], shards: 1, ...pacing }, 10)];
  expect(spans.map(({ batches, updates }) => `${batches} in ${updates}`)).toEqual(wanted);
});

describe('an augmentation', () => {
  const [{ image, changed }] = casesOf('torch/images');
  const HIGHEST = () => 1 - 1e-9;

  test.each([
    ['brightness', { type: 'colour', brightness: 0.4 }],
    ['contrast', { type: 'colour', contrast: 0.4 }],
    ['saturation', { type: 'colour', saturation: 0.4 }],
    ['hue', { type: 'colour', hue: 0.2 }],
    ['horizontal', 'flip'],
    ['vertical', { type: 'flip', direction: 'vertical' }],
    ['crop', { type: 'crop', padding: 2 }],
    ['rotate', { type: 'affine', degrees: 25 }],
    ['scale', { type: 'affine', scale: [1, 1.3] }],
  ])("at its strongest is torchvision's: %s", (name, choice) => {
    const { values } = floatsOf(image);
    applyTo(
      { height: 4, width: 5, channels: 3, values },
      augmentations.create(augmentations.choose(choice)),
      HIGHEST,
    );
    // torchvision weighs red by 0.2989, and not by 0.299.
    expectClose(values, changed[name], 1e-4);
  });

  test('resizedCrop shows a part of the image, and never what lies outside it', () => {
    const crop = augmentations.create(
      augmentations.choose({ type: 'resizedCrop', area: [0.25, 0.25], aspect: [1, 1] }),
    );
    const random = randomStream(1);
    for (const _ of range(20)) {
      const values = Float32Array.from({ length: 64 }, (_, at) => 1 + (at % 8));
      applyTo({ height: 8, width: 8, channels: 1, values }, crop, random);
      expect(values[4] - values[3]).toBeCloseTo(0.5);
      expect(Math.min(...values)).toBeGreaterThanOrEqual(1);
    }
  });

  const columns = { inputs: { image: numbers(6, 6, 1) }, targets: classes(4) };
  const augment = (choices, key, views = 1) => {
    // Each image is filled with its class.
    const batch = {
      image: floats(
        [4, 6, 6, 1],
        range(144).map((at) => Math.floor(at / 36)),
      ),
      targets: ints([4], range(4)),
    };
    return augmenter(choices.map(augmentations.choose), views, columns)(batch, key);
  };

  test.each([['mixup'], ['cutmix'], ['mixup', 'cutmix']].map((choices) => [choices]))(
    '%j blends the targets as it does the pixels',
    (choices) => {
      const shares = range(40).map((position) => {
        const { image: pixels, targets } = augment(choices, [position]);
        const rows = chunks([...targets.values], 4);
        expectClose(rows.map(sum), [1, 1, 1, 1]);
        expectClose(
          rows.map((row) => sum(row.map((share, label) => share * label))),
          range(4).map((row) => mean([...rowOf(pixels, row)])),
        );
        return rows[0][0];
      });
      expect(Math.min(...shares)).toBeLessThan(0.6);
      expect(Math.max(...shares)).toBeGreaterThan(0.8);
    },
  );

  test('repeats itself at one position, and differs between positions and between views', () => {
    const at = (position) => augment([{ type: 'affine', shift: 0.3 }], [1, position], 2);
    expect(at(1)).toEqual(at(1));
    expect(at(2).image).not.toEqual(at(1).image);
    expect([...at(1).targets.values]).toEqual([0, 1, 2, 3, 0, 1, 2, 3]);
    expect(rowOf(at(1).image, 7)).not.toEqual(rowOf(at(1).image, 3));
  });

  test('is applied to its share of the samples', () => {
    const rows = range(100).map((position) =>
      augment([{ type: 'affine', scale: [0.5, 0.5], probability: 0.25 }], [position]),
    );
    expect(mean(rows.map(({ image: { values } }) => +(values[143] === 0)))).toBeCloseTo(0.25, 0.8);
  });

  test('of colours refuses numbers that it would clip', () => {
    expect(() => augment([{ type: 'colour', contrast: 0.1 }], [1])).toThrow('needs pixels from 0 to 1');
  });
});
