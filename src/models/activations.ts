// A rough estimate of the memory that one sample takes on its way through a network, from shapes alone.
import { sum } from '../common/collections.ts';
import type { SplitFacts } from '../data/columns.ts';
import { type Shape, sizeOf } from '../tensors/arrays.ts';
import type { Network } from './network.ts';

const FLOAT_BYTES = 4;
/** Besides a product's input and output, there are those of the norms, activations and attention around it. */
const COPIES = 2;

/** The frames or the patches that a transformer would make of a sample. */
function fixedLength({ definition: { inputs }, weights }: Network): number {
  const [image, frames] = [inputs.image, inputs.frames].map((column) =>
    column?.kind === 'values' ? column.shape : [0],
  );
  const patch = weights.find(({ form, shape }) => form === 'matrix' && shape.length === 4);
  return frames[0] + (patch ? Math.ceil(sizeOf(image) / sizeOf(patch.shape.slice(0, -1))) : 0);
}

/** The length of a split's longest sample, as a sequence. */
export function longestIn({ lengths = [] }: SplitFacts, network: Network): number {
  const tokens = lengths.reduce((most, [input, target]) => Math.max(most, input, target), 0);
  return Math.max(1, Math.min(tokens, network.body.maxLength ?? tokens) + fixedLength(network));
}

/** At how many tokens or pixels a matrix is applied. The named layers that are as wide as one of its sides tell. */
function positionsOf(sides: readonly number[], layers: readonly Shape[], length: number): number {
  const alike = layers.filter((shape) => shape.length > 1 && sides.includes(shape[shape.length - 1]));
  const positions = alike.map((shape) =>
    sizeOf(shape.slice(0, -1).map((size) => (size < 0 ? length : size))),
  );
  return positions.length > 0 ? Math.min(...positions) : 1;
}

/** Training keeps the activations from the first block that trains onwards. Before it, only one layer's exist at a time. */
export function activationBytes(
  network: Network,
  length: number,
  trainable: Record<string, unknown> = {},
): number {
  const layers = [...new Map([...network.layers.values()].map((shape) => [shape.join(), shape])).values()];
  const first = network.weights.reduce(
    (least, { name, block }) => (name in trainable ? Math.min(least, block) : least),
    Infinity,
  );
  const products = network.weights
    .filter(({ form }) => form === 'matrix')
    .map(({ shape, block }) => {
      const sides = shape.slice(-2);
      return { block, size: sum(sides) * positionsOf(sides, layers, length) };
    });
  const largest = products.reduce((most, { size }) => Math.max(most, size), 0);
  const kept = sum(products.map(({ block, size }) => (block >= first ? size : 0)));
  return COPIES * FLOAT_BYTES * (largest + kept);
}
