// Matrix products, and convolutions as products that read their windows in place. The operands are a, b, the bias and c.
import { range } from '../../../../common/collections.ts';
import {
  type Address,
  type Assembler,
  at,
  fieldsAt,
  type Integer,
  type Scalar,
  type Vector,
} from '../assembler/index.ts';
import { type Kernel, type Machine, spansOf, type Task, WORD } from './kernel.ts';
import { pack } from './packing.ts';
import {
  BLOCK_FIELDS,
  lengthOf,
  MOST_TILES,
  type ProductSpec,
  STRIP_FIELDS,
  TASK_FIELDS,
  type Tiling,
  tilingOf,
} from './product-tiling.ts';

/** One loop over the depth, with the strides of a and b as the inner loop finds them. */
interface Level {
  count: Integer;
  a: number;
  b: number;
}

interface Tile {
  a: Scalar;
  b: Scalar;
  c: Scalar;
  bias?: Scalar;
  /** It is 0 in the first block of depth. Later blocks add to c. */
  blocksDone: Scalar;
  height: number;
  width: number;
}

/** The register tile: at each depth, a column of a times a row of b. */
function multiplyTile(
  { s, v }: Assembler,
  spec: ProductSpec,
  tiling: Tiling,
  levels: Level[],
  tile: Tile,
): void {
  const rows = spec.rows[spec.rows.length - 1];
  const rowStride = tiling.packsA ? 1 : rows.a;
  const spans = spansOf(tile.width, v.lanes);
  const resultAt = (row: number, column: number): Address => at(tile.c, WORD * (row * rows.c + column));
  const sums = range(tile.height).map(() => spans.map(() => v.zero()));
  for (const row of range(tile.height))
    for (const { start } of spansOf(tile.width, 16)) s.prefetch(resultAt(row, start));

  function atDepth(a: Scalar, b: Scalar, offsetA: number, offsetB: number): void {
    const factors = spans.map(({ start, length }) =>
      v.load(at(b, WORD * (offsetB + start)), tiling.packsB ? v.lanes : length),
    );
    for (const [row, totals] of sums.entries()) {
      const address = at(a, WORD * (offsetA + row * rowStride));
      if (factors.length === 1) v.accumulateBroadcast(totals[0], factors[0], address);
      else {
        const value = v.broadcast(address);
        for (const [nth, factor] of factors.entries()) v.accumulate(totals[nth], factor, value);
      }
    }
  }

  function nest([level, ...inner]: Level[], pointers: Scalar[]): void {
    const { count } = level;
    const unrolled =
      [2, 3].find((each) => inner.length === 0 && typeof count === 'number' && count % each === 0) ?? 1;
    const strides = [level.a, level.b].map((stride) => WORD * stride * unrolled);
    s.stepping(typeof count === 'number' ? count / unrolled : count, pointers, strides, ([a, b]) => {
      if (inner.length > 0) nest(inner, [a, b]);
      else for (const nth of range(unrolled)) atDepth(a, b, nth * level.a, nth * level.b);
    });
  }
  nest(levels, [tile.a, tile.b]);

  function eachSum(visit: (total: Vector, address: Address, column: number, count: number) => void): void {
    for (const [row, totals] of sums.entries())
      for (const [nth, { start, length }] of spans.entries())
        visit(totals[nth], resultAt(row, start), start, length);
  }
  const add = (total: Vector, address: Address, count: number): Vector =>
    v.assign(total, v.add(total, count === v.lanes ? address : v.load(address, count)));
  const { bias } = tile;
  if (tiling.blocks.length > spec.parts.count)
    s.when([tile.blocksDone, '>', 0], () =>
      eachSum((total, address, _, count) => add(total, address, count)),
    );
  if (bias)
    s.when([tile.blocksDone, '==', 0], () =>
      eachSum((total, _, column, count) => add(total, at(bias, WORD * column), count)),
    );
  eachSum((total, address, _, count) => v.store(address, total, count));
}

function writeProduct(
  assembler: Assembler,
  spec: ProductSpec,
  tiling: Tiling,
  { operands, row, scratch }: Task,
): void {
  const { s } = assembler;
  const { height, width, blockAxes, packsA, packsB } = tiling;
  const { columns } = spec;
  const task = fieldsAt(row, TASK_FIELDS);
  const [a, b] = [s.add(operands[0], task.a), s.add(operands[1], task.b)];
  const bias = spec.hasBias ? s.add(operands[2], task.bias) : undefined;
  const c = s.add(operands[operands.length - 1], task.c);
  const [strips, blocks] = [
    s.add(s.table(tiling.strips), task.strip),
    s.add(s.table(tiling.blocks), task.block),
  ];
  const lastRows = spec.rows[spec.rows.length - 1];
  // Packed panels lie an odd number of cache lines apart, so that they do not all meet in one set.
  const [packedTile, packedPanel] = [height, width].map(
    (size) => 16 * (Math.ceil((size * tiling.mostDepth) / 16 + 1) | 1),
  );
  const panelStride = packsB ? packedPanel : width * columns.b;

  /** A panel is a tile's width of columns. `visit` gets the pointers as they stand at that panel. */
  function eachPanel(
    pointers: Scalar[],
    strides: number[],
    visit: (pointers: Scalar[], width: number) => void,
  ): void {
    const moving = pointers.map(s.variable);
    const whole = (): void =>
      s.repeat(task.panels, () => {
        visit(moving, width);
        for (const [which, pointer] of moving.entries()) s.add(pointer, WORD * strides[which]);
      });
    if (columns.length >= width) s.when([task.panels, '>', 0], whole);
    if (columns.length % width > 0)
      s.when([task.hasRest, '>', 0], () => visit(moving, columns.length % width));
  }

  const blocksDone = s.variable(0);
  s.stepping(task.blocks, [blocks], [8 * BLOCK_FIELDS.length], ([blockRow]) => {
    const block = fieldsAt(blockRow, BLOCK_FIELDS);
    const isEven = tiling.blocks.every((each) => each[2] === blockAxes[0].length);
    const counts = blockAxes.map(({ length }, axis) => (axis > 0 || isEven ? length : block.length));
    const loopsOver = (matrix: 'a' | 'b') =>
      blockAxes.map((axis, nth) => ({ count: counts[nth], stride: axis[matrix] }));
    const levels = blockAxes.map((axis, nth): Level => {
      const within = lengthOf(blockAxes.slice(nth + 1));
      return {
        count: counts[nth],
        a: packsA ? within * height : axis.a,
        b: packsB ? within * width : axis.b,
      };
    });

    const [blockA, givenB] = [s.sum(a, block.a), s.sum(b, block.b)];
    const blockB = packsB ? s.sum(scratch, WORD * MOST_TILES * packedTile) : givenB;
    if (packsB)
      pack(assembler, givenB, blockB, {
        depth: loopsOver('b'),
        stride: columns.b,
        width,
        eachPanel: (pointers, visit) => eachPanel(pointers, [width * columns.b, panelStride], visit),
      });

    s.stepping(task.strips, [strips], [8 * STRIP_FIELDS.length], ([stripRow]) => {
      const strip = fieldsAt(stripRow, STRIP_FIELDS);
      const ofHeight = (rows: number) => (): void => {
        const eachTile = (
          pointers: Scalar[],
          strides: number[],
          visit: (pointers: Scalar[], rows: number) => void,
        ): void =>
          s.stepping(
            strip.tiles,
            pointers,
            strides.map((stride) => WORD * stride),
            (moved) => visit(moved, rows),
          );
        const givenA = s.sum(blockA, strip.a);
        if (packsA)
          pack(assembler, givenA, scratch, {
            depth: loopsOver('a'),
            stride: 1,
            width: height,
            eachPanel: (pointers, visit) => eachTile(pointers, [rows, packedTile], visit),
          });
        const strides = [packsA ? packedTile : rows * lastRows.a, rows * lastRows.c];
        eachTile([packsA ? scratch : givenA, s.sum(c, strip.c)], strides, ([a, ofRows]) =>
          eachPanel(
            [blockB, ofRows, ...(bias ? [bias] : [])],
            [panelStride, width, width],
            ([b, c, bias], width) =>
              multiplyTile(assembler, spec, tiling, levels, {
                a,
                b,
                c,
                bias,
                blocksDone,
                height: rows,
                width,
              }),
          ),
        );
      };
      if (tiling.strips.some((each) => each[3]))
        s.when([strip.isShort, '>', 0], ofHeight(height - 1), ofHeight(height));
      else ofHeight(height)();
    });
    s.add(blocksDone, 1);
  });
}

export function productKernel(spec: ProductSpec, machine: Machine): Kernel {
  const tiling = tilingOf(spec, machine);
  return {
    operands: 3 + +spec.hasBias,
    tasks: tiling.tasks,
    write: (assembler, task) => writeProduct(assembler, spec, tiling, task),
  };
}
