// The direct kernels read a filter in an order of their own. A frozen one is put into that order once, and not for each batch.
import { type NdArray, zeros } from '../../../tensors/arrays.ts';
import type { Operation } from '../../ir/graph.ts';

const PREFIX = 'packed:';

/** The variable that holds a frozen filter in that order. */
export function packedName(filter: string): string {
  return PREFIX + filter;
}

/** Nothing if it is an ordinary variable. */
export function filterPackedAs(name: string): string | undefined {
  return name.startsWith(PREFIX) ? name.slice(PREFIX.length) : undefined;
}

export function isPacked({ op, attributes }: Operation): boolean {
  return op === 'Variable' && filterPackedAs(attributes.name) !== undefined;
}

/** From [taps, channel blocks, channels, filter blocks, filters] to [filter blocks, channel blocks, taps, channels, filters]. */
export function packFilter({ shape, values }: NdArray, block: number): NdArray {
  const [height, width, channels, filters] = shape;
  const inner = channels < block ? 1 : block;
  const packed = zeros(shape);
  const [from, to] = [values as Float32Array, packed.values as Float32Array];
  let end = 0;
  for (let filter = 0; filter < filters; filter += block) {
    for (let first = 0; first < channels; first += inner) {
      for (let tap = 0; tap < height * width; tap++) {
        for (let channel = first; channel < first + inner; channel++) {
          const start = (tap * channels + channel) * filters + filter;
          for (let at = start; at < start + block; at++) to[end++] = from[at];
        }
      }
    }
  }
  return packed;
}
