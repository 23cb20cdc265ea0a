// Gradient checkpointing is in no key, so it must not change a bit. ONNX Runtime's fusions round differently from the nodes
// that they replace, and depend on who else reads those. So it first optimises the plain model, and the nodes of that are
// then copied and reordered, and run as they stand.
import { mapValues, remember } from '../../../../common/collections.ts';
import { sizeOf } from '../../../../tensors/arrays.ts';
import { checkpointedOrder, type GraphNode } from '../../../passes/checkpointing.ts';
import type { Lowered } from '../lower.ts';
import { ELEMENT_TYPES, encodeModel, type Model } from '../model.ts';
import { type Graph, graphOf, infoOf, type ValueInfo, withGraph } from './graph.ts';

export interface Checkpointed {
  sources: Lowered['sources'];
  /** Takes and gives an encoded model. */
  rewrite(optimised: Uint8Array): Uint8Array;
}

const elementType = ({ type }: ValueInfo): number | undefined => type?.tensor_type?.elem_type;

function bytesOf(info: ValueInfo): number {
  const lengths = info.type?.tensor_type?.shape?.dim.map(({ dim_value }) => dim_value) ?? [];
  return sizeOf(lengths) * (elementType(info) === ELEMENT_TYPES.bool ? 1 : 4);
}

/** A mask is as large as an activation, and is there for the whole call. So it is fed as a byte for each float. */
function withByteMasks(graph: Graph, sources: Lowered['sources']): Graph {
  const model: Model = { inputs: [], outputs: [], constants: [], nodes: [] };
  const masks = new Set<string>();
  for (const [name, { op, attributes }] of Object.entries(sources)) {
    if (op !== 'Mask') continue;
    const [cast, value, output] = [`${name}.cast`, `${name}.value`, `${name}.mask`];
    masks.add(name);
    model.constants.push({
      name: value,
      shape: [],
      dtype: 'float32',
      values: Float32Array.of(attributes.value),
    });
    model.nodes.push(
      { op: 'Cast', inputs: [name], output: cast, attributes: { to: ELEMENT_TYPES.float32 } },
      { op: 'Mul', inputs: [cast, value], output, attributes: {} },
    );
  }
  const added = graphOf(encodeModel(model));
  const expanded = (value: string): string => (masks.has(value) ? `${value}.mask` : value);
  const inBytes = { tensor_type: { elem_type: ELEMENT_TYPES.uint8 } };
  const infos = graph.input
    .filter(({ name }) => masks.has(name))
    .flatMap(({ name, type }) => [`${name}.cast`, `${name}.mask`].map((each) => ({ name: each, type })));
  return {
    ...graph,
    node: [...added.node, ...graph.node.map((node) => ({ ...node, input: node.input.map(expanded) }))],
    initializer: [...graph.initializer, ...added.initializer],
    input: graph.input.map((info) => (masks.has(info.name) ? { ...info, type: inBytes } : info)),
    value_info: [...graph.value_info, ...infos],
  };
}

/** ONNX Runtime starts from the nodes that nothing reads, the last first. One such node after each of ours sets the order. */
function inFixedOrder(nodes: readonly GraphNode[], isTensor: (value: string) => boolean): GraphNode[] {
  const readers = nodes
    .map(({ output }) => output[0])
    .filter(isTensor)
    .map((value) => ({ op_type: 'Size', name: `${value}.size`, input: [value], output: [`${value}.size`] }));
  return [...nodes, ...readers.reverse()];
}

/**
 * ONNX Runtime holds on to a dead value's memory if a later one is known to have its shape, and so would hold the forward
 * pass's for the copies. It knows no shape if the inputs have none, and if the lists of int64 might be fed too.
 */
function withoutShapes(graph: Graph): Graph {
  const inputs = graph.input.map((info) => ({
    name: info.name,
    type: { tensor_type: { elem_type: elementType(info) as number } },
  }));
  const lists = graph.initializer.map(infoOf).filter((info) => elementType(info) === ELEMENT_TYPES.int64);
  return { ...graph, input: [...inputs, ...lists], value_info: [] };
}

function reordered(graph: Graph, scale: string): Graph {
  const sizes = new Map(graph.value_info.map((info) => [info.name, bytesOf(info)]));
  // The few values that the optimisation made have no shape noted. Most are their input, transposed.
  for (const { input, output } of graph.node)
    remember(sizes, output[0], () => Math.max(0, ...input.map((value) => sizes.get(value) ?? 0)));
  const outputs = graph.output.map(({ name }) => name);
  const order = checkpointedOrder({
    nodes: graph.node,
    outputs,
    scale,
    bytesOf: (value) => sizes.get(value) ?? 0,
  });
  const others = graph.output.filter((info) => !elementType(info)).map(({ name }) => name);
  return { ...graph, node: inFixedOrder(order, (value) => !others.includes(value)) };
}

/** `scale` names the program's input that its gradients are multiplied by. Nothing for a program that has no gradients. */
export function checkpointed(sources: Lowered['sources'], scale: string): Checkpointed | undefined {
  const found = Object.entries(sources).find(
    ([, { op, attributes }]) => op === 'Input' && attributes.name === scale,
  );
  if (!found) return undefined;
  return {
    sources: mapValues(sources, (source) =>
      source.op === 'Mask'
        ? { ...source, dtype: 'uint8', attributes: { ...source.attributes, value: 1 } }
        : source,
    ),
    rewrite: (optimised) =>
      withGraph(optimised, (graph) => withoutShapes(reordered(withByteMasks(graph, sources), found[0]))),
  };
}
