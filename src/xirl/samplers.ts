// XIRL's ways to pick frames from a video. Unlike the originals, they can reach its last frame and never pass it.
import * as z from 'zod';
import { defineFrameSampler, draw, type Random, UserError } from '../plugins/component-kit.ts';
import { count, range } from './numbers.ts';

/** Halves go to the even side, as in Python. */
const round = (value: number): number => (value % 2 === 0.5 ? Math.floor(value) : Math.round(value));

function stepping(length: number, wanted: number, start: number, stride: number): number[] {
  return range(wanted).map((step) => Math.min(start + step * stride, length - 1));
}

/** Distinct frames, in order. A video with too few gives them all, and repeats its last. */
function distinct(length: number, wanted: number, random: Random): number[] {
  if (wanted >= length) return stepping(length, wanted, 0, 1);
  return draw
    .shuffled(random, range(length))
    .slice(0, wanted)
    .sort((a, b) => a - b);
}

export const uniform = defineFrameSampler({
  type: 'uniform',
  description: 'Distinct random frames, in order.',
  options: { offset: z.int().min(0).default(0).describe('Leaves out this many frames at the start.') },
  create:
    ({ offset }) =>
    (length, wanted, random) => {
      const first = Math.min(offset, length - 1);
      return distinct(length - first, wanted, random).map((frame) => first + frame);
    },
});

export const strided = defineFrameSampler({
  type: 'strided',
  description: 'Frames at a fixed distance from each other.',
  options: {
    stride: count.default(3).describe('The distance from one picked frame to the next.'),
    randomStart: z
      .boolean()
      .default(true)
      .describe('Starts at a random frame. If false, it starts at the first.'),
  },
  create:
    ({ stride, randomStart }) =>
    (length, wanted, random) => {
      const starts = Math.max(1, length - stride * (wanted - 1));
      return stepping(length, wanted, randomStart ? draw.below(random, starts) : 0, stride);
    },
});

export const variableStrided = defineFrameSampler({
  type: 'variableStrided',
  description: 'The frames at 0, 1/count, 2/count, … of the length, with no chance involved.',
  create: () => (length, wanted) =>
    range(wanted).map((step) => Math.min(round((step * length) / wanted), length - 1)),
});

export const consecutive = defineFrameSampler({
  type: 'window',
  description: 'Consecutive frames, from a random start.',
  create: () => (length, wanted, random) =>
    stepping(length, wanted, draw.below(random, Math.max(1, length - wanted + 1)), 1),
});

export const lastAndRandoms = defineFrameSampler({
  type: 'lastAndRandoms',
  description: 'One of the last frames, as the goal, and then distinct random frames from before those.',
  options: { goalFrames: count.default(5).describe('How many of the last frames show the goal.') },
  create:
    ({ goalFrames }) =>
    (length, wanted, random) => {
      const before = Math.max(1, length - goalFrames);
      const goal = Math.min(before + draw.below(random, length - before), length - 1);
      return [goal, ...distinct(before, wanted - 1, random)];
    },
});

export const uniformWithPositives = defineFrameSampler({
  type: 'uniformWithPositives',
  description:
    'The second half are distinct random anchors. The first half has, for each anchor, a frame at or shortly before it.',
  options: { window: count.default(3).describe('How far before its anchor such a frame may be.') },
  create:
    ({ window }) =>
    (length, wanted, random) => {
      if (wanted % 2 === 1) throw new UserError(`It gives pairs, so \`count\` must be even, not ${wanted}.`);
      const anchors = distinct(length, wanted / 2, random);
      return [
        ...anchors.map((anchor) => anchor - draw.below(random, Math.min(window, anchor) + 1)),
        ...anchors,
      ];
    },
});
