// Whether the row at the top of a table names its columns, or is a sample like those below it.
import { isNumber } from './cells.ts';
import { parseDate } from './dates.ts';
import { isFilled, type Layout } from './layout.ts';
import { proseOf } from './prose.ts';

const SENTENCE_WORDS = 6;

function isMeasure(cell: string): boolean {
  return isNumber(cell) || !!parseDate(cell);
}

/** What the top row holds that a header would not. */
export function whyNoHeader({ rows, top, hits }: Layout, expected: readonly string[]): string | undefined {
  const names = rows[top].map((name) => name.trim());
  // A column's number or a class, given as the target, may be found in a sample.
  const isBelowSamples = top > 0 && rows[top - 1].filter(isFilled).length >= names.length;
  if (hits > 0 && !isBelowSamples && !expected.every(isNumber)) return undefined;
  const isSuspect = expected.length > 0 && (hits === 0 || isBelowSamples);
  const numbers = names.filter(isNumber).map(Number);
  // pandas numbers the columns that have no names, and years follow one another too.
  if (numbers.length > 1 && numbers.slice(1).every((number, at) => number === numbers[at] + 1))
    return undefined;
  const below = rows.slice(top + 1).filter((row) => row.some((cell, at) => cell.trim() !== names[at]));
  const columns = names
    .map((name, at) => ({ name, cells: below.map((row) => row[at]?.trim() ?? '').filter(isFilled) }))
    .filter(({ name }) => isFilled(name));
  const measured = columns.filter(({ cells }) => cells.filter(isMeasure).length > cells.length / 2);
  const hasNumbers = measured.length > 0 && measured.every(({ name }) => isMeasure(name));
  if (hasNumbers || numbers.length >= columns.length / 2) return numbers.length > 0 ? 'numbers' : 'dates';
  if (measured.some(({ name }) => /^\p{L}/u.test(name)) && !isSuspect) return undefined;
  const repeated = columns.find(({ name, cells }) => cells.includes(name));
  if (repeated) return `"${repeated.name}", as the rows below it do`;
  const isSentence = (cells: string[]): boolean => proseOf(cells).words >= SENTENCE_WORDS;
  const hasSentence = columns.some(({ name, cells }) => isSentence([name]) && isSentence(cells));
  return isSuspect && hasSentence ? 'a sentence' : undefined;
}
