// Safetensors files in the store. A large one is stored by tensor: its parts are its header and each tensor's bytes.
import { mapValues } from '../../common/collections.ts';
import type { Digest } from '../../common/identity.ts';
import { checkedBlobPath, readBlob, readBlobInto } from '../../engine/store/blobs.ts';
import { type Divisible, type NewPart, readParts } from '../../engine/store/parts.ts';
import type { Output } from '../../engine/store/records.ts';
import type { Store } from '../../engine/store/store.ts';
import {
  bytesOf,
  type Deferred,
  deferred,
  loaded,
  type MaybeDeferred,
  type NdArray,
  type Spec,
  zeros,
} from '../../tensors/arrays.ts';
import { bytesFor } from '../../tensors/memory.ts';
import { decodeHeader, encodeHeader, encodeTensor, openTensors } from '../../tensors/safetensors.ts';

const SHOWN_AS = 'A stored file';

// By identity, so that nothing which is made from a stored tensor can inherit its digest.
const digests = new WeakMap<MaybeDeferred[string], Digest>();

/** Known only for a tensor as `openStored` gave it, from a file that is stored by tensor. */
export function storedDigest(tensor: MaybeDeferred[string]): Digest | undefined {
  return digests.get(tensor);
}

/** `load` can stand between a tensor and the reading of it, if the file is stored by tensor. */
export function openStored(
  store: Store,
  output: Output,
  load: (name: string, digest: Digest, read: () => NdArray, spec: Spec) => NdArray = (_, __, read) => read(),
): Record<string, Deferred> {
  if (!output.inParts) return openTensors(checkedBlobPath(store, output.digest), SHOWN_AS);
  const [header, ...parts] = readParts(store, output.digest);
  const byName = Object.fromEntries(parts.map(({ name, digest }) => [name, digest]));
  const { tensors } = decodeHeader(readBlob(store, header.digest), output.size, SHOWN_AS);
  return mapValues(tensors, (spec, name) => {
    function read(): NdArray {
      const array = zeros(spec.shape, spec.dtype);
      readBlobInto(store, byName[name], bytesOf(array.values));
      return array;
    }
    const tensor = deferred(spec, () => load(name, byName[name], read, spec));
    digests.set(tensor, byName[name]);
    return tensor;
  });
}

/** A file for a step to write. Each tensor is loaded when its turn comes, and one that the store has is not loaded at all. */
export function tensorsFile(tensors: MaybeDeferred): Divisible {
  const header = encodeHeader(tensors);
  const partOf = (name: string): NewPart => ({
    name,
    size: bytesFor([tensors[name]]),
    digest: storedDigest(tensors[name]),
    bytes: () => encodeTensor(name, tensors[name], loaded(tensors[name])),
  });
  return {
    parts: [
      { name: '', size: header.length, bytes: () => header },
      ...Object.keys(tensors).sort().map(partOf),
    ],
  };
}
