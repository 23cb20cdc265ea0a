// Which of a video's frames a training batch holds. The samplers are XIRL's, and never leave the video.
import * as z from 'zod';
import { mapValues, range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { below, permutation, type Random, type RandomKey, randomStream } from '../../common/random.ts';
import { type Choice, createRegistry } from '../../common/registry.ts';
import { count, countFromZero } from '../../common/schema.ts';
import { concatRows, copyOf, floats, type NdArray, takeRows } from '../../tensors/arrays.ts';
import type { Augment } from '../augmentation/index.ts';
import { type Columns, describeColumn, type ValuesColumn, videoOf } from '../columns.ts';
import { framesToShow, roundToEven } from '../modalities/pictures.ts';
import type { Split } from '../splits/split.ts';
import { type Batch, collator } from './collate.ts';

/** Gives `wanted` frame numbers of a video of `length` frames. */
type FrameSampler = (length: number, wanted: number, random: Random) => number[];

export const frameSamplers = createRegistry<FrameSampler, { count: z.ZodOptional<typeof count> }>(
  'frame sampler',
  { count: count.optional().describe("Frames from each video. Default: the format's `frames`.") },
);

const ascending = (numbers: readonly number[]): number[] => numbers.toSorted((a, b) => a - b);

function stepping(length: number, wanted: number, start: number, stride: number): number[] {
  return range(wanted).map((step) => Math.min(start + step * stride, length - 1));
}

/** Distinct frames, in order. A video with too few gives them all, and repeats its last. */
function distinct(length: number, wanted: number, random: Random): number[] {
  if (wanted >= length) return stepping(length, wanted, 0, 1);
  return ascending(permutation(random, length).slice(0, wanted));
}

frameSamplers.define({
  type: 'even',
  version: 1,
  description: 'Spread evenly from the first frame to the last, with no chance involved.',
  options: {},
  create: () => framesToShow,
});

frameSamplers.define({
  type: 'uniform',
  version: 1,
  description: 'Distinct random frames, in order.',
  options: { offset: countFromZero.default(0).describe('Leaves out this many frames at the start.') },
  create:
    ({ offset }) =>
    (length, wanted, random) => {
      const first = Math.min(offset, length - 1);
      return distinct(length - first, wanted, random).map((frame) => first + frame);
    },
});

frameSamplers.define({
  type: 'strided',
  version: 1,
  description: 'Every so many frames.',
  options: {
    stride: count.default(3),
    randomStart: z.boolean().default(true).describe('Otherwise it starts at the first frame.'),
  },
  create:
    ({ stride, randomStart }) =>
    (length, wanted, random) => {
      const starts = Math.max(1, length - stride * (wanted - 1));
      return stepping(length, wanted, randomStart ? below(random, starts) : 0, stride);
    },
});

frameSamplers.define({
  type: 'variableStrided',
  version: 1,
  description: 'The frames at 0, 1/count, 2/count, … of the length, with no chance involved.',
  options: {},
  create: () => (length, wanted) =>
    range(wanted).map((step) => Math.min(roundToEven((step * length) / wanted), length - 1)),
});

frameSamplers.define({
  type: 'window',
  version: 1,
  description: 'Consecutive frames, from a random start.',
  options: {},
  create: () => (length, wanted, random) =>
    stepping(length, wanted, below(random, Math.max(1, length - wanted + 1)), 1),
});

frameSamplers.define({
  type: 'lastAndRandoms',
  version: 1,
  description: 'One of the last frames, as the goal, and then distinct random frames from before those.',
  options: { goalFrames: count.default(5).describe('How many of the last frames show the goal.') },
  create:
    ({ goalFrames }) =>
    (length, wanted, random) => {
      const before = Math.max(1, length - goalFrames);
      const goal = Math.min(before + below(random, length - before), length - 1);
      return [goal, ...distinct(before, wanted - 1, random)];
    },
});

frameSamplers.define({
  type: 'uniformWithPositives',
  version: 1,
  description:
    'The second half are distinct random anchors. The first half has, for each anchor, a frame at or shortly before it.',
  options: { window: count.default(3).describe('How far before its anchor such a frame may be.') },
  create:
    ({ window }) =>
    (length, wanted, random) => {
      if (wanted % 2 === 1) throw new UserError(`It gives pairs, so \`count\` must be even, not ${wanted}.`);
      const anchors = distinct(length, wanted / 2, random);
      return [...anchors.map((anchor) => anchor - below(random, Math.min(window, anchor) + 1)), ...anchors];
    },
});

export function requireVideos(columns: Columns): ValuesColumn {
  const video = videoOf(columns);
  if (video) return video;
  throw new UserError(
    `This needs videos, and the inputs are ${describeColumn(Object.values(columns.inputs)[0])}.`,
  );
}

/** Whether a video has a target for each of its frames. */
export function hasFrameTargets(columns: Columns): boolean {
  const shape = columns.targets && 'shape' in columns.targets ? columns.targets.shape : [];
  return shape.length > 1 && shape[0] === videoOf(columns)?.shape[0];
}

export function frameCount(sampler: Choice, model: Columns): number {
  return (sampler.count as number | undefined) ?? requireVideos(model).shape[0];
}

/** The stored frames of each sample, at the size at which they were stored. */
export function storedVideos(split: Split, samples: readonly number[]): NdArray[] {
  return split.read(samples).map(({ array }) => array[0]);
}

/** Collates `picks` of each sample's frames, as the model's own columns say. */
export function collateFrames(
  split: Split,
  model: Columns,
  samples: readonly number[],
  pick: (length: number, row: number) => number[],
): Batch {
  const stored = split.read(samples);
  const lengths = stored.map(({ array }) => array[0].shape[0]);
  const picks = lengths.map(pick);
  const cut = <Some extends Columns>(columns: Some): Some => {
    const video = requireVideos(columns);
    const array = { ...video, shape: video.shape.with(0, picks[0].length) };
    return { ...columns, inputs: { ...columns.inputs, array } };
  };
  const chosen = stored.map((sample, row) => ({ ...sample, array: [takeRows(sample.array[0], picks[row])] }));
  return {
    ...collator(cut(split), cut(model))({ ...split, read: () => chosen }, samples),
    frameNumbers: floats([picks.length, picks[0].length], picks.flat()),
    videoLengths: floats([lengths.length], lengths),
  };
}

/** Each video has a stream of its own, named by the batch's key and its row. */
export function frameDraws(
  sampler: Choice,
  model: Columns,
  key: RandomKey,
): (length: number, row: number) => number[] {
  const [sample, wanted] = [frameSamplers.create(sampler), frameCount(sampler, model)];
  return (length, row) => sample(length, wanted, randomStream(...key, 'frames', row));
}

/** Applies an augmentation of images to videos. Every frame meets the same draws, so a video changes as a whole. */
export function overFrames(augment: Augment): Augment {
  return ({ array, ...rest }, key) => {
    const [videos, length, ...frame] = array.shape;
    const frames = { ...array, shape: [videos * length, ...frame] };
    const changed = range(length).map((step) => {
      const rows = range(videos).map((video) => video * length + step);
      return augment({ image: takeRows(frames, rows), ...mapValues(rest, copyOf) }, key);
    });
    const { image, ...others } = changed[0];
    const rows = image.shape[0];
    const byVideo = range(rows * length).map((at) => (at % length) * rows + Math.floor(at / length));
    const { values } = takeRows(concatRows(changed.map((each) => each.image)), byVideo);
    return { array: { ...array, shape: [rows, length, ...frame], values }, ...others };
  };
}
