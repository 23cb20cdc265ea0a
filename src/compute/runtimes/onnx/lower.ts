import { mapValues } from '../../../common/collections.ts';
import { type Graph, inOrder, type Operation } from '../../graph.ts';
import { createBuilder, type Lowering, type Value } from './builder.ts';
import { LAYOUT } from './lower-layout.ts';
import { POINTWISE } from './lower-pointwise.ts';
import { WINDOWS } from './lower-windows.ts';
import type { Model } from './model.ts';

export const LOWERINGS: Readonly<Record<string, Lowering>> = { ...POINTWISE, ...LAYOUT, ...WINDOWS };

const SOURCES = ['Input', 'Variable', 'Mask'];

export interface Lowered {
  model: Model;
  /** What to feed under each of the model's input names. */
  sources: Record<string, Operation>;
  /** The model's output names, by the graph's. */
  outputs: Record<string, string>;
  writes: Record<string, string>;
}

export function lower(graph: Graph): Lowered {
  const builder = createBuilder();
  const { model } = builder;
  const sources: Lowered['sources'] = {};
  const values = new Map<Operation, Value>();
  const lowered = (operation: Operation): Value => values.get(operation) as Value;

  for (const operation of inOrder(graph)) {
    if (SOURCES.includes(operation.op)) {
      const name = `input_${model.inputs.length}`;
      model.inputs.push({ name, type: { shape: operation.shape, dtype: operation.dtype } });
      sources[name] = operation;
      values.set(operation, name);
    } else {
      values.set(operation, LOWERINGS[operation.op](builder, operation.inputs.map(lowered), operation));
    }
  }

  const expose = (operation: Operation): string => {
    const name = `output_${model.outputs.length}`;
    model.nodes.push({ op: 'Identity', inputs: [lowered(operation)], output: name, attributes: {} });
    model.outputs.push({ name, type: { shape: operation.shape, dtype: operation.dtype } });
    return name;
  };
  return {
    model,
    sources,
    outputs: mapValues(graph.outputs, expose),
    writes: mapValues(graph.writes, expose),
  };
}
