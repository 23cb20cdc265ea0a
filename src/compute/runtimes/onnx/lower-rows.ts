// ONNX Runtime has a fixed cost for each row that it broadcasts over or sums. An image's rows, its few channels, are too
// short for that, so several are read as one.

import { range } from '../../../common/collections.ts';
import { sameShape, sizeOf } from '../../../tensors/arrays.ts';
import type { Operation } from '../../ir/graph.ts';
import { applyLowering, type Lowering } from '../../ir/lowering.ts';
import { forEachOp } from '../../ir/ops.ts';
import type { Builder, Value } from './builder.ts';
import { LOWERINGS } from './lowerings.ts';

const SHORT_ROW = 128;
const LONG_ROW = 1024;
/** Below this many numbers, the extra operators cost more than they save. */
const SMALL = 2 ** 14;

/** How many rows to join. Nothing if it is not worth it. */
function rowsToJoin(size: number, width: number): number | undefined {
  if (size < SMALL || width === 1 || width >= SHORT_ROW) return undefined;
  const rows = size / width;
  return range(Math.floor(LONG_ROW / width) + 1).findLast((count) => count > 1 && rows % count === 0);
}

function byChannel(b: Builder, values: Value[], operation: Operation): Value | undefined {
  const { inputs, shape } = operation;
  const width = shape[shape.length - 1];
  const small = inputs.findIndex((input) => input.shape.at(-1) === width && sizeOf(input.shape) === width);
  const joined = small >= 0 && sameShape(inputs[1 - small].shape, shape) && rowsToJoin(sizeOf(shape), width);
  if (!joined) return undefined;
  const operands = values.map((value, side) =>
    side === small
      ? b.node('Tile', [b.reshape(value, [width]), b.integers([joined])])
      : b.reshape(value, [sizeOf(shape) / width / joined, joined * width]),
  );
  return b.reshape(applyLowering(LOWERINGS, b, operands, operation) as Value, shape);
}

function overRows(reduce: string): Lowering<Builder, 'Sum' | 'Mean', Value | undefined> {
  return (b, [x], { inputs, shape, attributes: { axes } }) => {
    const [size, width] = [sizeOf(inputs[0].shape), sizeOf(shape)];
    const joined = axes.every((axis, at) => axis === at) && rowsToJoin(size, width);
    if (!joined) return undefined;
    const partial = b.node(reduce, [b.reshape(x, [size / width / joined, joined * width]), b.integers([0])]);
    return b.reshape(b.node(reduce, [b.reshape(partial, [joined, width]), b.integers([0])]), shape);
  };
}

export const LONG_ROWS = {
  ...forEachOp(['Add', 'Sub', 'Multiply', 'RealDiv'], () => byChannel),
  Sum: overRows('ReduceSum'),
  Mean: overRows('ReduceMean'),
};
