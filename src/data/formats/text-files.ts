// Reads a text file in chunks or in lines, so that memory does not grow with its size.
import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { UserError } from '../../common/errors.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { decodeText, encodingOf } from '../../common/text.ts';
import { CHUNK_BYTES, readRange, unpacked } from './files.ts';
import type { Reading, SourceFile } from './reader.ts';

const NOT_TEXT: [start: RegExp, advice: string][] = [
  [/^PK\p{Cc}{2}/u, 'a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV'],
  [/^\xd0\xcf\p{Cc}\xe0/u, 'an old Office document. Save it as CSV or as text'],
  [/^PAR1\p{Cc}/u, 'Parquet. Set `format: parquet`'],
  [/^\x93NUMPY/, 'npy. Set `format: npy`'],
];

/** A character of two or more bytes in UTF-8, as Latin-1 shows it. */
const UTF8_SEQUENCE = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}/;

/** Chunks that end on a whole character, and not between CR and LF. */
async function* byteChunks(path: string): AsyncGenerator<Buffer> {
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

/** Refuses a file that mixes UTF-8 with another encoding, since some of its characters would be misread. */
async function* checkedChunks({ path, name }: SourceFile): AsyncGenerator<string> {
  let [line, hasUtf8, invalidLine] = [1, false, 0];
  for await (const bytes of byteChunks(path)) {
    const latin1 = bytes.toString('latin1');
    const lineWhere = (test: (text: string) => boolean): number => line + latin1.split('\n').findIndex(test);
    if (bytes.includes(0)) {
      const at = lineWhere((text) => text.includes('\0'));
      throw new UserError(`${name}, line ${at}, has a zero byte, so it is not text, or is damaged.`);
    }
    if (!isUtf8(bytes)) invalidLine ||= lineWhere((text) => !isUtf8(Buffer.from(text, 'latin1')));
    hasUtf8 ||= UTF8_SEQUENCE.test(latin1);
    if (hasUtf8 && invalidLine)
      throw new UserError(`${name} is UTF-8, but line ${invalidLine} is not. Save all of it as UTF-8.`);
    yield decodeText(bytes);
    for (let at = bytes.indexOf(10); at >= 0; at = bytes.indexOf(10, at + 1)) line++;
  }
}

async function* utf16Chunks(path: string, encoding: string): AsyncGenerator<string> {
  const decoder = new TextDecoder(encoding);
  let rest = '';
  for await (const chunk of createReadStream(path, { highWaterMark: CHUNK_BYTES })) {
    const text = rest + decoder.decode(chunk, { stream: true });
    rest = text.endsWith('\r') ? '\r' : '';
    yield text.slice(0, text.length - rest.length).replaceAll(/\r\n?/g, '\n');
  }
  yield (rest && '\n') + decoder.decode();
}

async function* textChunks(file: SourceFile): AsyncGenerator<string> {
  const head = readRange(file.path, 0, 8);
  const [, advice] = NOT_TEXT.find(([start]) => start.test(head.toString('latin1'))) ?? [];
  if (advice) throw new UserError(`${file.name} is not text, but ${advice}.`);
  if (head.toString('hex').startsWith('fffe0000'))
    throw new UserError(`${file.name} is UTF-32. Save it as UTF-8.`);
  const encoding = encodingOf(head);
  yield* encoding.startsWith('utf-16') ? utf16Chunks(file.path, encoding) : checkedChunks(file);
}

type LineLimit = 'lineLength' | 'documentLength';

export function lineTooLong({ name }: SourceFile, line: number, limit: LineLimit): UserError {
  return new UserError(
    `${name}, line ${line}, is longer than ${limitText(limit)} characters, which is the limit. Break it into lines.`,
  );
}

/** The file's text in chunks, with `\n` line ends. */
export async function* textOf(
  file: SourceFile,
  reading: Reading,
  limit: LineLimit = 'lineLength',
): AsyncGenerator<string> {
  let [line, length] = [1, 0];
  for await (const chunk of textChunks(await unpacked(file, reading))) {
    // A chunk is far shorter than the limit, so only the line that reaches into it can be too long.
    const first = chunk.indexOf('\n');
    length += first < 0 ? chunk.length : first;
    if (length > LIMITS[limit]) throw lineTooLong(file, line, limit);
    for (let at = first; at >= 0; at = chunk.indexOf('\n', at + 1)) {
      line++;
      length = chunk.length - at - 1;
    }
    yield chunk;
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
    // Blank lines are held back until a line with text follows them.
    while (text && given < line) yield [++given === line ? text : '', given];
  }
  for await (const chunk of textOf(file, reading, limit)) {
    const lines = chunk.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() as string;
    for (const raw of lines) yield* take(raw);
  }
  yield* take(rest);
}
