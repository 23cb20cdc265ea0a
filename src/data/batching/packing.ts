// Texts of unequal length leave much padding in a batch. All layers but attention can work on the tokens alone.
import { range } from '../../common/collections.ts';
import { ints, type NdArrays } from '../../tensors/arrays.ts';
import { type Columns, hasOwnIds, NO_TOKEN } from '../columns.ts';
import type { Batch } from './collate.ts';
import { bucketLength } from './padding.ts';

/** Packing has its own cost, and each packed length is compiled anew. */
const MOST_FILLED = 0.85;

/**
 * More inputs for a batch, or none where packing would gain little. `packed` lists the tokens' places in the flattened
 * batch, and then some of the padding's, up to a usual length. `unpacked` has each place's index in that list,
 * or the list's length if it is not there.
 */
export function packingOf(
  { tokens, second }: Batch,
  { inputs }: Columns,
  lengthFor = bucketLength,
  mostFilled = MOST_FILLED,
): NdArrays {
  if (!tokens || second || !hasOwnIds(inputs.tokens)) return {};
  const places = range(tokens.values.length);
  const filled = places.filter((place) => tokens.values[place] !== NO_TOKEN);
  const length = lengthFor(filled.length);
  if (length > mostFilled * places.length) return {};
  const padding = places.filter((place) => tokens.values[place] === NO_TOKEN);
  const packed = [...filled, ...padding].slice(0, length);
  const unpacked = new Int32Array(places.length).fill(length);
  for (const [index, place] of packed.entries()) unpacked[place] = index;
  return { packed: ints([length], packed), unpacked: ints(tokens.shape, unpacked) };
}
