import type protobuf from 'protobufjs';
import { requireOwn } from './package.ts';

/**
 * The types of a Protocol Buffers schema, whose field names are kept as they are written.
 * protobufjs is loaded on first use, since a run with nothing to do must not load it.
 */
function typesOf(schema: string): (type: string) => protobuf.Type {
  let root: protobuf.Root | undefined;
  return (type) => {
    root ??= (requireOwn('protobufjs') as typeof protobuf).parse(schema, { keepCase: true }).root;
    return root.lookupType(type);
  };
}

export function encoderFor(schema: string): (type: string, message: object) => Uint8Array {
  const typeOf = typesOf(schema);
  return (type, message) => typeOf(type).encode(message).finish();
}

/** Gives plain objects, without the fields that the schema lacks. An int64 becomes a number. */
export function decoderFor(schema: string): (type: string, bytes: Uint8Array) => object {
  const typeOf = typesOf(schema);
  return (type, bytes) => typeOf(type).toObject(typeOf(type).decode(bytes), { longs: Number, arrays: true });
}
