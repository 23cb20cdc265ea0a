// Columns that are set apart by spaces: any run of them, or those that all lines have in the same places.
import { isNumber } from './cells.ts';

/** The characters of a line that a column takes. */
export type Span = [start: number, end: number];

const QUOTED_OR_WORD = /"((?:[^"]|"")*)"(?!\S)|'([^']*)'(?!\S)|\S+/g;

export function spacedCells(line: string, hasQuotes: boolean): string[] {
  if (!hasQuotes) return line.match(/\S+/g) ?? [];
  return Array.from(
    line.matchAll(QUOTED_OR_WORD),
    ([word, double, single]) => double?.replaceAll('""', '"') ?? single ?? word,
  );
}

/** Nothing if a word lies in no column, or in two. */
export function alignedCells(line: string, spans: readonly Span[]): string[] | undefined {
  const cells = spans.map(() => '');
  for (const { 0: word, index } of line.matchAll(/\S+/g)) {
    const touches = ([start, end]: Span, at: number): boolean =>
      index + word.length > start && (index < end || at === spans.length - 1);
    const at = spans.findIndex(touches);
    if (at < 0 || at !== spans.findLastIndex(touches)) return undefined;
    cells[at] += cells[at] ? ` ${word}` : word;
  }
  return cells;
}

/** The columns of lines that are lined up under the first, so that a cell may be empty or hold spaces. */
export function spansOf([header = '', ...body]: readonly string[]): Span[] | undefined {
  const ink: string[] = [];
  for (const line of [header, ...body])
    for (let at = 0; at < line.length; at++) ink[at] = line[at] === ' ' ? (ink[at] ?? ' ') : 'x';
  const isUsed = (lines: readonly string[], span: Span): boolean =>
    lines.some((line) => line.slice(...span).trim());
  const spans: Span[] = [];
  for (const { 0: run, index } of ink.join('').matchAll(/x+/g)) {
    const [span, last]: [Span, Span?] = [[index, index + run.length], spans.at(-1)];
    // A space within a name or a value may happen to be in the same place in every line.
    const isInName = last && index === last[1] + 1 && !(isUsed(body, last) && isUsed(body, span));
    if (last && (isInName || !isUsed([header], span))) last[1] = span[1];
    else spans.push(span);
  }
  const joinsNumbers = (cell: string): boolean => cell.includes(' ') && cell.split(' ').every(isNumber);
  const isSound = body.length > 1 && !body.some((line) => alignedCells(line, spans)?.some(joinsNumbers));
  return spans.length > 1 && isSound ? spans : undefined;
}
