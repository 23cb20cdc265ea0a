// Batches of videos: which frames they hold, and how they are augmented.
import { mapValues, range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { inline } from '../../common/format.ts';
import { type Random, type RandomKey, randomStream } from '../../common/random.ts';
import { type Choice, createRegistry } from '../../common/registry.ts';
import { count } from '../../common/schema.ts';
import { concatRows, copyOf, floats, takeRows } from '../../tensors/arrays.ts';
import type { Augment } from '../augmentation/augmenter.ts';
import { type Columns, describeColumn, type ValuesColumn, videoOf } from '../columns.ts';
import { framesToShow } from '../modalities/pictures.ts';
import type { Split } from '../splits/split.ts';
import { type Batch, collator } from './collate.ts';

/** Gives `wanted` frame numbers of a video of `length` frames. */
export type FrameSampler = (length: number, wanted: number, random: Random) => number[];

const common = {
  count: count.optional().describe("Frames to take from each video. Default: the format's `frames`."),
};

export const frameSamplers = createRegistry<FrameSampler, typeof common>('frame sampler', common);

frameSamplers.define({
  type: 'even',
  version: 1,
  description: 'Spread evenly from the first frame to the last, with no chance involved.',
  options: {},
  create: () => framesToShow,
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

/** Gives the numbers of the frames to take from the video in a batch's `row`. */
type PickFrames = (length: number, row: number) => number[];

/** Collates the picked frames of each sample, and prepares them as the model's columns say. */
export function collateFrames(
  split: Split,
  model: Columns,
  samples: readonly number[],
  pick: PickFrames,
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
export function frameDraws(sampler: Choice, model: Columns, key: RandomKey): PickFrames {
  const [sample, wanted] = [frameSamplers.create(sampler), frameCount(sampler, model)];
  return (length, row) => {
    const frames = sample(length, wanted, randomStream(...key, 'frames', row));
    const isFrame = (frame: number): boolean => Number.isInteger(frame) && frame >= 0 && frame < length;
    if (Array.isArray(frames) && frames.length === wanted && frames.every(isFrame)) return frames;
    throw new UserError(
      `${sampler.type} must give a list of ${wanted} whole numbers from 0 to ${length - 1}, and gave ${inline(frames)}.`,
    );
  };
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
