import { applyLowering, inOrder, isOneOf, type Operation } from '../../ir/graph.ts';
import type { SourceOp } from '../../ir/ops.ts';
import { createBuilder, type Machine, type Value } from './builder.ts';
import { BLOCKED } from './lower-blocked.ts';
import { LONG_ROWS } from './lower-rows.ts';
import { LOWERINGS } from './lowerings.ts';
import type { Model } from './model.ts';

/** Faster for the shapes that they accept. They go by rule and never by timing, so that results repeat. */
const TUNED = { ...BLOCKED, ...LONG_ROWS };

export interface Lowered {
  model: Model;
  /** What to feed under each of the model's input names. */
  sources: Record<string, Operation<SourceOp>>;
  /** The model's output name for each result. */
  ports: string[];
}

export function lower(results: readonly Operation[], machine: Machine): Lowered {
  const builder = createBuilder(machine);
  const { model } = builder;
  const sources: Lowered['sources'] = {};
  const values = new Map<Operation, Value>();
  const lowered = (operation: Operation): Value => values.get(operation) as Value;

  function add(operation: Operation): Value {
    const { op, shape, dtype } = operation;
    if (isOneOf(operation, ['Input', 'Variable', 'Mask'])) {
      const name = `input_${model.inputs.length}`;
      model.inputs.push({ name, type: { shape, dtype } });
      sources[name] = operation;
      return name;
    }
    const inputs = operation.inputs.map(lowered);
    const value =
      applyLowering(TUNED, builder, inputs, operation) ??
      applyLowering(LOWERINGS, builder, inputs, operation);
    if (!value) throw new Error(`A pass should have removed the operation ${op}.`);
    return value;
  }

  for (const operation of inOrder({ outputs: Object.fromEntries(results.entries()), writes: {} })) {
    const first = model.nodes.length;
    values.set(operation, builder.shaped(add(operation), operation.shape));
    for (const node of model.nodes.slice(first)) node.origin = operation.op;
  }

  // A node writes straight into the caller's array. Only what no node makes, or a second name for a result, is copied.
  const unclaimed = new Set(model.nodes.map(({ output }) => output));
  const expose = (operation: Operation): string => {
    let name = lowered(operation);
    if (!unclaimed.delete(name)) {
      name = `output_${model.outputs.length}`;
      model.nodes.push({ op: 'Identity', inputs: [lowered(operation)], output: name, attributes: {} });
    }
    model.outputs.push({ name, type: { shape: operation.shape, dtype: operation.dtype } });
    return name;
  };
  const ports = results.map(expose);
  return { model: withoutDeadNodes(model), sources, ports };
}

function withoutDeadNodes(model: Model): Model {
  const needed = new Set(model.outputs.map(({ name }) => name));
  for (const { output, inputs } of model.nodes.toReversed()) {
    if (needed.has(output)) for (const input of inputs) needed.add(input);
  }
  return {
    ...model,
    nodes: model.nodes.filter(({ output }) => needed.has(output)),
    constants: model.constants.filter(({ name }) => needed.has(name)),
  };
}
