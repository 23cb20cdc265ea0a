// A program and its variables as one ONNX file that takes any batch size, in standard operators.
// The program is traced at a prime batch size that divides no other length, so an axis follows the batch if that prime divides its length.
import { mapValues } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import type { DType, NdArrays, Spec } from '../../tensors/arrays.ts';
import { type Graph, inOrder } from '../ir/graph.ts';
import { applyLowering, lowerGraph } from '../ir/lowering.ts';
import type { Program } from '../program.ts';
import { createBuilder, type Value } from '../runtimes/onnx/builder.ts';
import { encodeModel } from '../runtimes/onnx/model.ts';
import { trace } from '../trace/tracer.ts';
import { type FreeBatch, portableLowerings } from './lowerings.ts';

const PRIMES = [101, 103, 107, 109, 113, 127, 131, 137, 139, 149];

export interface PortType {
  dtype: DType;
  /** The first axis is `batch`. */
  shape: (number | string)[];
}

export interface Portable {
  bytes: Uint8Array;
  inputs: Record<string, PortType>;
  outputs: Record<string, PortType>;
}

function traceAt(batch: number, program: Program, samples: Record<string, Spec>, variables: NdArrays): Graph {
  const inputs = mapValues(samples, ({ shape, dtype }) => ({ shape: [batch, ...shape], dtype }));
  // Programs see bytes as int32.
  const specOf = (name: string): Spec => ({
    shape: variables[name].shape,
    dtype: variables[name].dtype === 'uint8' ? 'int32' : variables[name].dtype,
  });
  return trace(program, inputs, specOf).graph;
}

/** `samples` describes each input without its batch axis. */
export function portableModel(
  program: Program,
  samples: Record<string, Spec>,
  variables: NdArrays,
): Portable {
  const lengths = inOrder(traceAt(1, program, samples, variables)).flatMap(({ shape }) => shape);
  const size = PRIMES.find((prime) => lengths.every((length) => length === 0 || length % prime !== 0));
  if (size === undefined) throw new UserError("The batch axis cannot be told from this model's other axes.");
  const graph = traceAt(size, program, samples, variables);
  const typeOf = ({ shape, dtype }: Spec): PortType => ({ dtype, shape: ['batch', ...shape.slice(1)] });

  const builder = createBuilder();
  const { model } = builder;
  const read = inOrder(graph).filter((each) => each.op === 'Input');
  const inputs = Object.fromEntries(read.map((input) => [input.attributes.name, typeOf(input)]));
  const batch: FreeBatch = { size, input: Object.keys(inputs)[0] };

  function variable(name: string): Value {
    model.constants.push({ ...variables[name], name });
    return variables[name].dtype === 'uint8' ? builder.cast(name, 'int32') : name;
  }

  const lowerings = portableLowerings(batch);
  const lowered = lowerGraph(graph, (operation, operands) => {
    if (operation.op === 'Input') return operation.attributes.name;
    if (operation.op === 'Variable') return variable(operation.attributes.name);
    const value = applyLowering(lowerings, builder, operands, operation);
    if (value) return value;
    throw new UserError(`The model uses the operation ${operation.op}, which cannot be exported to ONNX.`);
  });

  const outputs = mapValues(graph.outputs, typeOf);
  for (const [output, operation] of Object.entries(graph.outputs))
    model.nodes.push({ op: 'Identity', inputs: [lowered(operation)], output, attributes: {} });
  model.inputs.push(...Object.entries(inputs).map(([name, type]) => ({ name, type })));
  model.outputs.push(...Object.entries(outputs).map(([name, type]) => ({ name, type })));
  return { bytes: encodeModel(model), inputs, outputs };
}
