// Cuts a file into samples that together are its whole text, but for the white space at its end.
import type { OwnColumn } from '../columns.ts';
import { ownTokenizer } from '../text/own.ts';
import type { Block, Reading, SourceFile } from './reader.ts';
import { linesOf, plainText } from './text-files.ts';

/** A tokenizer is given whole lines, of about this many characters together. */
const CHUNK_LENGTH = 1 << 18;

/** Each line that has text, with the white space before it. */
async function* piecesOf(file: SourceFile, reading: Reading): AsyncGenerator<[text: string, line: number]> {
  let lead = '';
  for await (const [text, line] of linesOf(file, reading, { limit: 'documentLength', tidy: plainText })) {
    const filled = text.trimEnd();
    if (filled) yield [lead + filled, line];
    lead = `${filled ? '' : lead}${text.slice(filled.length)}\n`;
  }
}

/** Samples of `length` units and the first `overlap` of the next sample, each with the line on which it starts. */
export async function* passagesOf(
  file: SourceFile,
  reading: Reading,
  unit: RegExp,
  length: number,
  overlap: 0 | 1,
): AsyncGenerator<[text: string, line: number]> {
  let [units, start] = [[] as string[], 0];
  for await (const [text, line] of piecesOf(file, reading)) {
    for (const [piece] of text.matchAll(unit)) {
      if (units.length === 0) start = line;
      if (units.push(piece) < length + overlap) continue;
      yield [units.join(''), start];
      [units, start] = [units.slice(length), line];
    }
  }
  if (units.length > overlap) yield [units.join(''), start];
}

async function* chunksOf(file: SourceFile, reading: Reading): AsyncGenerator<string> {
  let chunk = '';
  for await (const [text] of piecesOf(file, reading)) {
    chunk += text;
    if (chunk.length < CHUNK_LENGTH) continue;
    yield chunk;
    chunk = '';
  }
  if (chunk) yield chunk;
}

/** Blocks of `length` tokens and the first of the next block. */
export async function* tokenBlocks(
  file: SourceFile,
  reading: Reading,
  column: OwnColumn,
  length: number,
): AsyncGenerator<[place: string, text: string, block: Block]> {
  const { split, decode } = ownTokenizer(column);
  let [ids, number] = [[] as number[], 0];
  const block = (): [string, string, Block] => [`block ${++number}`, decode(ids, true), { length, ids }];
  for await (const chunk of chunksOf(file, reading)) {
    for (const id of split(chunk)) {
      if (ids.push(id) <= length) continue;
      yield block();
      ids = [id];
    }
  }
  if (ids.length > 1) yield block();
}
