// Reads any records of a stored split. A small split is held whole. Of a large one, only the batches at hand are.
import { closeSync, openSync, read, readSync } from 'node:fs';
import { promisify } from 'node:util';
import { crc32 } from 'node:zlib';
import { allOf, range, remember, sum } from '../../common/collections.ts';
import { errorCode } from '../../common/errors.ts';
import { decodeSafetensors } from '../../tensors/safetensors.ts';
import type { Split, StoredSample } from '../splits/split.ts';
import { DESCRIPTION_FILE, type Description, INDEX_FILE, shardFile } from './layout.ts';
import { parseRecord } from './records.ts';

const HELD_WHOLE_BYTES = 64 * 2 ** 20;

/** A batch that was read ahead and never asked for is dropped after this many more. */
const MOST_AHEAD = 4;

const readInto = promisify(read);

/** A split's files. */
export interface Shelf {
  /** Checked against its digest. */
  read(name: string): Uint8Array;
  path(name: string): string;
  /** The error that has the file rebuilt. */
  lost(name: string, how: 'missing' | 'damaged'): Error;
}

interface Places {
  shards: Uint32Array;
  starts: Uint32Array;
  sizes: Int32Array;
  checks: Int32Array;
}

interface Records {
  read(samples: readonly number[]): Buffer[];
  readAhead(samples: readonly number[]): Promise<void>;
}

function placesOf(counts: readonly number[], sizes: Int32Array, checks: Int32Array): Places {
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

function heldWhole(shelf: Shelf, { shards, starts, sizes }: Places, shardCount: number): Records {
  const contents = range(shardCount).map((shard) => {
    const { buffer, byteOffset, length } = shelf.read(shardFile(shard));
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

function readOnDemand(shelf: Shelf, { shards, starts, sizes, checks }: Places): Records {
  const ahead = new Map<string, Buffer[]>();

  /** Room for the samples' records, and for each shard the rows that come from it. */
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
        file = openSync(shelf.path(name), 'r');
      } catch (error) {
        throw errorCode(error) === 'ENOENT' ? shelf.lost(name, 'missing') : error;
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
      const file = openSync(shelf.path(name), 'r');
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
      if (bad !== undefined) throw shelf.lost(shardFile(shards[bad]), 'damaged');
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
      for (const old of [...ahead.keys()].slice(0, -MOST_AHEAD)) ahead.delete(old);
    },
  };
}

export function openSplit(shelf: Shelf, heldWholeBytes = HELD_WHOLE_BYTES): Split {
  const { fields, shards, ...columns }: Description = JSON.parse(
    Buffer.from(shelf.read(DESCRIPTION_FILE)).toString(),
  );
  const { sizes, checks, labels, lengths } = decodeSafetensors(shelf.read(INDEX_FILE)).tensors;
  const places = placesOf(shards, sizes.values as Int32Array, checks.values as Int32Array);
  const bytes = sum(places.sizes);
  const isSmall = bytes <= heldWholeBytes;
  const records = isSmall ? heldWhole(shelf, places, shards.length) : readOnDemand(shelf, places);

  function toSample(record: Buffer): StoredSample {
    const arrays = parseRecord(record);
    const sample: StoredSample = {};
    for (const [name, count] of fields) sample[name] = arrays.splice(0, count);
    return sample;
  }

  return {
    ...columns,
    count: places.sizes.length,
    labels,
    lengths: lengths?.values,
    bytesHeld: isSmall ? bytes : 0,
    read: (samples) => records.read(samples).map(toSample),
    readAhead: records.readAhead,
  };
}
