// IDX and npy files: a small header, and then one array.
import { endianness } from 'node:os';
import { UserError } from '../../common/errors.ts';
import { bytesOf, floats, ints, type NdArray, type Shape, sizeOf } from '../../compute/arrays.ts';

const ELEMENTS = {
  b1: Uint8Array,
  u1: Uint8Array,
  i1: Int8Array,
  u2: Uint16Array,
  i2: Int16Array,
  u4: Uint32Array,
  i4: Int32Array,
  u8: BigUint64Array,
  i8: BigInt64Array,
  f2: Uint16Array,
  f4: Float32Array,
  f8: Float64Array,
};

type Element = keyof typeof ELEMENTS;

interface Layout {
  element: Element;
  bigEndian: boolean;
  shape: Shape;
  start: number;
}

function fromHalf(bits: number): number {
  const [sign, exponent, fraction] = [bits & 0x8000 ? -1 : 1, (bits >> 10) & 31, (bits & 1023) / 1024];
  if (exponent === 31) return fraction ? Number.NaN : sign * Number.POSITIVE_INFINITY;
  return sign * (exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14);
}

function readArray(bytes: Buffer, { element, bigEndian, shape, start }: Layout, file: string): NdArray {
  const width = ELEMENTS[element].BYTES_PER_ELEMENT;
  const expected = start + sizeOf(shape) * width;
  if (shape.length === 0)
    throw new UserError(`${file} holds a single number. It needs one entry for each sample.`);
  if (bytes.length !== expected) {
    const cause =
      bytes.length < expected
        ? 'It was cut short: fetch or write it again.'
        : 'Write it again, with one array.';
    throw new UserError(`${file} has ${bytes.length} bytes, but its header describes ${expected}. ${cause}`);
  }
  if (element === 'u1') return { shape, dtype: 'uint8', values: bytes.subarray(start) };

  const elements = new ELEMENTS[element](sizeOf(shape));
  bytesOf(elements).set(bytes.subarray(start));
  if (width > 1 && bigEndian !== (endianness() === 'BE')) {
    Buffer.from(elements.buffer)[({ 2: 'swap16', 4: 'swap32', 8: 'swap64' } as const)[width as 2 | 4 | 8]]();
  }
  if (element === 'f2') return floats(shape, Float32Array.from(elements as Uint16Array, fromHalf));
  if (element === 'f4' || element === 'f8') return floats(shape, elements as Float32Array);
  const numbers = Float64Array.from(elements as Iterable<number | bigint>, Number);
  const tooLarge = numbers.find((value) => value !== (value | 0));
  if (tooLarge !== undefined)
    throw new UserError(`${file} holds ${tooLarge}, which does not fit 32 bits. Save it as floats.`);
  return ints(shape, numbers);
}

const IDX_ELEMENTS: Record<number, Element> = { 8: 'u1', 9: 'i1', 11: 'i2', 12: 'i4', 13: 'f4', 14: 'f8' };

export function isNpy(bytes: Buffer): boolean {
  return bytes.toString('latin1', 0, 6) === '\x93NUMPY';
}

function isIdx(bytes: Buffer): boolean {
  return bytes[0] === 0 && bytes[1] === 0 && bytes[2] in IDX_ELEMENTS && bytes.length >= 4 + 4 * bytes[3];
}

export function parseIdx(bytes: Buffer, file: string): NdArray {
  if (!isIdx(bytes))
    throw new UserError(`${file} is not an IDX file.${isNpy(bytes) ? ' It is npy: set `format: npy`.' : ''}`);
  const shape = Array.from({ length: bytes[3] }, (_, axis) => bytes.readUInt32BE(4 + 4 * axis));
  return readArray(
    bytes,
    { element: IDX_ELEMENTS[bytes[2]], bigEndian: true, shape, start: 4 + 4 * shape.length },
    file,
  );
}

/** From column-major order, in which numpy saves a transposed array, to row-major. */
function toRowMajor(array: NdArray): NdArray {
  const { shape } = array;
  const values = array.values.slice(0) as NdArray['values'];
  const source = Float64Array.from(array.values);
  const strides = shape.map((_, axis) => sizeOf(shape.slice(0, axis)));
  for (let at = 0; at < values.length; at++) {
    let from = 0;
    for (let axis = shape.length - 1, rest = at; axis >= 0; rest = Math.floor(rest / shape[axis--])) {
      from += (rest % shape[axis]) * strides[axis];
    }
    values[at] = source[from];
  }
  return { ...array, values };
}

export function parseNpy(bytes: Buffer, file: string): NdArray {
  if (!isNpy(bytes) || bytes.length < 12) {
    const isZip = bytes.toString('latin1', 0, 2) === 'PK';
    const hint = isZip
      ? ' It is an npz archive: save each array with numpy.save.'
      : ' Write it with numpy.save.';
    throw new UserError(
      `${file} is not an npy file.${isIdx(bytes) ? ' It is IDX: set `format: idx`.' : hint}`,
    );
  }
  const [headerStart, headerLength] =
    bytes[6] === 1 ? [10, bytes.readUInt16LE(8)] : [12, bytes.readUInt32LE(8)];
  const header = bytes.toString('utf8', headerStart, headerStart + headerLength);
  const sizes = /['"]shape['"]:\s*\(([\d\s,L]*)\)/.exec(header)?.[1];
  if (sizes === undefined)
    throw new UserError(`${file} has a damaged header. Write it again with numpy.save.`);
  const [, order, element = 'records'] = /['"]descr['"]:\s*['"]([<>|=]?)([^'"]+)['"]/.exec(header) ?? [];
  if (!Object.hasOwn(ELEMENTS, element)) {
    throw new UserError(`${file} holds ${element} items, not plain numbers. Save it as float32 or int64.`);
  }
  const shape = (sizes.match(/\d+/g) ?? []).map(Number);
  const layout = {
    element: element as Element,
    bigEndian: order === '>',
    shape,
    start: headerStart + headerLength,
  };
  const array = readArray(bytes, layout, file);
  return /['"]fortran_order['"]:\s*True/.test(header) ? toRowMajor(array) : array;
}
