// Finds a split's files, reads their bytes, and unpacks those that are gzipped.
import {
  closeSync,
  createReadStream,
  createWriteStream,
  openSync,
  readFileSync,
  readSync,
  statSync,
} from 'node:fs';
import { readFile } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { errorCode, errorMessage, UserError } from '../../common/errors.ts';
import { counted, listed } from '../../common/format.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { matchesGlob, namesBelow, statIfPresent, walk } from '../../common/walk.ts';
import { naturalOrder } from './names.ts';
import type { Reading, Source, SourceFile } from './reader.ts';

export const CHUNK_BYTES = 1 << 18;
const SMALL_FILE_BYTES = 1 << 16;

/** Hidden files and folders, and what macOS, Windows, Office, Synology and Spark leave behind. */
const SYSTEM_FILES =
  /(^|\/)(\.|~\$|(__MACOSX|@eaDir|\$RECYCLE\.BIN|Thumbs\.db|desktop\.ini|Icon\r|_SUCCESS|(_common)?_metadata)(\/|$))/i;

export function isSystemFile(relative: string): boolean {
  return SYSTEM_FILES.test(relative);
}

/** In lower case, without its dot, and without `.gz`. */
export function extensionOf(name: string): string {
  return extname(name.toLowerCase().replace(/\.gz$/, '')).slice(1);
}

export interface FoundFile extends SourceFile {
  /** Below the split's folder, with forward slashes. Empty if the split is this one file. */
  relative: string;
}

/**
 * A folder's files that have one of the `extensions`, in natural order, and with them those that `describe` them.
 * A single file may have any extension.
 */
export function filesIn(
  source: Source,
  extensions: readonly string[],
  { skip, warn }: Reading,
  describes: (relative: string) => boolean = () => false,
): FoundFile[] {
  const { path, name, glob } = source;
  if (!statIfPresent(path)?.isDirectory()) return [{ path, name, relative: '' }];
  const folder = glob ? name.slice(0, Math.max(0, name.lastIndexOf(glob))) : name.replace(/\/*$/, '/');
  const [wanted, others]: string[][] = [[], []];
  for (const { name: relative, stats } of walk(path, { glob, skip })) {
    if (!stats.isFile() || isSystemFile(relative)) continue;
    (extensions.includes(extensionOf(relative)) || describes(relative) ? wanted : others).push(relative);
  }
  const kinds = listed(extensions.map((extension) => `.${extension}`));
  if (wanted.every(describes))
    throw new UserError(
      `${name} holds no file of this format (${kinds})${others.length > 0 ? `, only ${listed(others, 3)}` : ''}.`,
    );
  if (others.length > 0)
    warn(
      `In ${name}, ${counted(others.length, 'file is', 'files are')} left out, since this format reads ${kinds}: ${listed(others, 3)}.`,
    );
  return naturalOrder(wanted, (relative) => relative).map((relative) => ({
    path: join(path, relative),
    name: folder + relative,
    // macOS spells accents as two characters.
    relative: relative.normalize('NFC'),
  }));
}

/** The paths of what `filesIn` finds, in no order, and with no word of what it leaves out. Quick enough for a run with nothing to do. */
export function* quickFilesIn({ path, glob }: Source, extensions: readonly string[]): Generator<string> {
  if (statIfPresent(path)?.isFile()) yield path;
  for (const name of namesBelow(path, glob)) {
    if (!extensions.includes(extensionOf(name)) || isSystemFile(name)) continue;
    if (glob === undefined || matchesGlob(glob, name)) yield join(path, name);
  }
}

/** The names of the files in a folder, or the path itself if it is a file. */
export function namesIn(path: string): string[] {
  if (!statIfPresent(path)?.isDirectory()) return [path];
  return [...walk(path)].map(({ name }) => name).filter((name) => !isSystemFile(name));
}

/** A small file is read at once, since handing it to a thread takes longer than reading it. */
export async function readWhole(path: string): Promise<Buffer> {
  return statSync(path).size < SMALL_FILE_BYTES ? readFileSync(path) : readFile(path);
}

/** A picture, a recording or a video, yet to be decoded: a file, or a cell of a table. */
export type Encoded = SourceFile | { name: string; bytes: Buffer };

export async function contentOf(file: Encoded): Promise<Buffer> {
  return 'path' in file ? readWhole(file.path) : file.bytes;
}

/** The identity of a sample that is made of whole files. */
export function* contentsOf(files: readonly SourceFile[]): Generator<Buffer> {
  for (const { path } of files) yield readFileSync(path);
}

/** Gives fewer than `length` bytes if the file ends before. */
export function readRange(path: string, start: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafeSlow(length);
  const file = openSync(path, 'r');
  try {
    return bytes.subarray(0, readSync(file, bytes, { position: start }));
  } finally {
    closeSync(file);
  }
}

export function checkIsFile({ path, name }: SourceFile): void {
  if (statIfPresent(path)?.isDirectory())
    throw new UserError(`${name} is a folder or a pattern, and one file is needed here.`);
}

/** A small file that unpacks to a huge one would fill the disk. */
export function checkUnpackedSize(name: string, packed: number, size: number, advice: string): void {
  if (size <= Math.max(LIMITS.unpackedBytes, LIMITS.unpackedRatio * packed)) return;
  throw new UserError(
    `${name} unpacks to more than ${limitText('unpackedBytes')} bytes, and to more than ${LIMITS.unpackedRatio} times its size, which is the limit. ${advice}`,
  );
}

function gunzip({ path, name }: SourceFile, copy: string): Promise<void> {
  const unpacker = createGunzip({ chunkSize: CHUNK_BYTES });
  async function* bounded(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let size = 0;
    for await (const chunk of chunks) {
      size += chunk.length;
      checkUnpackedSize(name, unpacker.bytesWritten, size, 'If that is right, unpack it yourself.');
      yield chunk;
    }
  }
  return pipeline(createReadStream(path), unpacker, bounded, createWriteStream(copy));
}

/** The file, or if it is gzipped (whatever it is called) an unpacked copy. */
export async function unpacked(file: SourceFile, { scratch }: Reading): Promise<SourceFile> {
  checkIsFile(file);
  if (readRange(file.path, 0, 2).toString('hex') !== '1f8b') return file;
  try {
    return { ...file, path: await scratch(file.path, (copy) => gunzip(file, copy)) };
  } catch (error) {
    if (!errorCode(error)?.startsWith('Z_')) throw error;
    throw new UserError(
      `${file.name} is gzipped, but cannot be unpacked (${errorMessage(error)}). Fetch it again.`,
    );
  }
}
