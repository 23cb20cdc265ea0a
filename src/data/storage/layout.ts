// A split in the store is a folder: `split.json`, `index.safetensors`, and shards that hold one record after another.
import type { Columns } from '../columns.ts';

export const DESCRIPTION_FILE = 'split.json';

/**
 * For each sample: its record's `sizes` and CRC-32 `checks`, and where they apply `labels`, `lengths` [input, target] and `places`.
 * The store checks the index against its digest, and each record is checked against the index as it is read.
 */
export const INDEX_FILE = 'index.safetensors';

export function shardFile(shard: number): string {
  return `shard-${String(shard).padStart(6, '0')}.bin`;
}

export interface Description extends Columns {
  /** How many of a record's arrays belong to each input, and then to the targets. */
  fields: [name: string, arrays: number][];
  /** For a table: the columns whose cells a record holds. */
  cells?: string[];
  /** The number of samples in each. */
  shards: number[];
}
