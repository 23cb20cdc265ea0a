// Turns views of matrices into the call of a product kernel.
import { depthBlocks, lengthOf, type ProductAxis } from '../kernels/product-tiling.ts';
import type { Call } from './calls.ts';
import { loopCalls, reducedParts } from './loops.ts';
import { type Axis, aligned, newView, type Place, type View } from './views.ts';

/** The axes of each kind that a matrix has. */
export interface Matrices {
  a: Place & Record<'batch' | 'rows' | 'depth', Axis[]>;
  b: Place & Record<'batch' | 'depth' | 'columns', Axis[]>;
  c: Place & Record<'batch' | 'rows', Axis[]>;
  bias?: Place;
}

const SINGLE: ProductAxis = { length: 1, a: 0, b: 0, c: 0 };
/** A register tile with fewer rows leaves the processor waiting. */
const LEAST_ROWS = 6;
/** A product that is mostly depth is summed in parts, side by side, whose results take no more numbers than this. */
const PARTS = { most: 64, size: 2 ** 19, leastDepth: 2048 };

function joined(layouts: Partial<Record<'a' | 'b' | 'c', Axis[]>>): ProductAxis[] | undefined {
  const names = Object.keys(layouts);
  const loops = aligned(Object.values(layouts));
  return loops?.lengths.map((length, axis) => ({
    ...SINGLE,
    length,
    ...Object.fromEntries(names.map((name, nth) => [name, loops.strides[nth][axis]])),
  }));
}

/** Register tiles run along the last axis of the rows. */
function longestLast(rows: ProductAxis[]): ProductAxis[] {
  const last = rows.at(-1) ?? SINGLE;
  const best = last.length >= LEAST_ROWS ? last : rows.reduce((a, b) => (b.length > a.length ? b : a), last);
  return [...rows.filter((axis) => axis !== best), best];
}

/** Nothing if the matrices' axes do not match up. */
export function productCalls({ a, b, c, bias }: Matrices): Call[] | undefined {
  const batch = joined({ a: a.batch, b: b.batch, c: c.batch });
  const [rows, depth] = [joined({ a: a.rows, c: c.rows }), joined({ a: a.depth, b: b.depth })];
  const columns = joined({ b: b.columns });
  if (!batch || !rows || !depth || !columns || columns.length > 1) return undefined;
  const spec = {
    // Where the matrices of a batch share b, they are more rows.
    batch: batch.filter((axis) => axis.b !== 0),
    rows: longestLast([...batch.filter((axis) => axis.b === 0), ...rows]),
    depth: depth.length > 0 ? depth : [SINGLE],
    columns: columns[0] ?? { ...SINGLE, b: 1 },
    hasBias: !!bias,
  };

  const size = lengthOf([...spec.batch, ...spec.rows, spec.columns]);
  const isDeep =
    lengthOf(depth) >= Math.max(PARTS.leastDepth, 8 * lengthOf(spec.rows), 8 * spec.columns.length);
  const splits = isDeep && !bias && size === c.storage.size;
  const count = splits
    ? Math.floor(Math.min(PARTS.most, PARTS.size / size, depthBlocks(spec).blocks.length / 2))
    : 1;
  const parts: View | undefined = count > 1 ? newView([count, size]) : undefined;
  const call: Call = {
    kernel: { type: 'product', spec: { ...spec, parts: { count: parts ? count : 1, stride: size } } },
    reads: [a, b, ...(bias ? [bias] : [])],
    writes: [parts ?? c],
  };
  if (!parts) return [call];
  const whole = { ...newView([size]), storage: c.storage };
  return [call, ...loopCalls([reducedParts(parts, whole, { op: 'Add', dtype: 'float32' })])];
}
