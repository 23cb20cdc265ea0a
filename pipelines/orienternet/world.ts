// Generated towns, and what a camera sees in them.
import type { NdArray, Random } from 'pipe-ml';
import { compose, METRES_PER_CELL, type Pose, range, VIEW } from './geometry.ts';

/** Heights are in metres. */
export const CLASSES = [
  { name: 'ground', height: 0, colour: [0.65, 0.58, 0.42] },
  { name: 'road', height: 0, colour: [0.3, 0.3, 0.33] },
  { name: 'park', height: 0, colour: [0.45, 0.72, 0.35] },
  { name: 'building', height: 8, colour: [0.72, 0.35, 0.3] },
  { name: 'tree', height: 5, colour: [0.15, 0.42, 0.18] },
  { name: 'pole', height: 4, colour: [0.85, 0.8, 0.2] },
];
const [GROUND, ROAD, PARK, BUILDING, TREE, POLE] = range(CLASSES.length);
const SKY = [0.6, 0.75, 0.95];

export const TOWN_SIZE = 120;
const BLOCK_SIZE = 10;
const ROAD_WIDTH = 2;
/** A town repeats so few designs of a block that one view seldom settles where it was taken. */
const DESIGNS = 12;

const CAMERA_METRES = 2;
const SIGHT = 16;
const COLOUR_SPREAD = 0.15;
/** Uniform noise with a deviation of 0.05. */
const NOISE = 0.087;

/** A building, a tree, a lawn. The map has its class, and only the camera sees its colour. */
interface Thing {
  kind: number;
  colour: number[];
}

/** Row by row. */
export type Town = Thing[];

type Patch = { kind: number; left: number; top: number; width: number; height: number };

function designBlock(random: Random): Patch[] {
  const from = (low: number, high: number): number => low + Math.floor(random() * (high - low + 1));
  const patch = (kind: number, width = 1, height = 1): Patch => ({
    kind,
    width,
    height,
    left: from(0, BLOCK_SIZE - width),
    top: from(0, BLOCK_SIZE - height),
  });
  return [
    patch(random() < 0.3 ? PARK : GROUND, BLOCK_SIZE, BLOCK_SIZE),
    ...range(from(0, 4)).map(() => patch(TREE)),
    ...range(from(0, 2)).map(() => patch(POLE)),
    ...range(from(1, 3)).map(() => patch(BUILDING, from(2, 5), from(2, 5))),
  ];
}

function quarterTurn({ kind, left, top, width, height }: Patch): Patch {
  return { kind, left: BLOCK_SIZE - top - height, top: left, width: height, height: width };
}

export function buildTown(random: Random): Town {
  const thing = (kind: number): Thing => ({
    kind,
    colour: CLASSES[kind].colour.map((level) => level + COLOUR_SPREAD * (2 * random() - 1)),
  });
  const designs = range(DESIGNS).map(() => designBlock(random));
  const town: Town = Array(TOWN_SIZE ** 2).fill(thing(ROAD));
  const pitch = BLOCK_SIZE + ROAD_WIDTH;
  const corners = range(TOWN_SIZE / pitch).map((block) => block * pitch + ROAD_WIDTH);
  for (const [x, y] of corners.flatMap((top) => corners.map((left) => [left, top]))) {
    let patches = designs[Math.floor(random() * DESIGNS)];
    for (const _ of range(Math.floor(random() * 4))) patches = patches.map(quarterTurn);
    for (const { kind, left, top, width, height } of patches) {
      const built = thing(kind);
      for (const row of range(height)) {
        const start = (y + top + row) * TOWN_SIZE + x + left;
        town.fill(built, start, start + width);
      }
    }
  }
  return town;
}

export function isFree(town: Town, [x, y]: Pose): boolean {
  return CLASSES[town[Math.round(y) * TOWN_SIZE + Math.round(x)].kind].height === 0;
}

/** The classes of a square of cells. */
export function tileOf(town: Town, left: number, top: number, size: number): NdArray {
  const values = new Int32Array(size * size);
  for (let at = 0; at < values.length; at++)
    values[at] = town[(top + Math.floor(at / size)) * TOWN_SIZE + left + (at % size)].kind;
  return { shape: [size, size], dtype: 'int32', values };
}

/** The colour of each pixel in a column. The ray goes from cell to cell, and paints the column from the bottom up. */
function castColumn(town: Town, pose: Pose, column: number): number[][] {
  const [dx, dy] = compose([0, 0, pose[2]], [(column + 0.5 - VIEW.width / 2) / VIEW.focal, -1, 0]);
  const colours: number[][] = Array(VIEW.height).fill(SKY);
  let row = VIEW.height - 1;
  const paintUpTo = (metres: number, depth: number, colour: number[]): void => {
    const top = VIEW.height / 2 - (VIEW.focal * (metres - CAMERA_METRES)) / (depth * METRES_PER_CELL);
    while (row >= 0 && row + 0.5 >= top) colours[row--] = colour;
  };
  const depthOfEdge = (cell: number, start: number, slope: number): number =>
    Math.abs((cell + (slope < 0 ? -0.5 : 0.5) - start) / slope);

  let [x, y, depth] = [Math.round(pose[0]), Math.round(pose[1]), 0];
  while (row >= 0 && depth < SIGHT && Math.min(x, y) >= 0 && Math.max(x, y) < TOWN_SIZE) {
    const { kind, colour } = town[y * TOWN_SIZE + x];
    const across = depthOfEdge(x, pose[0], dx);
    const down = depthOfEdge(y, pose[1], dy);
    const { height } = CLASSES[kind];
    // A wall is seen where the ray enters its cell, and flat ground up to where it leaves.
    paintUpTo(height, height > 0 ? depth : Math.min(across, down), colour);
    depth = Math.min(across, down);
    if (across < down) x += Math.sign(dx);
    else y += Math.sign(dy);
  }
  paintUpTo(CAMERA_METRES, SIGHT, CLASSES[GROUND].colour);
  return colours;
}

export function photograph(town: Town, pose: Pose, random: Random): NdArray {
  const { height, width } = VIEW;
  const pixels = new Uint8ClampedArray(height * width * 3);
  for (let column = 0; column < width; column++) {
    const colours = castColumn(town, pose, column);
    for (let row = 0; row < height; row++) {
      for (let channel = 0; channel < 3; channel++)
        pixels[(row * width + column) * 3 + channel] =
          255 * (colours[row][channel] + NOISE * (2 * random() - 1));
    }
  }
  return { shape: [height, width, 3], dtype: 'uint8', values: new Uint8Array(pixels.buffer) };
}
