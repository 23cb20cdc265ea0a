// Reads any records of a stored split. A small split is held in memory, and a large one is read batch by batch.
import { closeSync, openSync, readSync } from 'node:fs';
import { LRUCache } from 'lru-cache';
import { range, sum } from '../../common/collections.ts';
import { errorCode } from '../../common/errors.ts';
import { decodeSafetensors } from '../../tensors/safetensors.ts';
import type { Split } from '../splits/split.ts';
import { damageFinder } from './checks.ts';
import { DESCRIPTION_FILE, type Description, INDEX_FILE, shardFile } from './layout.ts';
import { recordParser, wordsOf } from './records.ts';

const IN_MEMORY_BYTES = 64 * 2 ** 20;

/** Shards stay open from one batch to the next, and are closed after this long, since nobody closes a split. */
const OPEN_MS = 100;
const MOST_OPEN = 64;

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

function inMemory(
  files: SplitFiles,
  { shards, starts }: RecordIndex,
  description: Description,
): Split['read'] {
  const parsers = range(description.shards.length).map((shard) =>
    recordParser(wordsOf(files.read(shardFile(shard))), description.fields),
  );
  return (samples) => samples.map((sample) => parsers[shards[sample]](starts[sample]));
}

function readOnDemand(files: SplitFiles, index: RecordIndex, { fields }: Description): Split['read'] {
  const { shards, starts, sizes, checks } = index;
  const findDamage = damageFinder(sizes, checks);
  const opened = new LRUCache<number, number>({ max: MOST_OPEN, dispose: (file) => closeSync(file) });

  function open(shard: number): number {
    if (opened.size === 0) setTimeout(() => opened.clear(), OPEN_MS).unref();
    try {
      const file = openSync(files.path(shardFile(shard)), 'r');
      opened.set(shard, file);
      return file;
    } catch (error) {
      throw errorCode(error) === 'ENOENT' ? files.lost(shardFile(shard), 'missing') : error;
    }
  }

  return (samples) => {
    const records = Buffer.allocUnsafeSlow(sum(samples.map((sample) => sizes[sample])));
    let end = 0;
    const places = samples.map((sample) => {
      const file = opened.get(shards[sample]) ?? open(shards[sample]);
      readSync(file, records, end, sizes[sample], starts[sample]);
      end += sizes[sample];
      return end - sizes[sample];
    });
    const damaged = findDamage(records, samples);
    if (damaged === undefined) return places.map(recordParser(wordsOf(records), fields));
    // The shard that is rebuilt will be another file.
    opened.clear();
    throw files.lost(shardFile(shards[damaged]), 'damaged');
  };
}

export function openSplit(files: SplitFiles, inMemoryBytes = IN_MEMORY_BYTES): Split {
  const description: Description = JSON.parse(Buffer.from(files.read(DESCRIPTION_FILE)).toString());
  const { fields: _, shards, ...columns } = description;
  const { sizes, checks, labels, lengths, places } = decodeSafetensors(files.read(INDEX_FILE)).tensors;
  const index = indexOf(shards, sizes.values as Int32Array, checks.values as Int32Array);
  const bytes = sum(index.sizes);
  const isSmall = bytes <= inMemoryBytes;
  return {
    ...columns,
    count: index.sizes.length,
    labels,
    lengths: lengths?.values,
    places: places?.values,
    bytesHeld: isSmall ? bytes : 0,
    read: (isSmall ? inMemory : readOnDemand)(files, index, description),
  };
}
