// A traced graph as TensorFlow nodes, which read and update variables that stay on the device.
import { mapValues, remember, unique } from '../../../common/collections.ts';
import { type Graph, isOneOf, type Operation } from '../../ir/graph.ts';
import { applyLowering, type Lowerings, lowerGraph } from '../../ir/lowering.ts';
import type { CoreOp, FusedOp } from '../../ir/ops.ts';
import type { SessionOptions } from '../../program.ts';
import { type Builder, createBuilder, type Value } from './builder.ts';
import { PLAIN } from './lower-plain.ts';
import { WINDOWS } from './lower-windows.ts';
import type { Node } from './saved-model.ts';
import { handleOf } from './variables.ts';

export const LOWERINGS: Lowerings<Builder, CoreOp | 'BatchNorm' | 'BatchNormGrad'> = { ...PLAIN, ...WINDOWS };

export const FUSIONS: readonly FusedOp[] = ['BatchNorm', 'BatchNormGrad', 'Adam'];

export interface Lowered {
  nodes: Node[];
  /** The input to feed to each placeholder. */
  sources: Record<Value, Operation<'Input'>>;
  outputs: Record<string, Value>;
  /** Fetching it makes the writes happen. */
  done: Value;
}

/** For each fused Adam update, by its first slot: the variables of its weight and its two slots. */
function adamTargets({ writes }: Graph): Map<Operation, string[]> {
  const targets = new Map<Operation, string[]>();
  for (const [name, { op, inputs, attributes }] of Object.entries(writes)) {
    if (op === 'Adam') remember(targets, inputs[1], () => [])[attributes.result] = name;
  }
  return targets;
}

function isViewOfSource(operation: Operation): boolean {
  if (operation.op === 'Input') return true;
  return isOneOf(operation, ['Reshape', 'Slice']) && isViewOfSource(operation.inputs[0]);
}

export function lower(graph: Graph, scope: string, options: SessionOptions): Lowered {
  const b = createBuilder(scope, options);
  const sources: Lowered['sources'] = {};

  // No variable changes until all have been read and the gradients are known. One that is still in use would be copied.
  const barrier = `${scope}/barrier`;
  const [awaited, changes]: Value[][] = [[], []];
  const after = (value: Value): Value => `^${value.split(':')[0]}`;
  const read = (name: string, { dtype }: Operation, ...controls: Value[]): Value =>
    b.node('ReadVariableOp', [handleOf(name), ...controls], { dtype: { type: dtype } });
  const assign = (name: string, operation: Operation, value: Value): Value => {
    // A variable shares the memory that it is given, and an input's belongs to the caller.
    const owned = isViewOfSource(operation) ? b.typed('DeepCopy', [value], operation.dtype) : value;
    const attributes = { dtype: { type: operation.dtype } };
    return b.node('AssignVariableOp', [handleOf(name), owned, after(barrier)], attributes);
  };

  const targets = adamTargets(graph);
  function applyAdam(operation: Operation<'Adam'>, values: Value[]): Value {
    const { inputs } = operation;
    const { settings, result } = operation.attributes;
    const names = targets.get(inputs[1]) as string[];
    // AdamW hands over a weight that it has already shrunk.
    const prepared = names.flatMap((name, at) => {
      const input = inputs[at];
      return input.op === 'Variable' && input.attributes.name === name ? [] : assign(name, input, values[at]);
    });
    const [gradient, stepSize, eps] = values.slice(3);
    awaited.push(gradient);
    // Adam's bias correction is in `stepSize` and `eps` already, and powers of 0 switch TensorFlow's own off.
    const scalars = [b.scalar(0), b.scalar(0), stepSize, ...settings.map((beta) => b.scalar(beta)), eps];
    const operands = [...names.map(handleOf), ...scalars, gradient, ...[barrier, ...prepared].map(after)];
    const update = b.typed('ResourceApplyAdam', operands, 'float32');
    changes.push(update);
    return read(names[result], operation, after(update));
  }

  const lowered = lowerGraph(graph, (operation, inputs) => {
    if (operation.op === 'Adam') return applyAdam(operation, inputs);
    if (operation.op === 'Variable') {
      awaited.push(read(operation.attributes.name, operation));
      return awaited.at(-1);
    }
    if (operation.op !== 'Input') return applyLowering(LOWERINGS, b, inputs, operation);
    const name = `${scope}/input${Object.keys(sources).length}`;
    const attributes = { dtype: { type: operation.dtype }, shape: { shape: operation.shape } };
    b.nodes.push({ name, op: 'Placeholder', inputs: [], attributes });
    sources[name] = operation;
    return name;
  });
  for (const [name, value] of Object.entries(graph.writes))
    if (value.op !== 'Adam') changes.push(assign(name, value, lowered(value)));
  b.nodes.push({ name: barrier, op: 'NoOp', inputs: unique(awaited.map(after)), attributes: {} });
  return {
    nodes: b.nodes,
    sources,
    outputs: mapValues(graph.outputs, (output) => b.typed('Identity', [lowered(output)], output.dtype)),
    done: b.typed('Identity', [b.scalar(0), ...unique(changes).map(after)], 'float32'),
  };
}
