// Finding a split's files, and reading their bytes and their text piece by piece.
import { isUtf8 } from 'node:buffer';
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
import { basename, extname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { errorCode, errorMessage, UserError } from '../../common/errors.ts';
import { counted, listed } from '../../common/format.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { decodeText } from '../../common/text.ts';
import { statIfPresent, walk } from '../../common/walk.ts';
import { naturalOrder } from './names.ts';
import type { Reading, Source, SourceFile } from './reader.ts';

const CHUNK_BYTES = 1 << 18;
const SMALL_FILE_BYTES = 1 << 16;

/** Hidden files and folders, and what macOS, Windows, Office and Synology leave behind. */
const LITTER = /(^|\/)(\.|~\$|(__MACOSX|@eaDir|\$RECYCLE\.BIN|Thumbs\.db|desktop\.ini|Icon\r)(\/|$))/i;

export function isLitter(relative: string): boolean {
  return LITTER.test(relative);
}

/** In lower case, without its dot, and without `.gz`. */
export function extensionOf(name: string): string {
  return extname(name.toLowerCase().replace(/\.gz$/, '')).slice(1);
}

export interface FoundFile extends SourceFile {
  /** Below the split's folder, with forward slashes. Empty if the split is this one file. */
  relative: string;
}

/** In natural order. A file that was named is taken whatever it is called; in a folder, the `extensions` are. */
export function filesIn(source: Source, extensions: readonly string[], { skip, warn }: Reading): FoundFile[] {
  const { path, name, glob } = source;
  if (!statIfPresent(path)?.isDirectory()) return [{ path, name, relative: '' }];
  const folder = glob ? name.slice(0, Math.max(0, name.lastIndexOf(glob))) : name.replace(/\/*$/, '/');
  const [wanted, others]: string[][] = [[], []];
  for (const { name: relative, stats } of walk(path, { glob, skip })) {
    if (!stats.isFile() || isLitter(relative)) continue;
    (extensions.includes(extensionOf(relative)) ? wanted : others).push(relative);
  }
  const kinds = listed(extensions.map((extension) => `.${extension}`));
  if (wanted.length === 0)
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

export function stemOf(path: string): string {
  return basename(path, extname(path));
}

/** A small file is read at once, since handing it to a thread takes longer than reading it. */
export async function readWhole(path: string): Promise<Buffer> {
  return statSync(path).size < SMALL_FILE_BYTES ? readFileSync(path) : readFile(path);
}

/** The identity of a sample that is made of whole files. */
export function* contentsOf(files: readonly SourceFile[]): Generator<Buffer> {
  for (const { path } of files) yield readFileSync(path);
}

/** Fewer bytes, where the file ends. */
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

const NOT_TEXT: [start: RegExp, advice: string][] = [
  [/^PK\p{Cc}{2}/u, 'a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV'],
  [/^\xd0\xcf\p{Cc}\xe0/u, 'an old Office document. Save it as CSV or as text'],
  [/^PAR1\p{Cc}/u, 'Parquet. Set `format: parquet`'],
  [/^\x93NUMPY/, 'npy. Set `format: npy`'],
];

/** A character of two or more bytes in UTF-8, as Latin-1 shows it. */
const UTF8_SEQUENCE = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}/;

/** Pieces that end on a whole character, and not between CR and LF. */
async function* piecesOf(path: string): AsyncGenerator<Buffer> {
  let rest = Buffer.alloc(0);
  for await (const chunk of createReadStream(path, { highWaterMark: CHUNK_BYTES })) {
    const bytes = Buffer.concat([rest, chunk]);
    let end = bytes.findLastIndex((byte) => byte < 0x80 && byte !== 0x0d) + 1;
    // A long stretch with no ASCII is cut before its last character.
    if (end === 0 && bytes.length > CHUNK_BYTES) {
      const lastStart = bytes.findLastIndex((byte) => byte >> 6 !== 2);
      end = lastStart > 0 ? lastStart : bytes.length;
    }
    if (end > 0) yield bytes.subarray(0, end);
    rest = bytes.subarray(end);
  }
  if (rest.length > 0) yield rest;
}

async function* utf8Or1252({ path, name }: SourceFile): AsyncGenerator<string> {
  let [line, hasUtf8, strayLine] = [1, false, 0];
  for await (const bytes of piecesOf(path)) {
    const latin1 = bytes.toString('latin1');
    const lineAt = (at: number): number => line + latin1.slice(0, at).split('\n').length - 1;
    if (bytes.includes(0))
      throw new UserError(
        `${name}, line ${lineAt(bytes.indexOf(0))}, has a zero byte, so it is not text, or is damaged.`,
      );
    if (!isUtf8(bytes))
      strayLine ||= line + latin1.split('\n').findIndex((each) => !isUtf8(Buffer.from(each, 'latin1')));
    hasUtf8 ||= UTF8_SEQUENCE.test(latin1);
    if (hasUtf8 && strayLine)
      throw new UserError(`${name} is UTF-8, but line ${strayLine} is not. Save all of it as UTF-8.`);
    yield decodeText(bytes);
    for (let at = bytes.indexOf(10); at >= 0; at = bytes.indexOf(10, at + 1)) line++;
  }
}

async function* utf16(path: string, encoding: string): AsyncGenerator<string> {
  const decoder = new TextDecoder(encoding);
  let rest = '';
  for await (const chunk of createReadStream(path, { highWaterMark: CHUNK_BYTES })) {
    const text = rest + decoder.decode(chunk, { stream: true });
    rest = text.endsWith('\r') ? '\r' : '';
    yield text.slice(0, text.length - rest.length).replaceAll(/\r\n?/g, '\n');
  }
  yield (rest && '\n') + decoder.decode();
}

async function* decodedPieces(file: SourceFile): AsyncGenerator<string> {
  const head = readRange(file.path, 0, 8);
  const [, advice] = NOT_TEXT.find(([start]) => start.test(head.toString('latin1'))) ?? [];
  if (advice) throw new UserError(`${file.name} is not text, but ${advice}.`);
  const [first, second] = head;
  if (head.toString('hex').startsWith('fffe0000'))
    throw new UserError(`${file.name} is UTF-32. Save it as UTF-8.`);
  if ((first === 0xff && second === 0xfe) || (first > 0 && second === 0)) yield* utf16(file.path, 'utf-16le');
  else if ((first === 0xfe && second === 0xff) || (first === 0 && second > 0))
    yield* utf16(file.path, 'utf-16be');
  else yield* utf8Or1252(file);
}

type LineLimit = 'lineLength' | 'documentLength';

export function lineTooLong({ name }: SourceFile, line: number, limit: LineLimit): UserError {
  return new UserError(
    `${name}, line ${line}, is longer than ${limitText(limit)} characters, which is the limit. Break it into lines.`,
  );
}

/** A text file as editors save it (UTF-8, UTF-16 or Windows-1252), in pieces, with `\n` line ends. */
export async function* textOf(
  file: SourceFile,
  reading: Reading,
  limit: LineLimit = 'lineLength',
): AsyncGenerator<string> {
  let [line, length] = [1, 0];
  for await (const piece of decodedPieces(await unpacked(file, reading))) {
    // A piece is far shorter than the limit, so only the line that reaches into it can be too long.
    const first = piece.indexOf('\n');
    length += first < 0 ? piece.length : first;
    if (length > LIMITS[limit]) throw lineTooLong(file, line, limit);
    for (let at = first; at >= 0; at = piece.indexOf('\n', at + 1)) {
      line++;
      length = piece.length - at - 1;
    }
    yield piece;
  }
}

/** A no-break space and an accent in two characters look like the plain ones, so they are read as those. */
export function plainText(text: string): string {
  return text.replaceAll('\u00a0', ' ').normalize('NFC');
}

export function tidyLine(text: string): string {
  return plainText(text.trim());
}

/** Each line after `tidy`, and its number. Blank lines at the end of the file are not lines. */
export async function* linesOf(
  file: SourceFile,
  reading: Reading,
  { limit, tidy = tidyLine }: { limit?: LineLimit; tidy?(raw: string): string } = {},
): AsyncGenerator<[text: string, line: number]> {
  let [rest, line, given] = ['', 0, 0];
  function* take(raw: string): Generator<[string, number]> {
    const text = tidy(raw);
    line++;
    while (text && given < line) yield [++given === line ? text : '', given];
  }
  for await (const piece of textOf(file, reading, limit)) {
    const lines = piece.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() as string;
    for (const raw of lines) yield* take(raw);
  }
  yield* take(rest);
}
