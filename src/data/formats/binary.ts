// IDX and npy files: a small header, and then one array. Its rows are read a block at a time.
import { isUtf8 } from 'node:buffer';
import { closeSync, openSync, readSync, statSync } from 'node:fs';
import { constants, gunzipSync } from 'node:zlib';
import { suppress, UserError } from '../../common/errors.ts';
import { shapeText } from '../../common/format.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { statIfPresent } from '../../common/walk.ts';
import { fromHalf, type NdArray, type Shape, sizeOf } from '../../tensors/arrays.ts';
import { readRange } from './files.ts';
import type { SourceFile } from './reader.ts';

const BLOCK_BYTES = 4 * 2 ** 20;
const LAST_CODE_POINT = 0x10ffff;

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
  /** As numpy saves a transposed array. */
  columnMajor?: boolean;
  shape: Shape;
  start: number;
}

/** Floats of every width come as float32, and other whole numbers than bytes as float64, which holds them all. */
export type Numbers = Float32Array | Uint8Array | Float64Array;

export interface ArrayFile {
  name: string;
  /** IDX always has its channels last. */
  format?: 'idx';
  shape: Shape;
  /** What its items are nearest to. */
  dtype: Exclude<NdArray['dtype'], 'bool'>;
  /** Quick when rows are asked for in order. */
  row(index: number): Numbers;
}

function toNumbers(bytes: Buffer, { element, bigEndian }: Layout): Numbers {
  const width = ELEMENTS[element].BYTES_PER_ELEMENT;
  if (width > 1 && bigEndian)
    bytes[({ 2: 'swap16', 4: 'swap32', 8: 'swap64' } as const)[width as 2 | 4 | 8]]();
  const elements = new ELEMENTS[element](bytes.buffer as ArrayBuffer, bytes.byteOffset, bytes.length / width);
  if (elements instanceof Uint8Array || elements instanceof Float32Array) return elements;
  if (element === 'f2') return Float32Array.from(elements as Uint16Array, fromHalf);
  if (elements instanceof Float64Array) return new Float32Array(elements);
  return width === 8
    ? Float64Array.from(elements as Iterable<bigint>, Number)
    : new Float64Array(elements as Int32Array);
}

/** In column-major order, each place of a row has a run of its own through all of the rows. */
function readTransposed(
  path: string,
  { shape, start, element }: Layout,
  from: number,
  count: number,
): Buffer {
  const [width, places] = [ELEMENTS[element].BYTES_PER_ELEMENT, sizeOf(shape.slice(1))];
  const [run, block] = [Buffer.alloc(count * width), Buffer.alloc(count * places * width)];
  const file = openSync(path, 'r');
  try {
    for (let place = 0; place < places; place++) {
      let offset = 0;
      for (let axis = shape.length - 1, rest = place; axis > 0; rest = Math.floor(rest / shape[axis--]))
        offset += (rest % shape[axis]) * sizeOf(shape.slice(0, axis));
      readSync(file, run, { position: start + (offset + from) * width });
      for (let at = 0; at < run.length; at++)
        block[(Math.floor(at / width) * places + place) * width + (at % width)] = run[at];
    }
  } finally {
    closeSync(file);
  }
  return block;
}

function arrayFile({ path, name }: SourceFile, layout: Layout): ArrayFile {
  const { element, shape, start } = layout;
  if (shape.length === 0)
    throw new UserError(`${name} holds a single number. It needs one entry for each sample.`);
  const places = sizeOf(shape.slice(1));
  if (places === 0) throw new UserError(`${name} holds no numbers: each of its samples is empty.`);
  if (places > LIMITS.sampleValues)
    throw new UserError(
      `Each sample of ${name} has more than ${limitText('sampleValues')} numbers, which is the limit. The first axis must count the samples.`,
    );
  const rowBytes = places * ELEMENTS[element].BYTES_PER_ELEMENT;
  const [size, expected] = [statSync(path).size, start + shape[0] * rowBytes];
  if (size !== expected) {
    const cause =
      size < expected ? 'It was cut short: fetch or write it again.' : 'Write it again, with one array.';
    throw new UserError(`${name} has ${size} bytes, but its header describes ${expected}. ${cause}`);
  }

  let [from, count] = [0, 0];
  let block: Numbers = new Uint8Array();
  return {
    name,
    shape,
    dtype: element === 'u1' ? 'uint8' : element.startsWith('f') ? 'float32' : 'int32',
    row(index) {
      if (index < from || index >= from + count) {
        [from, count] = [index, Math.min(shape[0] - index, Math.ceil(BLOCK_BYTES / rowBytes))];
        const bytes = layout.columnMajor
          ? readTransposed(path, layout, from, count)
          : readRange(path, start + from * rowBytes, count * rowBytes);
        block = toNumbers(bytes, layout);
      }
      return block.subarray((index - from) * places, (index - from + 1) * places);
    },
  };
}

const IDX_ELEMENTS: Record<number, Element> = { 8: 'u1', 9: 'i1', 11: 'i2', 12: 'i4', 13: 'f4', 14: 'f8' };
const HEAD_BYTES = 1024;

export type ArrayFormat = 'idx' | 'npy' | 'npz';

export function arrayFormatOf(path: string): ArrayFormat | undefined {
  const head = readRange(path, 0, HEAD_BYTES);
  if (head.toString('latin1', 0, 6) === '\x93NUMPY' && head.length >= 12) return 'npy';
  if (head.toString('latin1', 0, 2) === 'PK') return 'npz';
  const isIdx = head[0] === 0 && head[1] === 0 && head[2] in IDX_ELEMENTS && head.length >= 4 + 4 * head[3];
  return isIdx ? 'idx' : undefined;
}

export function checkFormat({ path, name }: SourceFile, wanted: ArrayFormat): void {
  const found = arrayFormatOf(path);
  if (found !== wanted)
    throw new UserError(
      `${name} is not an ${wanted} file.${found ? ` It is ${found}: set \`format: ${found}\`.` : ''}`,
    );
}

export function openIdx(file: SourceFile): ArrayFile {
  checkFormat(file, 'idx');
  const head = readRange(file.path, 0, HEAD_BYTES);
  const shape = Array.from({ length: head[3] }, (_, axis) => head.readUInt32BE(4 + 4 * axis));
  const layout = { element: IDX_ELEMENTS[head[2]], bigEndian: true, shape, start: 4 + 4 * shape.length };
  return { ...arrayFile(file, layout), format: 'idx' };
}

function shapeIn(header: string): Shape | undefined {
  const sizes = /['"]shape['"]:\s*\(([\d\s,L]*)\)/.exec(header)?.[1];
  return sizes === undefined ? undefined : (sizes.match(/\d+/g) ?? []).map(Number);
}

/** A quick look at the start of a file, gzipped or not. Nothing if it is no npy file. */
export function npyShapeOf(path: string): Shape | undefined {
  if (!statIfPresent(path)?.isFile()) return undefined;
  const start = readRange(path, 0, 4 * HEAD_BYTES);
  const head = suppress(() => gunzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH })) ?? start;
  const text = head.toString('latin1', 0, 4 * HEAD_BYTES);
  return text.startsWith('\x93NUMPY') ? shapeIn(text) : undefined;
}

/** `type` is NumPy's, such as `f4`, or `U5` for texts of up to five characters. */
function npyHeader(file: SourceFile): Omit<Layout, 'element'> & { type: string } {
  checkFormat(file, 'npy');
  const lead = readRange(file.path, 0, 12);
  const [headerStart, headerLength] = lead[6] === 1 ? [10, lead.readUInt16LE(8)] : [12, lead.readUInt32LE(8)];
  const header = readRange(file.path, headerStart, Math.min(headerLength, BLOCK_BYTES)).toString();
  const shape = shapeIn(header);
  if (!shape) throw new UserError(`${file.name} has a damaged header. Write it again with numpy.save.`);
  const [, order, type = 'record'] = /['"]descr['"]:\s*['"]([<>|=]?)([^'"]+)['"]/.exec(header) ?? [];
  return {
    type,
    bigEndian: order === '>',
    columnMajor: /['"]fortran_order['"]:\s*True/.test(header),
    shape,
    start: headerStart + headerLength,
  };
}

export function openNpy(file: SourceFile): ArrayFile {
  const { type, ...layout } = npyHeader(file);
  if (Object.hasOwn(ELEMENTS, type)) return arrayFile(file, { ...layout, element: type as Element });
  if (type.startsWith('O'))
    throw new UserError(
      `${file.name} holds Python objects, which are not read, since unpickling them could run any code. Save names with \`.astype(str)\`, and numbers as float32 or int64.`,
    );
  const items = { U: 'text', S: 'text', r: 'records' }[type[0]] ?? `${type} items`;
  throw new UserError(`${file.name} holds ${items}, not plain numbers. Save it as float32 or int64.`);
}

/** An array with the name of a class for each sample. */
export interface NamesFile extends Pick<ArrayFile, 'name' | 'shape'> {
  text(index: number): string;
}

/** NumPy pads each text with zeros to one length, as code points (U) or as bytes (S). */
export function openNpyTargets(file: SourceFile): ArrayFile | NamesFile {
  const { type, shape, ...layout } = npyHeader(file);
  const [, kind, length] = /^([US])(\d+)$/.exec(type) ?? [];
  if (!kind) return openNpy(file);
  if (shape.length === 0 || sizeOf(shape.slice(1)) !== 1)
    throw new UserError(
      `${file.name} holds texts of shape ${shapeText(shape)}. It needs one for each sample.`,
    );
  const element = kind === 'U' ? 'u4' : 'u1';
  const { row } = arrayFile(file, {
    ...layout,
    element,
    columnMajor: false,
    shape: [shape[0], Number(length)],
  });
  function text(index: number): string {
    const units = row(index);
    if (units instanceof Uint8Array ? !isUtf8(units) : units.some((unit) => unit > LAST_CODE_POINT))
      throw new UserError(
        `${file.name}, sample ${index} (from 0) is not Unicode text. Save the names as str.`,
      );
    const padded =
      units instanceof Uint8Array ? Buffer.from(units).toString() : String.fromCodePoint(...units);
    return padded.replaceAll('\0', '').trim().normalize('NFC');
  }
  return { name: file.name, shape, text };
}
