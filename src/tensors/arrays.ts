// Tensors as plain data, outside any runtime.

export type Shape = readonly number[];

interface Storage {
  float32: Float32Array;
  int32: Int32Array;
  uint8: Uint8Array;
  bool: Uint8Array;
}

export type DType = keyof Storage;
export type Values = Storage[DType];

export interface Spec {
  shape: Shape;
  dtype: DType;
}

export interface NdArray extends Spec {
  values: Values;
}

export type NdArrays = Record<string, NdArray>;

/** A tensor that is read or computed anew each time that it is needed, so that a model need never be in memory as a whole. */
export interface Deferred<Loaded = NdArray> extends Spec {
  load(): Loaded;
}

export type MaybeDeferred = Record<string, NdArray | Deferred>;

export function deferred<Loaded>({ shape, dtype }: Spec, load: () => Loaded): Deferred<Loaded> {
  return { shape, dtype, load };
}

export function loaded<Loaded = NdArray>(tensor: NdArray | Deferred<Loaded>): NdArray | Loaded {
  return 'load' in tensor ? tensor.load() : tensor;
}

export const ARRAY_TYPES = {
  float32: Float32Array,
  int32: Int32Array,
  uint8: Uint8Array,
  bool: Uint8Array,
} as const;

export function sizeOf(shape: Shape): number {
  return shape.reduce((size, length) => size * length, 1);
}

export function sameShape(a: Shape, b: Shape): boolean {
  return a.length === b.length && a.every((length, axis) => length === b[axis]);
}

export function zeros(shape: Shape, dtype: DType = 'float32'): NdArray {
  return { shape, dtype, values: new ARRAY_TYPES[dtype](sizeOf(shape)) };
}

export function floats(shape: Shape, values: ArrayLike<number>): NdArray {
  return {
    shape,
    dtype: 'float32',
    values: values instanceof Float32Array ? values : new Float32Array(values),
  };
}

export function ints(shape: Shape, values: ArrayLike<number>): NdArray {
  return { shape, dtype: 'int32', values: values instanceof Int32Array ? values : new Int32Array(values) };
}

export function scalar(value: number): NdArray {
  return floats([], [value]);
}

export function copyOf(array: NdArray): NdArray {
  return { ...array, values: array.values.slice() };
}

export function bytesOf(values: ArrayBufferView): Uint8Array {
  return new Uint8Array(values.buffer, values.byteOffset, values.byteLength);
}

/** A view of one entry along the first axis. */
export function rowOf(array: NdArray, index: number): Values {
  const width = array.values.length / array.shape[0];
  return array.values.subarray(index * width, (index + 1) * width);
}

export function takeRows(array: NdArray, indices: readonly number[]): NdArray {
  const result = zeros([indices.length, ...array.shape.slice(1)], array.dtype);
  const width = sizeOf(array.shape.slice(1));
  for (const [position, index] of indices.entries()) result.values.set(rowOf(array, index), position * width);
  return result;
}

export function concatRows(arrays: readonly NdArray[]): NdArray {
  const rows = arrays.reduce((total, array) => total + array.shape[0], 0);
  const result = zeros([rows, ...arrays[0].shape.slice(1)], arrays[0].dtype);
  let offset = 0;
  for (const { values } of arrays) {
    result.values.set(values, offset);
    offset += values.length;
  }
  return result;
}

/** The position of the largest value; of equal ones, the first. */
export function argMax(values: ArrayLike<number>): number {
  let best = 0;
  for (let index = 1; index < values.length; index++) if (values[index] > values[best]) best = index;
  return best;
}

/** Only an exponent of all ones carries into the sign when it is raised by one. This is several times as fast as `isFinite`. */
function areFinite(floatBits: Int32Array): boolean {
  const carry = (at: number): number => (floatBits[at] & 0x7f800000) + 0x00800000;
  let [signs, at] = [0, 0];
  for (const end = floatBits.length - 3; at < end; at += 4)
    signs |= carry(at) | carry(at + 1) | carry(at + 2) | carry(at + 3);
  for (; at < floatBits.length; at++) signs |= carry(at);
  return signs >= 0;
}

/** The first NaN or infinity, if there is one. */
export function firstNonFinite({ values }: NdArray): number | undefined {
  if (!(values instanceof Float32Array)) return undefined;
  if (areFinite(new Int32Array(values.buffer, values.byteOffset, values.length))) return undefined;
  return values.find((value) => !Number.isFinite(value));
}

/** The number that 16 bits in half precision stand for. */
export function fromHalf(bits: number): number {
  const [sign, exponent, fraction] = [bits & 0x8000 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
  if (exponent === 31) return fraction ? Number.NaN : sign * Number.POSITIVE_INFINITY;
  return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}
