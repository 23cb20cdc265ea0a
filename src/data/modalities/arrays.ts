// Plain arrays, all of one shape: floats, pixels or token numbers. They are stored as they are.
import { UserError } from '../../common/errors.ts';
import { shapeText } from '../../common/format.ts';
import { type NdArray, sameShape } from '../../tensors/arrays.ts';
import type { Axes } from '../columns.ts';
import type { ColumnEncoder } from './modality.ts';

const NOUNS = { float32: 'values', uint8: 'pixels', bool: 'pixels', int32: 'token numbers' };

function formOf({ dtype, shape }: NdArray): string {
  return `${NOUNS[dtype]} of shape ${shapeText(shape)}`;
}

export function checkFinite({ dtype, values }: NdArray, name: string): void {
  for (let at = 0; dtype === 'float32' && at < values.length; at++) {
    if (!Number.isFinite(values[at]))
      throw new UserError(`${name} holds ${values[at]}. Fill it in, or leave the sample out.`);
  }
}

export function arrayEncoder(first: NdArray & { axes?: Axes }, firstName: string): ColumnEncoder<NdArray> {
  const { shape, dtype, axes } = first;
  let largest = 0;
  return {
    encode(array, { name }) {
      if (array.dtype !== dtype || !sameShape(array.shape, shape))
        throw new UserError(`${name} holds ${formOf(array)}, but ${firstName} holds ${formOf(first)}.`);
      checkFinite(array, name);
      if (dtype === 'int32') for (const id of array.values) largest = Math.max(largest, id);
      return [array];
    },
    column: () =>
      dtype === 'int32'
        ? { kind: 'ids', shape: [...shape], size: largest + 1 }
        : { kind: 'values', shape: [...shape], divisor: dtype === 'uint8' ? 255 : undefined, axes },
  };
}
