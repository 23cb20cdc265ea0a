import type protobuf from 'protobufjs';
import { requireOwn } from './package.ts';

/**
 * Encodes the messages of a Protocol Buffers schema, whose field names are kept as they are written.
 * protobufjs is loaded on first use, since a run with nothing to do must not load it.
 */
export function encoderFor(schema: string): (type: string, message: object) => Uint8Array {
  let root: protobuf.Root | undefined;
  return (type, message) => {
    root ??= (requireOwn('protobufjs') as typeof protobuf).parse(schema, { keepCase: true }).root;
    return root.lookupType(type).encode(message).finish();
  };
}
