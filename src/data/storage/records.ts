// One stored sample: a few arrays, each behind its type and shape. Every part is a multiple of four bytes long.
import { ARRAY_TYPES, bytesOf, type DType, type NdArray, sizeOf } from '../../tensors/arrays.ts';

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
    target.set(bytesOf(values), at);
    at += padded(values.byteLength);
  }
}

/** The arrays are views of `record`, which must start at a multiple of four. */
export function parseRecord(record: Buffer): NdArray[] {
  const arrays: NdArray[] = [];
  for (let at = 0; at < record.length; ) {
    const dtype = DTYPES[record.readUInt16LE(at)];
    const shape: number[] = Array(record.readUInt16LE(at + 2));
    at += WORD;
    for (let axis = 0; axis < shape.length; axis++, at += WORD) shape[axis] = record.readUInt32LE(at);
    const values = new ARRAY_TYPES[dtype](
      record.buffer as ArrayBuffer,
      record.byteOffset + at,
      sizeOf(shape),
    );
    arrays.push({ dtype, shape, values });
    at += padded(values.byteLength);
  }
  return arrays;
}
