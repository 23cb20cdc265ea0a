// Reads any records of a stored split. A small split is held in memory, and a large one is read batch by batch.
import { closeSync, openSync, read, readSync } from 'node:fs';
import { promisify } from 'node:util';
import { crc32 } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { allOf, range, remember, sum } from '../../common/collections.ts';
import { errorCode } from '../../common/errors.ts';
import { decodeSafetensors } from '../../tensors/safetensors.ts';
import type { Split, StoredSample } from '../splits/split.ts';
import { DESCRIPTION_FILE, type Description, INDEX_FILE, shardFile } from './layout.ts';
import { parseRecord } from './records.ts';

const IN_MEMORY_BYTES = 64 * 2 ** 20;

/** A batch that was read ahead and never asked for is dropped after this many more. */
const MOST_AHEAD = 4;

const readInto = promisify(read);

export interface SplitFiles {
  /** The file's content, checked against its digest. */
  read(name: string): Uint8Array;
  path(name: string): string;
  /** The error to throw so that the file is rebuilt. */
  lost(name: string, how: 'missing' | 'damaged'): Error;
}

interface RecordIndex {
  shards: Uint32Array;
  starts: Uint32Array;
  sizes: Int32Array;
  checks: Int32Array;
}

interface Records {
  read(samples: readonly number[]): Buffer[];
  readAhead(samples: readonly number[]): Promise<void>;
}

function indexOf(counts: readonly number[], sizes: Int32Array, checks: Int32Array): RecordIndex {
  const [shards, starts] = [new Uint32Array(sizes.length), new Uint32Array(sizes.length)];
  let sample = 0;
  for (const [shard, count] of counts.entries()) {
    for (let start = 0, end = sample + count; sample < end; start += sizes[sample++]) {
      shards[sample] = shard;
      starts[sample] = start;
    }
  }
  return { shards, starts, sizes, checks };
}

function inMemory(files: SplitFiles, { shards, starts, sizes }: RecordIndex, shardCount: number): Records {
  const contents = range(shardCount).map((shard) => {
    const { buffer, byteOffset, length } = files.read(shardFile(shard));
    return Buffer.from(buffer, byteOffset, length);
  });
  return {
    read: (samples) =>
      samples.map((sample) =>
        contents[shards[sample]].subarray(starts[sample], starts[sample] + sizes[sample]),
      ),
    readAhead: async () => undefined,
  };
}

function readOnDemand(files: SplitFiles, { shards, starts, sizes, checks }: RecordIndex): Records {
  const ahead = new LRUCache<string, Buffer[]>({ max: MOST_AHEAD });

  /** Allocates the samples' records, and lists for each shard the rows that come from it. */
  function prepare(samples: readonly number[]): [records: Buffer[], rows: Map<string, number[]>] {
    const room = Buffer.allocUnsafeSlow(sum(samples.map((sample) => sizes[sample])));
    const rows = new Map<string, number[]>();
    let end = 0;
    const records = samples.map((sample, row) => {
      remember(rows, shardFile(shards[sample]), () => []).push(row);
      end += sizes[sample];
      return room.subarray(end - sizes[sample], end);
    });
    return [records, rows];
  }

  function readNow(samples: readonly number[]): Buffer[] {
    const [records, rows] = prepare(samples);
    for (const [name, wanted] of rows) {
      let file: number;
      try {
        file = openSync(files.path(name), 'r');
      } catch (error) {
        throw errorCode(error) === 'ENOENT' ? files.lost(name, 'missing') : error;
      }
      try {
        for (const row of wanted) readSync(file, records[row], { position: starts[samples[row]] });
      } finally {
        closeSync(file);
      }
    }
    return records;
  }

  async function readLater(samples: readonly number[]): Promise<Buffer[]> {
    const [records, rows] = prepare(samples);
    // Every read is started now, since training lets the event loop turn only about once a batch.
    const reads = [...rows].map(async ([name, wanted]) => {
      const file = openSync(files.path(name), 'r');
      const started = wanted.map((row) =>
        readInto(file, records[row], 0, records[row].length, starts[samples[row]]),
      );
      await allOf(started).finally(() => closeSync(file));
    });
    await Promise.all(reads);
    return records;
  }

  let busy = 0;
  const expected = new Set<string>();
  return {
    read(samples) {
      const key = samples.join();
      const records = ahead.get(key) ?? readNow(samples);
      ahead.delete(key);
      expected.delete(key);
      const bad = samples.find((sample, row) => (crc32(records[row]) | 0) !== checks[sample]);
      if (bad !== undefined) throw files.lost(shardFile(shards[bad]), 'damaged');
      return records;
    },
    async readAhead(samples) {
      // Where the reads cannot keep up, more of them would only pile up.
      if (busy >= MOST_AHEAD) return;
      const key = samples.join();
      expected.add(key);
      busy++;
      // Whatever goes wrong here goes wrong again in `read`, which reports it.
      const records = await readLater(samples).catch(() => undefined);
      busy--;
      if (expected.delete(key) && records) ahead.set(key, records);
    },
  };
}

export function openSplit(files: SplitFiles, inMemoryBytes = IN_MEMORY_BYTES): Split {
  const { fields, shards, ...columns }: Description = JSON.parse(
    Buffer.from(files.read(DESCRIPTION_FILE)).toString(),
  );
  const { sizes, checks, labels, lengths } = decodeSafetensors(files.read(INDEX_FILE)).tensors;
  const index = indexOf(shards, sizes.values as Int32Array, checks.values as Int32Array);
  const bytes = sum(index.sizes);
  const isSmall = bytes <= inMemoryBytes;
  const records = isSmall ? inMemory(files, index, shards.length) : readOnDemand(files, index);

  function toSample(record: Buffer): StoredSample {
    const arrays = parseRecord(record);
    const sample: StoredSample = {};
    for (const [name, count] of fields) sample[name] = arrays.splice(0, count);
    return sample;
  }

  return {
    ...columns,
    count: index.sizes.length,
    labels,
    lengths: lengths?.values,
    bytesHeld: isSmall ? bytes : 0,
    read: (samples) => records.read(samples).map(toSample),
    readAhead: records.readAhead,
  };
}
