import { isOneOf, type Operation } from '../../ir/graph.ts';
import { applyLowering, lowerGraph, type SomeLowerings } from '../../ir/lowering.ts';
import type { SourceOp } from '../../ir/ops.ts';
import { type Builder, createBuilder, type Machine, type Value } from './builder.ts';
import { BLOCKED } from './lower-blocked.ts';
import { FUSED } from './lower-fused.ts';
import { LONG_ROWS } from './lower-rows.ts';
import { LOWERINGS } from './lowerings.ts';
import type { Model, Node } from './model.ts';

/** These are faster, and give nothing for the shapes that they do not suit. They go by rule and never by timing, so that results repeat. */
const TUNED = { ...BLOCKED, ...LONG_ROWS, ...FUSED };

export interface Lowered {
  model: Model;
  /** What to feed under each of the model's input names. */
  sources: Record<string, Operation<SourceOp>>;
  /** The model's output name for each result. */
  ports: string[];
}

const outputsOf = ({ output, others = [] }: Node): Value[] => [output, ...others];

/** `tuned` comes before the standard lowerings. Default: those for a CPU. */
export function lower(
  results: readonly Operation[],
  machine: Machine,
  tuned: SomeLowerings<Builder, Value | undefined> = TUNED,
): Lowered {
  const builder = createBuilder(machine);
  const { model } = builder;
  const sources: Lowered['sources'] = {};

  function add(operation: Operation, inputs: Value[]): Value | undefined {
    if (!isOneOf(operation, ['Input', 'Variable', 'Mask']))
      return (
        applyLowering(tuned, builder, inputs, operation) ??
        applyLowering(LOWERINGS, builder, inputs, operation)
      );
    const name = `input_${model.inputs.length}`;
    model.inputs.push({ name, type: operation });
    sources[name] = operation;
    return name;
  }

  const graph = { outputs: Object.fromEntries(results.entries()), writes: {} };
  const lowered = lowerGraph(graph, (operation, inputs) => {
    const first = model.nodes.length;
    const value = add(operation, inputs);
    for (const node of model.nodes.slice(first)) node.origin = operation.op;
    return value && builder.shaped(value, operation.shape);
  });

  // A node writes straight into the caller's array. Only what no node makes, or a second name for a result, is copied.
  const unclaimed = new Set(model.nodes.flatMap(outputsOf));
  const expose = (operation: Operation): string => {
    let name = lowered(operation);
    if (!unclaimed.delete(name)) {
      name = `output_${model.outputs.length}`;
      model.nodes.push({ op: 'Identity', inputs: [lowered(operation)], output: name, attributes: {} });
    }
    model.outputs.push({ name, type: operation });
    return name;
  };
  const ports = results.map(expose);
  return { model: withoutDeadNodes(model), sources, ports };
}

function withoutDeadNodes(model: Model): Model {
  const needed = new Set(model.outputs.map(({ name }) => name));
  const isNeeded = (node: Node): boolean => outputsOf(node).some((output) => needed.has(output));
  for (const node of model.nodes.toReversed()) {
    if (isNeeded(node)) for (const input of node.inputs) needed.add(input);
  }
  return {
    ...model,
    nodes: model.nodes.filter(isNeeded),
    constants: model.constants.filter(({ name }) => needed.has(name)),
  };
}
