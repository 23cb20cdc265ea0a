// One stored sample: a few arrays, each behind its type and shape. Every part is a multiple of four bytes long.
import { bytesOf, type DType, type NdArray } from '../../tensors/arrays.ts';
import type { StoredSample } from '../splits/split.ts';
import type { Description } from './layout.ts';

const DTYPES: readonly DType[] = ['float32', 'int32', 'uint8', 'bool'];
const WORD = 4;

function padded(bytes: number): number {
  return Math.ceil(bytes / WORD) * WORD;
}

export function recordSize(arrays: readonly NdArray[]): number {
  return arrays.reduce(
    (size, { shape, values }) => size + WORD * (1 + shape.length) + padded(values.byteLength),
    0,
  );
}

/** `target` must hold zeros, which stay as padding. */
export function writeRecord(arrays: readonly NdArray[], target: Buffer): void {
  let at = 0;
  for (const { dtype, shape, values } of arrays) {
    at = target.writeUInt16LE(DTYPES.indexOf(dtype), at);
    at = target.writeUInt16LE(shape.length, at);
    for (const length of shape) at = target.writeUInt32LE(length, at);
    target.set(values instanceof Uint8Array ? values : bytesOf(values), at);
    at += padded(values.byteLength);
  }
}

/** The bytes of one or more records as words. They must start at a multiple of four. */
export function wordsOf({ buffer, byteOffset, length }: Uint8Array): Int32Array {
  return new Int32Array(buffer, byteOffset, Math.floor(length / WORD));
}

/** Gives the function that reads the record at a byte of `words`. Its arrays are views. */
export function recordParser(
  words: Int32Array,
  fields: Description['fields'],
): (start: number) => StoredSample {
  // Asking a typed array for these is a call into V8.
  const [buffer, offset] = [words.buffer as ArrayBuffer, words.byteOffset];
  let at = 0;

  function nextArray(): NdArray {
    const head = words[at++];
    const dtype = DTYPES[head & 0xffff];
    const shape: number[] = Array(head >>> 16);
    let size = 1;
    for (let axis = 0; axis < shape.length; axis++) {
      shape[axis] = words[at++];
      size *= shape[axis];
    }
    const start = offset + WORD * at;
    if (dtype === 'float32' || dtype === 'int32') {
      at += size;
      const values =
        dtype === 'int32' ? new Int32Array(buffer, start, size) : new Float32Array(buffer, start, size);
      return { dtype, shape, values };
    }
    at += padded(size) / WORD;
    return { dtype, shape, values: new Uint8Array(buffer, start, size) };
  }

  return (start) => {
    at = start / WORD;
    const sample: StoredSample = {};
    for (const field of fields) {
      const arrays: NdArray[] = Array(field[1]);
      for (let index = 0; index < arrays.length; index++) arrays[index] = nextArray();
      sample[field[0]] = arrays;
    }
    return sample;
  };
}
