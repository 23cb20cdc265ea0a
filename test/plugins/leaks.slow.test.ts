// The check for leaks follows samples through a plugin's nodes.
import { expect, test } from 'vitest';
import { CLUSTER_DATA } from '../support/data.ts';
import { BASE, projectOf, slices, training, validate } from './support.ts';

const RESEEDED = { ...CLUSTER_DATA, splitSeed: 2 };
const onPart = { train: training('net', 'part') };

test.each([
  [
    'slices that overlap',
    {
      ...onPart,
      part: slices('data', { train: ['train', 0, 20], valid: ['train', 15, 36] }),
      valid: validate('train', 'part'),
    },
    /train trains on 5 samples of data's train that would be scored too/,
  ],
  [
    'a slice of a slice',
    {
      train: training('net', 'second'),
      first: slices('data', { train: ['train', 10, 36], valid: ['train', 0, 16] }),
      second: slices('first', { train: ['train', 4, 26] }),
      valid: validate('train', 'first'),
    },
    /trains on 2 samples of data's train/,
  ],
  [
    'a filter between two holdouts',
    {
      ...onPart,
      other: RESEEDED,
      part: slices('data', { train: ['train', 0, 30] }),
      valid: validate('train', 'other'),
    },
    /\d+ of the 12 samples of other's valid are in data's train/,
  ],
  [
    "a plugin's own scoring",
    { other: RESEEDED, own: { type: 'errors', model: 'train', data: 'other' } },
    /\d+ of the 12 samples of other's valid are in data's train/,
  ],
])('a leak through %s is refused', async (_, nodes, message) => {
  const { status, stderr } = await projectOf({ ...BASE, ...nodes }).pipe('run', 'pipeline.yaml');
  expect([status > 0, stderr]).toEqual([true, expect.stringMatching(message)]);
});

test('slices of one split that share no sample are no leak', async () => {
  const report = await projectOf({
    ...BASE,
    ...onPart,
    part: slices('data', { train: ['train', 0, 20] }),
    rest: slices('data', { valid: ['train', 20, 36] }),
    valid: validate('train', 'rest'),
  }).run();
  expect(report.ran).toContain('valid@1');
});
