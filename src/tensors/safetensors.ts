// The safetensors format: a little-endian header length, a JSON header, and the tensors' bytes.
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { mapValues } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { isPlainObject } from '../common/identity.ts';
import {
  ARRAY_TYPES,
  bytesOf,
  type DType,
  fromHalf,
  type NdArrays,
  type Spec,
  sizeOf,
  zeros,
} from './arrays.ts';
import { bytesFor, checkFileSize, checkMemory } from './memory.ts';

const TAGS: Record<DType, string> = { float32: 'F32', int32: 'I32', uint8: 'U8', bool: 'BOOL' };
const LENGTH_BYTES = 8;
const LONGEST_HEADER = 100_000_000;

const scratch = new DataView(new ArrayBuffer(4));

/** A bfloat16 is the upper half of a float32. */
function fromBrainFloat(bits: number): number {
  scratch.setUint32(0, bits << 16);
  return scratch.getFloat32(0);
}

interface Foreign {
  dtype: DType;
  bytes: number;
  read(view: DataView, at: number): number;
}

/** Types that other programs write. They are read as the nearest of pipe's. */
const FOREIGN = new Map<unknown, Foreign>([
  ['F16', { dtype: 'float32', bytes: 2, read: (view, at) => fromHalf(view.getUint16(at, true)) }],
  ['BF16', { dtype: 'float32', bytes: 2, read: (view, at) => fromBrainFloat(view.getUint16(at, true)) }],
  ['F64', { dtype: 'float32', bytes: 8, read: (view, at) => view.getFloat64(at, true) }],
  ['I64', { dtype: 'int32', bytes: 8, read: (view, at) => Number(view.getBigInt64(at, true)) }],
]);

export interface Header {
  tensors: Record<string, Spec & { start: number; foreign?: Foreign }>;
  metadata: Record<string, string>;
}

/** The same tensors always give the same bytes: they are sorted by name. */
export function encodeSafetensors(tensors: NdArrays, metadata?: Record<string, string>): Uint8Array {
  const names = Object.keys(tensors).sort();
  let end = 0;
  const entries = names.map((name) => {
    const { dtype, shape, values } = tensors[name];
    end += values.byteLength;
    return [name, { dtype: TAGS[dtype], shape, data_offsets: [end - values.byteLength, end] }];
  });
  const json = Buffer.from(JSON.stringify({ __metadata__: metadata, ...Object.fromEntries(entries) }));
  const padding = Buffer.alloc(-json.length & 7, ' ');
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeBigUInt64LE(BigInt(json.length + padding.length));
  return Buffer.concat([length, json, padding, ...names.map((name) => bytesOf(tensors[name].values))]);
}

function parseHeader(read: (start: number, length: number) => Buffer, size: number, file: string): Header {
  const invalid = (why: string): UserError =>
    new UserError(`${file} is not a whole safetensors file: ${why}.`);
  const length = size < LENGTH_BYTES ? Number.NaN : Number(read(0, LENGTH_BYTES).readBigUInt64LE());
  if (!(length <= Math.min(LONGEST_HEADER, size - LENGTH_BYTES))) {
    const isZip = size >= 2 && read(0, 2).toString() === 'PK';
    throw invalid(
      isZip
        ? "it is a zip, as torch.save writes. Save the state dict with safetensors.torch's save_file"
        : 'it does not start with a header',
    );
  }
  let json: unknown;
  try {
    json = JSON.parse(read(LENGTH_BYTES, length).toString());
  } catch {
    throw invalid('its header is not JSON');
  }
  if (!isPlainObject(json)) throw invalid('its header is not a map');

  const { __metadata__: metadata, ...entries } = json;
  let claimed = 0;
  const tensors = mapValues(entries, (entry, name) => {
    const {
      dtype: tag,
      shape,
      data_offsets: offsets,
    } = isPlainObject(entry) ? entry : ({} as Record<string, unknown>);
    const isSizes = (list: unknown): list is number[] =>
      Array.isArray(list) && list.every((n) => Number.isInteger(n) && n >= 0);
    if (!isSizes(shape) || !isSizes(offsets)) throw invalid(`${name} has no shape or no offsets`);
    const foreign = FOREIGN.get(tag);
    const dtype = foreign?.dtype ?? (Object.keys(TAGS) as DType[]).find((each) => TAGS[each] === tag);
    if (!dtype) throw new UserError(`In ${file}, ${name} is ${tag}. Save the weights as F32, F16 or BF16.`);
    const [start, end] = offsets.map((offset) => LENGTH_BYTES + length + offset);
    if (end - start !== sizeOf(shape) * (foreign?.bytes ?? ARRAY_TYPES[dtype].BYTES_PER_ELEMENT))
      throw invalid(`${name} has the wrong size`);
    if (end > size) throw invalid(`it ends before ${name} does`);
    claimed += end - start;
    return { shape, dtype, start, foreign };
  });
  // Tensors that share their bytes could make a small file take any amount of memory.
  if (claimed > size) throw invalid('its tensors overlap');
  return { tensors, metadata: (isPlainObject(metadata) ? metadata : {}) as Header['metadata'] };
}

export function readHeader(path: string, shownAs: string): Header {
  const file = openSync(path, 'r');
  try {
    const read = (start: number, length: number): Buffer => {
      const buffer = Buffer.alloc(length);
      readSync(file, buffer, 0, length, start);
      return buffer;
    };
    const { size } = fstatSync(file);
    const header = parseHeader(read, size, shownAs);
    checkFileSize(size, `${shownAs} has`, 'Save only the tensors that the model needs.');
    return header;
  } finally {
    closeSync(file);
  }
}

export function decodeSafetensors(
  bytes: Uint8Array,
  file = 'A stored file',
): { tensors: NdArrays; metadata: Header['metadata'] } {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const header = parseHeader((start, length) => buffer.subarray(start, start + length), bytes.length, file);
  checkMemory(
    bytes.length + bytesFor(Object.values(header.tensors)),
    `${file} is too large: reading it`,
    'Use a machine with more.',
  );
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const tensors = mapValues(header.tensors, ({ shape, dtype, start, foreign }) => {
    const array = zeros(shape, dtype);
    if (foreign) {
      for (let at = 0; at < array.values.length; at++)
        array.values[at] = foreign.read(view, start + at * foreign.bytes);
    } else bytesOf(array.values).set(bytes.subarray(start, start + array.values.byteLength));
    return array;
  });
  return { tensors, metadata: header.metadata };
}
