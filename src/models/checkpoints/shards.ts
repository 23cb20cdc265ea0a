// Weights as `save_pretrained` writes them: one file, or several with an index.
import { jsonText } from '../../common/text.ts';
import { bytesFor } from '../../tensors/memory.ts';
import { safetensorsPieces, type Writable } from '../../tensors/safetensors.ts';
import { PYTORCH_MARK } from './imported.ts';

/** By path. A file of tensors is made while it is read. */
export type FolderFiles = Record<string, string | AsyncIterable<Uint8Array>>;

export const WHOLE_FILE = 'model.safetensors';
export const INDEX_FILE = 'model.safetensors.index.json';

const SHARD_BYTES = 2e9;

/** The tensors keep their order. One that is larger than a shard gets a shard to itself. */
export function shardedFiles(tensors: Writable, mostBytes = SHARD_BYTES): FolderFiles {
  const shards: Writable[] = [];
  let room = -1;
  for (const [name, tensor] of Object.entries(tensors)) {
    if (bytesFor([tensor]) > room) {
      shards.push({});
      room = mostBytes;
    }
    shards[shards.length - 1][name] = tensor;
    room -= bytesFor([tensor]);
  }
  if (shards.length < 2) return { [WHOLE_FILE]: safetensorsPieces(tensors, PYTORCH_MARK) };

  const padded = (number: number): string => String(number).padStart(5, '0');
  const fileOf = (place: number): string =>
    `model-${padded(place + 1)}-of-${padded(shards.length)}.safetensors`;
  const places = shards.flatMap((shard, place) => Object.keys(shard).map((name) => [name, fileOf(place)]));
  const index = {
    metadata: { total_size: bytesFor(Object.values(tensors)) },
    weight_map: Object.fromEntries(places),
  };
  return {
    ...Object.fromEntries(
      shards.map((shard, place) => [fileOf(place), safetensorsPieces(shard, PYTORCH_MARK)]),
    ),
    [INDEX_FILE]: jsonText(index),
  };
}
