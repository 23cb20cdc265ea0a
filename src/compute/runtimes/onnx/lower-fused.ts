// The kernels that do in one pass over memory what the plain operations do in several.
import { range } from '../../../common/collections.ts';
import type { SomeLowerings } from '../../ir/lowering.ts';
import type { FusedOp } from '../../ir/ops.ts';
import type { Builder, Value } from './builder.ts';

/** A softmax of more numbers than this would take fresh pages from the system for every batch. */
const MOST_AT_ONCE = 2 ** 22;

/** ONNX Runtime's own ReduceLogSumExp is slow, and its softmax is fast. The largest share is e to the maximum, over the sum. */
function logSumExp(b: Builder, rows: Value): Value {
  const largest = (x: Value): Value => b.node('ReduceMax', [x, b.integers([1])], { keepdims: 0 });
  const share = largest(b.node('Softmax', [rows], { axis: -1 }));
  return b.node('Sub', [largest(rows), b.node('Log', [share])]);
}

export const FUSED = {
  LayerNorm: (b, inputs, { attributes }) =>
    b.node('LayerNormalization', inputs, { epsilon: { float: attributes.settings[0] } }),
  Gelu: (b, [x]) => b.node('Gelu', [x]),
  GeluByTanh: (b, [x]) => b.node('Gelu', [x], { approximate: 'tanh' }),
  LogSumExp(b, [x], { inputs }) {
    const [rows, width] = inputs[0].shape;
    const step = Math.ceil(MOST_AT_ONCE / width);
    const parts = range(Math.ceil(rows / step)).map((part) =>
      logSumExp(b, b.node('Slice', [x, b.integers([part * step]), b.integers([(part + 1) * step])])),
    );
    return b.node('Concat', parts, { axis: 0 });
  },
} satisfies SomeLowerings<Builder>;

export const FUSIONS = Object.keys(FUSED) as FusedOp[];
