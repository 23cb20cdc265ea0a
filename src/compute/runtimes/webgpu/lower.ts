// A traced graph as an ONNX model, all of whose operators the WebGPU provider has.
import { mapValues, unique } from '../../../common/collections.ts';
import type { Graph, Operation } from '../../ir/graph.ts';
import type { Lowering } from '../../ir/lowering.ts';
import { cast } from '../../ir/operations.ts';
import type { FusedOp } from '../../ir/ops.ts';
import { type IndexRange, type WithIndexChecks, withIndexChecks } from '../index-checks.ts';
import { type WithMaskBits, withMaskBits } from '../mask-bits.ts';
import type { Builder, Value } from '../onnx/builder.ts';
import { type Lowered, lower } from '../onnx/lower.ts';
import { FUSED } from '../onnx/lower-fused.ts';
import { SMALL_TABLE } from '../onnx/lower-layout.ts';
import { forOnnx } from '../onnx/passes.ts';
import { LAYOUT } from './lower-layout.ts';
import { POINTWISE } from './lower-pointwise.ts';
import { packed, partOf } from './packing.ts';

/** Not LogSumExp, which is made of a softmax, and so would hide a NaN. */
export const FUSIONS: readonly FusedOp[] = ['LayerNorm', 'Gelu', 'GeluByTanh'];

export interface LoweredProgram extends Omit<Lowered, 'ports'> {
  /** The model's output for each of the program's outputs, and for each variable that it writes. */
  outputs: Record<string, string>;
  writes: Record<string, string>;
  drawMasks: WithMaskBits['drawMasks'];
  checked: WithIndexChecks['checked'];
}

/** As on the CPU, an index may count from the end. */
const indexRange: IndexRange = (target) => {
  const within = (length: number): [number, number] => [-length, length - 1];
  if (target.op === 'GatherV2') return within(target.inputs[0].shape[target.attributes.axis]);
  const isScatter = target.op === 'UnsortedSegmentSum' && target.shape[0] > SMALL_TABLE;
  return isScatter ? within(target.shape[0]) : undefined;
};

/** The provider would copy a result to reshape it, and cannot copy truth values. The session knows its shape and type. */
function bare(result: Operation): Operation {
  if (result.op === 'Reshape') return bare(result.inputs[0]);
  return result.dtype === 'float32' ? result : cast(result, 'int32');
}

export function lowerProgram(traced: Graph): LoweredProgram {
  const { graph: withChecks, checked } = withIndexChecks(forOnnx(traced, {}, new Set()), indexRange);
  const { graph: withBits, drawMasks } = withMaskBits(withChecks);
  const { graph, parts } = packed(withBits);
  const Slice: Lowering<Builder, 'Slice', Value | undefined> = (b, values, target) => {
    const part = parts.get(target);
    return part ? partOf(b, values[0], part.lengths, part.place) : LAYOUT.Slice(b, values, target);
  };

  const [outputs, writes] = [mapValues(graph.outputs, bare), mapValues(graph.writes, bare)];
  // A buffer belongs to one variable, so two that get the same value each have an output of their own.
  const results = [...unique(Object.values(outputs)), ...Object.values(writes)];
  const tuned = { ...FUSED, ...POINTWISE, ...LAYOUT, Slice };
  const { model, sources, ports } = lower(results, { addsInPairs: true }, tuned);
  const written = ports.slice(results.length - Object.keys(writes).length);
  return {
    model,
    sources,
    outputs: mapValues(outputs, (output) => ports[results.indexOf(output)]),
    writes: Object.fromEntries(Object.keys(writes).map((name, at) => [name, written[at]])),
    drawMasks,
    checked,
  };
}
