// Each word of a mask's generator needs the one before it, so a GPU cannot draw it. It gets a bit for each element
// instead, which is a 32nd of the bytes, and looks up the eight values of each byte in a table.
import { mapValues, range } from '../../common/collections.ts';
import type { RandomKey } from '../../common/random.ts';
import { floats, type NdArrays, sizeOf } from '../../tensors/arrays.ts';
import { type Graph, inOrder, type Operation } from '../ir/graph.ts';
import { cast, constant, operation, reshape, slice } from '../ir/operations.ts';
import { type Rule, rewrite } from '../ir/rewrite.ts';
import { LAYOUT_RULES } from '../passes/index.ts';
import { fillMaskBits } from '../program.ts';

export interface WithMaskBits {
  /** It has an input in the place of each mask. */
  graph: Graph;
  /** Those inputs, for one call. */
  drawMasks(random: RandomKey): NdArrays;
}

const bytesIn = ({ shape }: Operation): number => Math.ceil(sizeOf(shape) / 8);

function tableOf(value: number): Operation {
  const bits = range(256).flatMap((byte) => range(8).map((bit) => ((byte >> bit) & 1 ? value : 0)));
  return constant(floats([256, 8], bits));
}

export function withMaskBits(graph: Graph): WithMaskBits {
  if (!inOrder(graph).some(({ op }) => op === 'Mask')) return { graph, drawMasks: () => ({}) };
  const masks: Record<string, Operation<'Mask'>> = {};
  const expand: Rule = (target) => {
    if (target.op !== 'Mask') return undefined;
    const name = `mask:${target.attributes.index}`;
    masks[name] = target;
    const bytes = operation('Input', [], { shape: [bytesIn(target)], dtype: 'uint8' }, { name });
    const inputs = [tableOf(target.attributes.value), cast(bytes, 'int32')];
    const rows = operation(
      'GatherV2',
      inputs,
      { shape: [bytesIn(target), 8], dtype: 'float32' },
      { axis: 0 },
    );
    return reshape(slice(reshape(rows, [8 * bytesIn(target)]), [0], [sizeOf(target.shape)]), target.shape);
  };
  return {
    graph: rewrite(graph, [expand, ...LAYOUT_RULES]),
    drawMasks: (random) =>
      mapValues(masks, (mask) => {
        const values = new Uint8Array(bytesIn(mask));
        fillMaskBits(values, mask.attributes, random);
        return { shape: [values.length], dtype: 'uint8', values };
      }),
  };
}
