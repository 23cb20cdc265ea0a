// Protocol Buffers messages as plain lists of numbered fields, for the few formats that pipe writes.
import type protobuf from 'protobufjs/minimal.js';
import { requireOwn } from './package.ts';

/** A bare number is an integer, and a list of fields is a nested message. */
export type Field = [
  number: number,
  value: number | string | Uint8Array | { float: number } | { double: number } | Field[],
];

function write(writer: protobuf.Writer, fields: Field[]): protobuf.Writer {
  for (const [number, value] of fields) {
    const tag = (wireType: number): protobuf.Writer => writer.uint32((number << 3) | wireType);
    if (typeof value === 'number') tag(0).int64(value);
    else if (typeof value === 'string') tag(2).string(value);
    else if (value instanceof Uint8Array) tag(2).bytes(value);
    else if (Array.isArray(value)) write(tag(2).fork(), value).ldelim();
    else if ('double' in value) tag(1).double(value.double);
    else tag(5).float(value.float);
  }
  return writer;
}

export function field(number: number, value: Field[1]): Field {
  return [number, value];
}

export function repeated(number: number, values: readonly Field[1][]): Field[] {
  return values.map((value) => [number, value]);
}

export function encodeMessage(fields: Field[]): Uint8Array {
  // Not imported, since the bundle would then load it in a run with nothing to do.
  const { Writer }: typeof protobuf = requireOwn('protobufjs/minimal.js');
  return write(Writer.create(), fields).finish();
}
