// Writes a split's records into shards as they come. It holds two shards at most: one that fills, and one on its way out.
import { crc32 } from 'node:zlib';
import { mapValues } from '../../common/collections.ts';
import { canonical } from '../../common/identity.ts';
import { numberList } from '../../common/number-list.ts';
import { ints, type NdArray } from '../../tensors/arrays.ts';
import { encodeSafetensors } from '../../tensors/safetensors.ts';
import { DESCRIPTION_FILE, type Description, INDEX_FILE, shardFile } from './layout.ts';
import { recordSize, writeRecord } from './records.ts';

const SHARD_BYTES = 16 * 2 ** 20;

/** Stores one file of the split. It must be done with `content` when it settles. */
export type PutFile = (name: string, content: Uint8Array | string) => Promise<void>;

export interface SplitWriter {
  /** Gives a promise if it has to wait for room. */
  add(arrays: readonly NdArray[]): Promise<void> | void;
  finish(description: Omit<Description, 'shards'>, index: Record<string, ArrayLike<number>>): Promise<void>;
}

export function splitWriter(put: PutFile): SplitWriter {
  const [sizes, checks] = [numberList(Int32Array), numberList(Int32Array)];
  const shards: number[] = [];
  let [filling, spare] = [Buffer.alloc(SHARD_BYTES), Buffer.alloc(SHARD_BYTES)];
  let [used, count] = [0, 0];
  let writing = Promise.resolve();

  async function flush(): Promise<void> {
    await writing;
    if (count === 0) return;
    writing = put(shardFile(shards.length), filling.subarray(0, used));
    // A failure is reported by the next flush.
    writing.catch(() => undefined);
    shards.push(count);
    [filling, spare, used, count] = [spare, filling, 0, 0];
  }

  function append(arrays: readonly NdArray[], size: number): void {
    if (size > filling.length) filling = Buffer.alloc(size);
    const record = filling.subarray(used, used + size).fill(0);
    writeRecord(arrays, record);
    sizes.push(size);
    checks.push(crc32(record));
    used += size;
    count++;
  }

  return {
    add(arrays) {
      const size = recordSize(arrays);
      return used + size > SHARD_BYTES ? flush().then(() => append(arrays, size)) : append(arrays, size);
    },
    async finish(description, index) {
      await flush();
      await writing;
      const arrays = mapValues({ ...index, sizes: sizes.values(), checks: checks.values() }, (values) =>
        ints([values.length], values),
      );
      await put(INDEX_FILE, encodeSafetensors(arrays));
      await put(DESCRIPTION_FILE, canonical({ ...description, shards }));
    },
  };
}
