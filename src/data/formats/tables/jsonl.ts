// JSON Lines: an object on each line. A file that is one list of objects will do too, but is read whole.
import { errorMessage, UserError } from '../../../common/errors.ts';
import { isPlainObject } from '../../../common/identity.ts';
import { LIMITS, limitText } from '../../../common/limits.ts';
import type { Reading, SourceFile } from '../reader.ts';
import { linesOf, lineTooLong } from '../text-files.ts';
import type { Heading, TableRow } from './source.ts';

/** Python writes NaN and Infinity, which JSON lacks, and whole numbers that JSON.parse would round. */
const PYTHONISMS = /"[^"\\]*(?:\\.[^"\\]*)*"|\bNaN\b|\bInfinity\b|-?\d[\d.e+-]{15,}/gi;

function inPlainJson(word: string): string {
  if (/^-?\d+$/.test(word) && !Number.isSafeInteger(Number(word))) return `"${word}"`;
  return { NaN: 'null', Infinity: '1e999' }[word] ?? word;
}

function parsed(text: string, place: string): unknown {
  try {
    const hasAny = /NaN|Infinity|[\s:,[-]\d{16}/.test(text);
    return JSON.parse(hasAny ? text.replaceAll(PYTHONISMS, inPlainJson) : text);
  } catch (error) {
    throw new UserError(
      `${place} is not JSON (${errorMessage(error)}). Each line must hold one whole object.`,
    );
  }
}

/** `{a: {b: 1}}` has the column `a.b`. */
function flattened(object: Record<string, unknown>, prefix = ''): [string, unknown][] {
  return Object.entries(object).flatMap(([name, value]) =>
    isPlainObject(value) ? flattened(value, `${prefix}${name}.`) : [[prefix + name, value]],
  );
}

/** Makes rows of objects, which share a heading while their names stay the same. */
export function objectRows(file: SourceFile): (object: unknown, place: string) => TableRow {
  let heading: Heading = { names: [], isSparse: true, isTyped: true, pointIsDecimal: true };
  return (object, place) => {
    if (!isPlainObject(object))
      throw new UserError(`${file.name}, ${place}, is not an object, such as {"size": 3, "kind": "a"}.`);
    const entries = flattened(object);
    const names = entries.map(([name]) => name);
    const isSame =
      names.length === heading.names.length && names.every((name, at) => name === heading.names[at]);
    if (!isSame) heading = { ...heading, names };
    return { place, heading, values: entries.map(([, value]) => value) };
  };
}

export async function* jsonRows(
  file: SourceFile,
  reading: Reading,
  isVerbatim = false,
): AsyncGenerator<TableRow> {
  const tidy = isVerbatim ? (raw: string): string => raw.trim() : undefined;
  const rowOf = objectRows(file);
  let [isFirst, list] = [true, ''];
  for await (const [text, line] of linesOf(file, reading, { limit: 'documentLength', tidy })) {
    if (!text) continue;
    if (list || (isFirst && /^\[\s*(\{|$)/.test(text))) list += `${text}\n`;
    else if (text.length > LIMITS.lineLength) throw lineTooLong(file, line, 'lineLength');
    else yield rowOf(parsed(text, `${file.name}, line ${line},`), `line ${line}`);
    isFirst = false;
    if (list.length > LIMITS.documentLength)
      throw new UserError(
        `${file.name} is one list, and longer than ${limitText('documentLength')} characters, which is the limit. Write it with one object on each line.`,
      );
  }
  if (list)
    for (const [index, object] of (parsed(list, file.name) as unknown[]).entries())
      yield rowOf(object, `item ${index + 1}`);
}
