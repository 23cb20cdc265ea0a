// Generates videos in the manner of x-magical's "sweep to top": an agent pushes three red blocks into a zone.
// Four embodiments do it in their own ways, at an uneven pace, while two discs wander about as distractions.
import { defineReader, draw, type NdArray, type Random, z } from 'pipe-ml';

const SIDE = 32;
const ZONE_HEIGHT = 7;
const BLOCK = 3;
const NOISE = 0.02;
/** From the middle of the agent to the middle of a block that it pushes. */
const REACH = 2.5;

type Point = [x: number, y: number];
type Colour = [red: number, green: number, blue: number];
/** By its middle. */
type Box = [x: number, y: number, width: number, height: number];

interface Embodiment {
  /** Relative to the agent's place. */
  parts: Box[];
  blocksAtOnce: 1 | 2 | 3;
  frames: [least: number, most: number];
}

const EMBODIMENTS: Record<string, Embodiment> = {
  gripper: {
    parts: [
      [0, 0.5, 5, 3],
      [-2.5, -2, 1, 4],
      [2.5, -2, 1, 4],
    ],
    blocksAtOnce: 1,
    frames: [45, 60],
  },
  longstick: { parts: [[0, 0, 26, 2]], blocksAtOnce: 3, frames: [25, 40] },
  mediumstick: { parts: [[0, 0, 14, 2]], blocksAtOnce: 2, frames: [35, 50] },
  shortstick: { parts: [[0, 0, 5, 2]], blocksAtOnce: 1, frames: [45, 60] },
};

const between = (random: Random, low: number, high: number): number => low + (high - low) * random();
const whole = (random: Random, low: number, high: number): number =>
  Math.floor(between(random, low, high + 1));

interface Scene {
  agent: Point;
  blocks: Point[];
}

function firstScene(random: Random): Scene {
  const gaps = [between(random, 5, 12), between(random, 5, 12)];
  const left = between(random, 4, 28 - gaps[0] - gaps[1]);
  const row = between(random, 14, 21);
  return {
    agent: [between(random, 6, 26), between(random, 27, 30)],
    blocks: [left, left + gaps[0], left + gaps[0] + gaps[1]].map((x) => [x, row + between(random, -1, 1)]),
  };
}

/** The blocks that each sweep takes along. Of three, the nearer two go together. */
function sweepsOf({ blocks }: Scene, atOnce: number, random: Random): number[][] {
  if (atOnce === 3) return [[0, 1, 2]];
  const isLeftNearer = blocks[1][0] - blocks[0][0] < blocks[2][0] - blocks[1][0];
  const pairAndOne = isLeftNearer ? [[0, 1], [2]] : [[0], [1, 2]];
  return draw.shuffled(random, atOnce === 2 ? pairAndOne : [[0], [1], [2]]);
}

/** The whole task, in steps of about a quarter of a pixel. */
function demonstration({ blocksAtOnce }: Embodiment, random: Random): Scene[] {
  const scenes = [firstScene(random)];
  const below = Math.max(...scenes[0].blocks.map(([, y]) => y)) + REACH + 1;
  function move([toX, toY]: Point, pushed: number[] = []): void {
    const {
      agent: [x, y],
      blocks,
    } = scenes[scenes.length - 1];
    const steps = Math.ceil(4 * Math.hypot(toX - x, toY - y));
    for (let step = 1; step <= steps; step++) {
      const agent: Point = [x + ((toX - x) * step) / steps, y + ((toY - y) * step) / steps];
      const moved = ([left, top]: Point, at: number): Point => [
        left,
        pushed.includes(at) ? Math.min(top, agent[1] - REACH) : top,
      ];
      scenes.push({ agent, blocks: blocks.map(moved) });
    }
  }
  for (const [turn, sweep] of sweepsOf(scenes[0], blocksAtOnce, random).entries()) {
    const xs = sweep.map((block) => scenes[0].blocks[block][0]);
    const x = (Math.min(...xs) + Math.max(...xs)) / 2;
    if (turn > 0) move([scenes[scenes.length - 1].agent[0], below]);
    move([x, below]);
    move([x, ZONE_HEIGHT / 2 + REACH], sweep);
  }
  return scenes;
}

/** How far along each frame is, from 0 to 1. The speed changes every five frames, and there are pauses. */
function pace(frames: number, random: Random): number[] {
  const speeds = Array.from({ length: Math.ceil(frames / 5) }, () => between(random, 0.5, 1.5));
  const steps = Array.from({ length: frames - 1 }, (_, frame) => speeds[Math.floor(frame / 5)]);
  for (let pauses = whole(random, 1, 2); pauses > 0; pauses--) {
    const start = whole(random, 0, frames - 6);
    steps.fill(0, start, start + whole(random, 2, 5));
  }
  const travelled = [0];
  for (const step of steps) travelled.push(travelled[travelled.length - 1] + step);
  return travelled.map((distance) => distance / travelled[frames - 1]);
}

/** A pixel takes the colour by the share of it that is covered. A disc is as wide as its box. */
function paint(canvas: Float32Array, [x, y, width, height]: Box, colour: Colour, isDisc = false): void {
  const overlap = (pixel: number, middle: number, size: number): number =>
    Math.min(pixel + 1, middle + size / 2) - Math.max(pixel, middle - size / 2);
  for (let row = Math.max(0, Math.floor(y - height / 2)); row < Math.min(SIDE, y + height / 2); row++) {
    for (
      let column = Math.max(0, Math.floor(x - width / 2));
      column < Math.min(SIDE, x + width / 2);
      column++
    ) {
      const covered = isDisc
        ? Math.max(0, Math.min(1, width / 2 + 0.5 - Math.hypot(column + 0.5 - x, row + 0.5 - y)))
        : overlap(column, x, width) * overlap(row, y, height);
      for (let channel = 0, at = 3 * (row * SIDE + column); channel < 3; channel++, at++)
        canvas[at] += covered * (colour[channel] - canvas[at]);
    }
  }
}

function wanderingDisc(random: Random): (canvas: Float32Array, frame: number) => void {
  const colour: Colour = [between(random, 0, 0.3), between(random, 0.2, 0.9), between(random, 0.2, 0.9)];
  const waves = [0, 1].map(() => ({
    rate: between(random, 0.05, 0.25),
    phase: between(random, 0, 2 * Math.PI),
  }));
  return (canvas, frame) => {
    const [x, y] = waves.map(({ rate, phase }) => SIDE / 2 + 13 * Math.sin(rate * frame + phase));
    paint(canvas, [x, y, 4, 4], colour, true);
  };
}

function video(embodiment: Embodiment, random: Random): NdArray[] {
  const scenes = demonstration(embodiment, random);
  const floor = [0, 1, 2].map(() => between(random, 0.6, 0.9)) as Colour;
  const background = Float32Array.from({ length: SIDE * SIDE * 3 }, (_, at) => floor[at % 3]);
  paint(background, [SIDE / 2, ZONE_HEIGHT / 2, SIDE, ZONE_HEIGHT], [0.95, 0.75, 0.75]);
  const discs = [wanderingDisc(random), wanderingDisc(random)];
  return pace(whole(random, ...embodiment.frames), random).map((progress, frame) => {
    const { agent, blocks } = scenes[Math.round(progress * (scenes.length - 1))];
    const canvas = background.slice();
    for (const disc of discs) disc(canvas, frame);
    for (const [x, y] of blocks) paint(canvas, [x, y, BLOCK, BLOCK], [0.9, 0.1, 0.1]);
    for (const [x, y, width, height] of embodiment.parts)
      paint(canvas, [agent[0] + x, agent[1] + y, width, height], [0.3, 0.3, 0.3]);
    // Even noise, of the deviation NOISE.
    const bytes = new Uint8ClampedArray(canvas.length);
    for (let at = 0; at < bytes.length; at++)
      bytes[at] = 255 * (canvas[at] + NOISE * Math.sqrt(12) * (random() - 0.5));
    return { shape: [SIDE, SIDE, 3], dtype: 'uint8', values: new Uint8Array(bytes.buffer) };
  });
}

export const sweeping = defineReader({
  type: 'sweeping',
  description:
    'Generated videos of four embodiments that sweep three blocks into a zone. The embodiment is the class.',
  options: {
    videos: z.int().min(1).describe('For each embodiment, in each split. `perClass` keeps fewer.'),
    frames: z.int().min(1).default(20).describe('How many a model gets.'),
  },
  create: ({ videos, frames }) => ({
    roles: [],
    *read(_, { split, random }) {
      for (const [name, embodiment] of Object.entries(EMBODIMENTS)) {
        for (let number = 0; number < videos; number++) {
          yield {
            name: `${split}/${name}/${number}`,
            target: name,
            inputs: () => [
              {
                kind: 'picture',
                frames: video(embodiment, random(name, number)),
                settings: { fit: 'crop' },
                framesKept: frames,
              },
            ],
          };
        }
      }
    },
  }),
});
