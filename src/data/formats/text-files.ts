// Reads a text file in chunks or in lines, so that memory does not grow with its size.
import { isAscii } from 'node:buffer';
import { createReadStream } from 'node:fs';
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { decoderOf, encodingNamed, encodingOf } from '../../common/text.ts';
import { CHUNK_BYTES, readRange, unpacked } from './files.ts';
import type { Reading, SourceFile } from './reader.ts';

const NOT_TEXT: [start: RegExp, advice: string][] = [
  [/^PK\p{Cc}{2}/u, 'a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV'],
  [/^\xd0\xcf\p{Cc}\xe0/u, 'an old Office document. Save it as CSV or as text'],
  [/^PAR1\p{Cc}/u, 'Parquet. Set `format: parquet`'],
  [/^\x93NUMPY/, 'npy. Set `format: npy`'],
];

const encodingName = z
  .string()
  .refine(encodingNamed, 'is no encoding that pipe knows. Try one such as windows-1251, shift_jis or gbk.')
  .transform((label) => encodingNamed(label) as string);

/** The option of every format that reads text. It goes into the Reading. */
export const encodingOption = encodingName
  .optional()
  .describe(
    'Files that are not Unicode are in this encoding, such as `windows-1251` or `shift_jis`. Default: a guess, with a notice.',
  );

/** The rows of a larger chunk would live long enough to be moved to the old heap, which then grows with the file. */
const TEXT_CHUNK_BYTES = 1 << 14;
const EVIDENCE_BYTES = 1 << 15;
const ENCODING_ADVICE = 'give the format its `encoding`, or save it as UTF-8';

/** What tells most of a file's encoding: the lines beyond ASCII, from `start` on. In UTF-16 that is all of them. */
function evidenceIn(path: string, start: number): Buffer {
  const bytes = readRange(path, start, CHUNK_BYTES);
  if (bytes.includes(0) || /^(fffe|feff)/.test(bytes.toString('hex', 0, 2))) return bytes;
  const lines = bytes.toString('latin1').split(/[\r\n]/);
  return Buffer.from(lines.filter((line) => /[\x80-\xff]/.test(line)).join('\n'), 'latin1');
}

function chooseEncoding({ path, name }: SourceFile, start: number, reading: Reading): string {
  const evidence = evidenceIn(path, start);
  // The evidence may end within a character. And a file that is mostly UTF-8 is refused, at the line that is not.
  const letters = evidence.toString().replaceAll(/\p{ASCII}+/gu, '');
  const faults = letters.replace(/\ufffd$/, '').split('\ufffd').length - 1;
  const isUtf8 = /[^\ufffd]/.test(letters) && faults <= (reading.encoding ? 0 : letters.length / 2);
  if (isUtf8 && !letters.startsWith('\ufffd\ufffd') && !evidence.includes(0)) return 'utf-8';
  const guess = evidence.length > 0 ? encodingOf(evidence.subarray(0, EVIDENCE_BYTES)) : 'utf-8';
  if (guess.startsWith('utf-16')) return guess;
  if (reading.encoding) return reading.encoding;
  if (guess !== 'utf-8') reading.onGuess?.(guess);
  const [word] = /\p{L}{0,12}\P{ASCII}\p{L}{0,12}/u.exec(decoderOf(guess).decode(evidence)) ?? [];
  if (word && guess !== 'utf-8' && !evidence.includes(0))
    reading.warn(
      `${name} is not UTF-8, and is read as ${guess}, which gives "${word}". If that is wrong, ${ENCODING_ADVICE}.`,
    );
  return guess;
}

function countLines(text: string): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) count++;
  return count;
}

async function* decodedChunks(file: SourceFile, reading: Reading): AsyncGenerator<string> {
  const head = readRange(file.path, 0, 8);
  const [, advice] = NOT_TEXT.find(([start]) => start.test(head.toString('latin1'))) ?? [];
  if (advice) throw new UserError(`${file.name} is not text, but ${advice}.`);
  if (/^(fffe0000|0000feff)/.test(head.toString('hex')))
    throw new UserError(`${file.name} is UTF-32. Save it as UTF-8.`);
  let decoder: ReturnType<typeof decoderOf> | undefined;
  let [start, line] = [0, 1];

  function decode(bytes?: Buffer): string {
    try {
      return decoder ? decoder.decode(bytes, { stream: !!bytes }) : (bytes?.toString() ?? '');
    } catch (error) {
      if (!(error instanceof TypeError && decoder)) throw error;
      // The chunk may start within a character, so its first three are not looked at.
      const text = decoderOf(decoder.encoding).decode(bytes);
      const before = text.slice(0, Math.max(0, text.indexOf('\ufffd', start > 0 ? 3 : 0)));
      throw new UserError(
        `${file.name} is read as ${decoder.encoding}, but line ${line + countLines(before)} is not in that encoding. Mend the line, or ${ENCODING_ADVICE}.`,
      );
    }
  }

  for await (const bytes of createReadStream(file.path, { highWaterMark: TEXT_CHUNK_BYTES })) {
    // Up to the first byte beyond ASCII, there is nothing to tell the encoding by.
    if (!decoder && (!isAscii(bytes) || bytes.includes(0) || reading.encoding?.startsWith('iso-2022')))
      decoder = decoderOf(chooseEncoding(file, start, reading), true);
    const text = decode(bytes);
    if (text.includes('\0')) {
      const at = line + countLines(text.slice(0, text.indexOf('\0')));
      throw new UserError(`${file.name}, line ${at}, has a zero byte, so it is not text, or is damaged.`);
    }
    yield text;
    [start, line] = [start + bytes.length, line + countLines(text)];
  }
  yield decode();
}

async function hasLineFeeds(file: SourceFile, reading: Reading): Promise<boolean> {
  for await (const text of decodedChunks(file, reading)) if (text.includes('\n')) return true;
  return false;
}

/** A carriage return alone ends a line only in a file with no line feeds. Python's csv writes two before a line feed. */
async function* textChunks(file: SourceFile, reading: Reading): AsyncGenerator<string> {
  let [lineEnd, rest]: [RegExp | undefined, string] = [undefined, ''];
  for await (const chunk of decodedChunks(file, reading)) {
    const whole = rest + chunk;
    if (whole.includes('\n')) lineEnd ??= /\r\r?\n/g;
    if (whole.includes('\r')) lineEnd ??= (await hasLineFeeds(file, reading)) ? /\r\r?\n/g : /\r/g;
    rest = /\r*$/.exec(whole.slice(-2))?.[0] ?? '';
    const ended = whole.slice(0, whole.length - rest.length);
    const text = lineEnd ? ended.replaceAll(lineEnd, '\n') : ended;
    if (text.includes('\r'))
      reading.warn(
        `${file.name} has carriage returns with no line feed after them. They end no line, since its other lines end in line feeds. If they should, replace them with line feeds.`,
      );
    yield text;
  }
  if (rest) yield '\n';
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
  for await (const chunk of textChunks(await unpacked(file, reading), reading)) {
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
