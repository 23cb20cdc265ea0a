// The safetensors format: a little-endian header length, a JSON header, and the tensors' bytes.
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { mapValues } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { isPlainObject } from '../common/identity.ts';
import {
  ARRAY_TYPES,
  bytesOf,
  type Deferred,
  type DType,
  deferred,
  fromHalf,
  loaded,
  type NdArray,
  type NdArrays,
  type Spec,
  sizeOf,
  type Values,
  zeros,
} from './arrays.ts';
import { bytesFor, checkMemory } from './memory.ts';

const TAGS: Record<DType, string> = { float32: 'F32', int32: 'I32', uint8: 'U8', bool: 'BOOL' };
const LENGTH_BYTES = 8;
const LONGEST_HEADER = 100_000_000;

/** Node reads and hashes less than 2 GiB at once, and numbers that are converted need room for both forms. */
const PIECE_BYTES = 2 ** 22;

let halves: Float32Array | undefined;

interface Foreign {
  dtype: DType;
  bytes: number;
  convert(from: ArrayBuffer, to: Values): void;
}

/** Types that other programs write. They are read as the nearest of pipe's. */
const FOREIGN = {
  F16: {
    dtype: 'float32',
    bytes: 2,
    convert(from, to) {
      halves ??= Float32Array.from({ length: 2 ** 16 }, (_, bits) => fromHalf(bits));
      const [bits, numbers] = [new Uint16Array(from), halves];
      for (let at = 0; at < to.length; at++) to[at] = numbers[bits[at]];
    },
  },
  BF16: {
    dtype: 'float32',
    bytes: 2,
    // A bfloat16 is the upper half of a float32.
    convert(from, to) {
      const [bits, wide] = [new Uint16Array(from), new Uint32Array(to.buffer, to.byteOffset, to.length)];
      for (let at = 0; at < wide.length; at++) wide[at] = bits[at] << 16;
    },
  },
  F64: { dtype: 'float32', bytes: 8, convert: (from, to) => to.set(new Float64Array(from, 0, to.length)) },
  I64: {
    dtype: 'int32',
    bytes: 8,
    convert: (from, to) => to.set(Array.from(new BigInt64Array(from, 0, to.length), Number)),
  },
} satisfies Record<string, Foreign>;

/** A tensor as a header lists it. `start` counts from the start of the file. */
export interface HeaderEntry extends Spec {
  start: number;
  /** Its type in the file, if that is not one of pipe's. */
  foreign?: keyof typeof FOREIGN;
}

export interface Header {
  tensors: Record<string, HeaderEntry>;
  metadata: Record<string, string>;
}

/** Fills `target` with the bytes that begin at `start`. */
type Read = (target: Uint8Array, start: number) => void;

/** Tensors to be written, some of which a runtime may have yet to compute. */
export type Writable = Record<string, NdArray | Deferred<NdArray | Promise<NdArray>>>;

/** The same tensors always give the same bytes: they are sorted by name. */
export function encodeHeader(tensors: Record<string, Spec>, metadata?: Header['metadata']): Uint8Array {
  const names = Object.keys(tensors).sort();
  let end = 0;
  const entries = names.map((name) => {
    const { dtype, shape } = tensors[name];
    const start = end;
    end += bytesFor([tensors[name]]);
    return [name, { dtype: TAGS[dtype], shape, data_offsets: [start, end] }];
  });
  const json = Buffer.from(JSON.stringify({ __metadata__: metadata, ...Object.fromEntries(entries) }));
  const padding = Buffer.alloc(-json.length & 7, ' ');
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeBigUInt64LE(BigInt(json.length + padding.length));
  return Buffer.concat([length, json, padding]);
}

/** `spec` is what the header says of the tensor. */
export function encodeTensor(name: string, spec: Spec, { values }: NdArray): Uint8Array {
  if (values.byteLength === bytesFor([spec])) return bytesOf(values);
  throw new UserError(`${name} has ${values.length} values, which do not fill its shape.`);
}

function* piecesOf(name: string, spec: Spec, array: NdArray): Generator<Uint8Array> {
  const bytes = encodeTensor(name, spec, array);
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield bytes.subarray(at, at + PIECE_BYTES);
}

/** A file's bytes, in pieces. Each tensor is loaded when its turn comes. */
export async function* safetensorsPieces(
  tensors: Writable,
  metadata?: Header['metadata'],
): AsyncGenerator<Uint8Array> {
  yield encodeHeader(tensors, metadata);
  for (const name of Object.keys(tensors).sort())
    yield* piecesOf(name, tensors[name], await loaded(tensors[name]));
}

export function encodeSafetensors(tensors: NdArrays, metadata?: Header['metadata']): Uint8Array {
  const names = Object.keys(tensors).sort();
  const pieces = names.flatMap((name) => [...piecesOf(name, tensors[name], tensors[name])]);
  return Buffer.concat([encodeHeader(tensors, metadata), ...pieces]);
}

function parseHeader(readInto: Read, size: number, file: string): Header {
  const read = (start: number, length: number): Buffer => {
    const buffer = Buffer.alloc(length);
    readInto(buffer, start);
    return buffer;
  };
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
    const foreign = (Object.keys(FOREIGN) as (keyof typeof FOREIGN)[]).find((each) => each === tag);
    const dtype = foreign
      ? FOREIGN[foreign].dtype
      : (Object.keys(TAGS) as DType[]).find((each) => TAGS[each] === tag);
    if (!dtype) throw new UserError(`In ${file}, ${name} is ${tag}. Save the weights as F32, F16 or BF16.`);
    const [start, end] = offsets.map((offset) => LENGTH_BYTES + length + offset);
    const width = foreign ? FOREIGN[foreign].bytes : ARRAY_TYPES[dtype].BYTES_PER_ELEMENT;
    if (end - start !== sizeOf(shape) * width) throw invalid(`${name} has the wrong size`);
    if (end > size) throw invalid(`it ends before ${name} does`);
    claimed += end - start;
    return { shape, dtype, start, foreign };
  });
  // Tensors that share their bytes could make a small file take any amount of memory.
  if (claimed > size) throw invalid('its tensors overlap');
  return { tensors, metadata: (isPlainObject(metadata) ? metadata : {}) as Header['metadata'] };
}

function parseTensor(read: Read, { shape, dtype, start, foreign }: HeaderEntry): NdArray {
  const array = zeros(shape, dtype);
  const { values } = array;
  const width = foreign ? FOREIGN[foreign].bytes : values.BYTES_PER_ELEMENT;
  const step = PIECE_BYTES / width;
  const piece = new ArrayBuffer(foreign ? Math.min(step, values.length) * width : 0);
  for (let at = 0; at < values.length; at += step) {
    const part = values.subarray(at, at + step);
    read(foreign ? new Uint8Array(piece, 0, part.length * width) : bytesOf(part), start + at * width);
    if (foreign) FOREIGN[foreign].convert(piece, part);
  }
  return array;
}

function readerOf(bytes: Uint8Array): Read {
  return (target, start) => target.set(bytes.subarray(start, start + target.length));
}

export function reading<T>(path: string, use: (read: Read, size: number) => T): T {
  const file = openSync(path, 'r');
  const read: Read = (target, start) => {
    for (let done = 0; done < target.length; ) {
      const count = readSync(file, target, done, target.length - done, start + done);
      if (count === 0) throw new UserError(`${path} became shorter while it was read.`);
      done += count;
    }
  };
  try {
    return use(read, fstatSync(file).size);
  } finally {
    closeSync(file);
  }
}

/** `bytes` are the start of a file of `size` bytes. */
export function decodeHeader(bytes: Uint8Array, size: number, shownAs: string): Header {
  return parseHeader(readerOf(bytes), size, shownAs);
}

export function readHeader(path: string, shownAs: string): Header {
  return reading(path, (read, size) => parseHeader(read, size, shownAs));
}

/** Reads one tensor of a file, and no other bytes. */
export function readTensor(path: string, entry: HeaderEntry): NdArray {
  return reading(path, (read) => parseTensor(read, entry));
}

/** A file's tensors, each read when it is loaded. */
export function openTensors(path: string, shownAs: string): Record<string, Deferred> {
  return mapValues(readHeader(path, shownAs).tensors, (entry) =>
    deferred(entry, () => readTensor(path, entry)),
  );
}

export function decodeSafetensors(
  bytes: Uint8Array,
  file = 'A stored file',
): { tensors: NdArrays; metadata: Header['metadata'] } {
  const read = readerOf(bytes);
  const { tensors, metadata } = parseHeader(read, bytes.length, file);
  checkMemory(
    bytes.length + bytesFor(Object.values(tensors)),
    `${file} is too large: reading it`,
    'Use a machine with more.',
  );
  return { tensors: mapValues(tensors, (entry) => parseTensor(read, entry)), metadata };
}
