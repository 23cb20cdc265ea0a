import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { errorMessage, UserError } from '../../common/errors.ts';
import { createRegistry } from '../../common/registry.ts';
import type { NdArray } from '../../compute/arrays.ts';

export interface SourceFile {
  path: string;
  /** As the pipeline spells it, for messages. */
  name: string;
}

/** One entry for each sample along the first axis. */
export type RawColumn =
  | { kind: 'values' | 'pixels' | 'ids' | 'classes'; array: NdArray; file: string }
  | { kind: 'text'; rows: string[][]; separator: string; file: string };

export interface RawSplit {
  inputs: RawColumn[];
  targets?: RawColumn;
}

export interface Reader {
  /** The files that a split may name. A bare path is the first of them. */
  roles: readonly string[];
  read(files: Record<string, SourceFile>): RawSplit;
}

export const readers = createRegistry<Reader>('format');

export function rowCount(column: RawColumn): number {
  return column.kind === 'text' ? column.rows.length : column.array.shape[0];
}

/** A file's bytes, unpacked if it is gzipped, whatever it is called. */
export function readBytes({ path, name }: SourceFile): Buffer {
  const bytes = readFileSync(path);
  if (bytes[0] !== 0x1f || bytes[1] !== 0x8b) return bytes;
  try {
    return gunzipSync(bytes);
  } catch (error) {
    throw new UserError(
      `${name} is gzipped, but cannot be unpacked (${errorMessage(error)}). Fetch it again.`,
    );
  }
}
