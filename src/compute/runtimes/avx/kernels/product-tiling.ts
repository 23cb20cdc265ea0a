// How a matrix product is cut up, after Goto and van de Geijn (2008): into tiles that fit the registers, blocks of
// depth that fit the caches, and tasks. The order of each sum depends on the shapes alone.
import { range, sum } from '../../../../common/collections.ts';
import { combinations, evenSize, type Machine, spansOf, WORD } from './kernel.ts';

/** An axis, with its stride in each matrix that has it. */
export interface ProductAxis {
  length: number;
  a: number;
  b: number;
  c: number;
}

/** c = a × b + bias. Rows and depth may each be made of several axes, which is how a convolution reads its windows. */
export interface ProductSpec {
  batch: ProductAxis[];
  rows: ProductAxis[];
  depth: ProductAxis[];
  /** They are contiguous in c. */
  columns: ProductAxis;
  hasBias: boolean;
  /** The depth is cut into so many parts, whose results lie `stride` apart in c. */
  parts: { count: number; stride: number };
}

export interface Tiling {
  /** A register tile has so many rows, or one fewer, and so many columns. */
  height: number;
  width: number;
  /** The axes of depth within one block. The first may have another length in the last block. */
  blockAxes: ProductAxis[];
  mostDepth: number;
  packsA: boolean;
  packsB: boolean;
  /** The tables that the kernel reads, with the fields below. Offsets are in bytes. */
  strips: number[][];
  blocks: number[][];
  tasks: number[][];
}

type Cuts = Record<'down' | 'across', number>;

export const STRIP_FIELDS = ['a', 'c', 'tiles', 'isShort'] as const;
export const BLOCK_FIELDS = ['a', 'b', 'length'] as const;
export const TASK_FIELDS = [
  'a',
  'b',
  'c',
  'bias',
  'strip',
  'strips',
  'block',
  'blocks',
  'panels',
  'hasRest',
] as const;

const MOST_DEPTH = 256;
/** With few rows, b is read once and from memory, which is fastest along a few of its rows at a time. */
const FEW_ROWS = { rows: 4, depth: 16 };
/** The numbers in a packed block of b, which should stay in the second cache level. */
const MOST_PACKED = { 8: 2 ** 16, 16: 3 * 2 ** 16, forFewRows: 2 ** 15 };
/** A task's part of c is read again for each block of depth, and should then still be near. */
const MOST_ROWS = 1024;
/** The tiles of a that are packed at once. */
export const MOST_TILES = 32;
/** In multiplications: the least that is worth another thread, and what is worth a second task for each. */
const TASK_WORK = { least: 2 ** 17, ample: 2 ** 27 };
/** For each thread. With several, one that is slowed down holds up the others less. */
const MOST_TASKS = 4;

export const lengthOf = (axes: readonly ProductAxis[]): number =>
  axes.reduce((total, { length }) => total * length, 1);

function offsetsOf(axes: readonly ProductAxis[]): Omit<ProductAxis, 'length'>[] {
  return combinations(axes.map(({ length }) => range(length))).map((indices) => {
    const along = (matrix: 'a' | 'b' | 'c'): number =>
      WORD * sum(indices.map((index, axis) => index * axes[axis][matrix]));
    return { a: along('a'), b: along('b'), c: along('c') };
  });
}

/** For one depth, on a processor that starts two multiplications and two loads in a cycle. Loads also cost a little more. */
function cycles(height: number, vectors: number): number {
  if (vectors === 0) return 0;
  return Math.max(4, (height * vectors) / 2, (height + vectors) / 2) + vectors / 4 + height / 10;
}

/** The shape that takes the fewest cycles. */
function registerTile(rows: number, columns: number, lanes: number): { height: number; width: number } {
  const vectors = Math.ceil(columns / lanes);
  const shapes = range(Math.min(vectors, rows <= FEW_ROWS.rows ? 8 : 4)).map((fewer) => {
    const across = fewer + 1;
    // The registers hold the sums, a row of b and a number of a.
    const height = evenSize(rows, Math.min(16, Math.floor((2 * lanes - across - 1) / across)));
    const perTile = Math.floor(vectors / across) * cycles(height, across) + cycles(height, vectors % across);
    return { height, width: across * lanes, cost: Math.ceil(rows / height) * perTile };
  });
  return shapes.reduce((best, shape) => (shape.cost < best.cost ? shape : best));
}

/** Cuts the last axis of the rows into tiles whose heights differ by 1 at most, and lists them in strips of up to `most`. */
function stripsOf(rows: readonly ProductAxis[], height: number, most: number): number[][] {
  const last = rows[rows.length - 1];
  const count = Math.ceil(last.length / height);
  const tall = last.length - count * (height - 1);
  const strips = [
    ...spansOf(tall, evenSize(tall, most)).map(({ start, length }) => [start * height, length, 0]),
    ...spansOf(count - tall, most).map(({ start, length }) => [
      tall * height + start * (height - 1),
      length,
      1,
    ]),
  ];
  return offsetsOf(rows.slice(0, -1)).flatMap(({ a, c }) =>
    strips.map(([row, tiles, isShort]) => [a + WORD * row * last.a, c + WORD * row * last.c, tiles, isShort]),
  );
}

export function depthBlocks(spec: Omit<ProductSpec, 'parts'>): Pick<Tiling, 'blockAxes' | 'blocks'> {
  const { depth, rows, columns } = spec;
  const most =
    lengthOf(rows) <= FEW_ROWS.rows && columns.b === 1 && columns.length > 128 ? FEW_ROWS.depth : MOST_DEPTH;
  const cut = Math.max(
    0,
    depth.findLastIndex((_, axis) => lengthOf(depth.slice(axis)) > most),
  );
  const [axis, ...inner] = depth.slice(cut);
  const length = evenSize(axis.length, most / lengthOf(inner), inner.length > 0 ? 1 : 4);
  const blocks = offsetsOf(depth.slice(0, cut)).flatMap(({ a, b }) =>
    spansOf(axis.length, length).map((span) => [
      a + WORD * span.start * axis.a,
      b + WORD * span.start * axis.b,
      span.length,
    ]),
  );
  return { blockAxes: [{ ...axis, length }, ...inner], blocks };
}

/** Into `count` runs whose lengths differ by 1 at most, as [start, length]. */
function runsOf(length: number, count: number): [number, number][] {
  const startOf = (nth: number): number => Math.floor((nth * length) / count);
  return range(count).map((nth) => [startOf(nth), startOf(nth + 1) - startOf(nth)]);
}

/** How often the rows and the columns are cut: at least as the caches ask, and then until all threads have even shares. */
function cutsOf(spec: ProductSpec, threads: number, least: Cuts, most: Cuts): Cuts {
  const { batch, rows, depth, columns, parts } = spec;
  const work = lengthOf([...batch, ...rows, ...depth, columns]);
  const byThread = threads > 1 ? Math.min(MOST_TASKS, Math.ceil(work / threads / TASK_WORK.ample)) : 1;
  const wanted = Math.min(byThread * threads, work / TASK_WORK.least);
  let { down, across } = least;
  while (wanted > 1 && (down < most.down || across < most.across)) {
    const tasks = lengthOf(batch) * parts.count * down * across;
    if (tasks >= 4 * wanted || (tasks >= wanted && tasks % threads === 0)) break;
    // Each cut of the rows has b packed once more, and each of the columns has a read once more.
    const isTall = lengthOf(rows) / down >= columns.length / across;
    if (across === most.across || (isTall && down < most.down)) down++;
    else across++;
  }
  return { down, across };
}

export function tilingOf(spec: ProductSpec, { lanes, threads }: Machine): Tiling {
  const { batch, rows, depth, columns, parts } = spec;
  const [lastRows, lastDepth] = [rows[rows.length - 1], depth[depth.length - 1]];
  const { height, width } = registerTile(lastRows.length, columns.length, lanes);
  const tilesByTask = Math.ceil(lengthOf(rows) / height / MOST_TASKS / threads);
  const strips = stripsOf(rows, height, Math.min(MOST_TILES, tilesByTask));
  const { blockAxes, blocks } = depthBlocks(spec);
  const mostDepth = lengthOf(blockAxes);
  const panels = Math.ceil(columns.length / width);

  const mostPacked = lengthOf(rows) <= height ? MOST_PACKED.forFewRows : MOST_PACKED[lanes];
  const least = {
    down: blocks.length > parts.count ? Math.ceil(lengthOf(rows) / MOST_ROWS) : 1,
    across: Math.ceil(panels / Math.max(1, Math.floor(mostPacked / mostDepth / width))),
  };
  const { down, across } = cutsOf(spec, threads, least, { down: strips.length, across: panels });
  const pieces = combinations([
    runsOf(blocks.length, parts.count),
    runsOf(strips.length, down),
    runsOf(panels, across),
  ]);
  const tasks = offsetsOf(batch).flatMap(({ a, b, c }) =>
    pieces.map(([[block, blockCount], [strip, stripCount], [panel, panelCount]], nth) => {
      const column = WORD * panel * width;
      const part = WORD * parts.stride * Math.floor(nth / down / across);
      const hasRest = +((panel + panelCount) * width > columns.length);
      const tables = [
        8 * STRIP_FIELDS.length * strip,
        stripCount,
        8 * BLOCK_FIELDS.length * block,
        blockCount,
      ];
      return [a, b + column * columns.b, c + part + column, column, ...tables, panelCount - hasRest, hasRest];
    }),
  );
  // A copy pays where a matrix's depths lie far apart, and it is then read several times.
  const packsA = lastRows.a === 1 && lastDepth.a >= 512 && panels / across > 4;
  const packsB = columns.b !== 1 || (lastDepth.b > 64 && lengthOf(rows) / down > 2 * height);
  return { height, width, blockAxes, mostDepth, packsA, packsB, strips, blocks, tasks };
}
