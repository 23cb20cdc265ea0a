// How a file of delimited text is laid out, found from its start: what parts its cells, and where its header is.
import type { Options } from 'csv-parse';
import { unique } from '../../../common/collections.ts';
import { LIMITS } from '../../../common/limits.ts';
import type { Reading, SourceFile } from '../reader.ts';
import { textOf } from '../text-files.ts';
import { columnName, type Decimal, decimalIn, isNumber } from './cells.ts';
import { hasSingleQuotes, quotingOf } from './quotes.ts';
import { alignedCells, type Span, spacedCells, spansOf } from './spaces.ts';

const DELIMITERS = [',', ';', '\t', '|'];
export const SPACES = ' ';
const HEAD_LENGTH = 200_000;
const ROWS_FOR_LAYOUT = 100;

/** Excel's own way to name the delimiter. */
export const DELIMITER_LINE = /^"?sep=(.)"?$/i;

export interface CsvOptions {
  type: 'csv' | 'tsv';
  delimiter?: string;
  decimal?: Decimal;
  columns?: string[];
  header?: boolean;
  quotes?: boolean | 'single';
  verbatim?: boolean;
}

/** How a file's cells are told apart. */
export interface Dialect {
  delimiter: string;
  quote: string | false;
  escape?: string;
  /** For columns that are lined up. */
  spans?: Span[];
  verbatim?: boolean;
}

export interface Layout {
  dialect: Dialect;
  /** The first rows, and the place among them of the header, or of the first row of a table that has none. */
  rows: string[][];
  top: number;
  /** How many cells most rows have. */
  width: number;
  /** Each row starts with a name, for which the header has no cell. R writes that. */
  hasRowNames: boolean;
  /** How many of the expected names the header has. Under `columns`, 1 if there are as many. */
  hits: number;
  /** The share of the rows that are as wide as the header. */
  even: number;
}

export function parserOptions({ delimiter, quote, escape: mark, verbatim }: Dialect): Options {
  return {
    delimiter,
    quote,
    escape: mark ?? (quote || '"'),
    // Rows of any length are let through, so that a title can be told from a ragged row.
    relax_column_count: true,
    // A quote within a cell is a character. With `rtrim`, csv-parse refuses one.
    relax_quotes: true,
    ltrim: !verbatim,
    record_delimiter: '\n',
    max_record_size: LIMITS.lineLength,
    skip_records_with_error: true,
  };
}

/** For spaces. Nothing if the line does not keep to the columns. */
export function cellsOfLine(line: string, { spans, quote }: Dialect): string[] | undefined {
  return spans ? alignedCells(line, spans) : spacedCells(line, !!quote);
}

export function expectsHeader({ header, columns }: CsvOptions): boolean {
  return header ?? !columns;
}

export function isFilled(cell: string): boolean {
  return cell.trim() !== '';
}

function commonest(values: readonly number[]): number {
  const counts = new Map<number, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1] || b[0] - a[0])[0]?.[0] ?? 0;
}

function startsWithRowNames([header, ...body]: readonly string[][], width: number): boolean {
  const isWider = width > 2 && header.length === width - 1 && body.every(({ length }) => length === width);
  const isUnique = unique(body.map(([name]) => name)).length === body.length;
  return isWider && isUnique && body.length > 1 && body.some((row) => isFilled(row[width - 1]));
}

function layoutOf(
  dialect: Dialect,
  given: string[][],
  options: CsvOptions,
  expected: readonly string[],
): Layout {
  const hasHeader = expectsHeader(options);
  const isRow = (row: string[]): boolean => row.some(isFilled);
  const width = commonest(given.filter(isRow).map(({ length }) => length));
  const first = given.findIndex(isRow);
  const hasRowNames =
    hasHeader && !isFilled(dialect.delimiter) && startsWithRowNames(given.filter(isRow), width);
  const rows = hasRowNames ? given.with(first, ['', ...given[first]]) : given;
  const filled = rows.filter(isRow);
  const usual = commonest(filled.map((row) => row.filter(isFilled).length));
  const isWide = (row: string[]): boolean => 2 * row.filter(isFilled).length > usual;
  const found = rows.map((row) =>
    isWide(row) ? expected.filter((name) => row.some((cell) => columnName(cell) === name)).length : 0,
  );
  const best = hasHeader && !options.columns ? Math.max(0, ...found) : 0;
  const header = best > 0 ? found.indexOf(best) : rows.findIndex((row) => row.length >= width && isWide(row));
  // Without a header, only a line of one cell can be told to be a title.
  const top = hasHeader ? header : rows.findIndex((row) => isRow(row) && (row.length > 1 || width < 3));
  const even = filled.filter(({ length }) => length === rows[top]?.length).length / (filled.length || 1);
  const hits = options.columns ? +(width === options.columns.length) : best;
  return { dialect, rows, top, width, hasRowNames, hits, even };
}

function scoreOf({ width, hits, even }: Layout): number {
  return width < 2 ? hits / 2 : 2 * hits + even + width / 1e6;
}

function bestOf(layouts: readonly Layout[]): Layout {
  return layouts.toSorted((a, b) => scoreOf(b) - scoreOf(a))[0];
}

function isAtStart({ rows, top }: Layout): boolean {
  return !rows.slice(0, top).some((row) => row.some(isFilled));
}

/** Whether the delimiter parts columns, and is not just a character in the texts of a single one. */
function splits(layout: Layout): boolean {
  const { rows, top, hits } = layout;
  const below = rows.slice(top).filter((row) => row.some(isFilled));
  const isEven = below.filter(({ length }) => length === rows[top]?.length).length >= 0.9 * below.length;
  return rows[top]?.length > 1 && (hits > 0 || isAtStart(layout) || (isEven && below.length > top));
}

function isMostlyNumbers({ rows, top }: Layout): boolean {
  const cells = rows.slice(top + 1).flat();
  return cells.filter(isNumber).length >= cells.length / 2;
}

function choose(delimited: Layout, spaced: Layout, single: Layout, { columns }: CsvOptions): Layout {
  const isSplit = splits(delimited);
  const areWords = spaced.width > 1 && spaced.even >= 0.5;
  // A last column may follow a tab where the others follow spaces.
  const mayBeSpaced =
    areWords && (!isSplit || (delimited.dialect.delimiter === '\t' && spaced.width > delimited.width));
  const isEven = spaced.even >= 0.9 && ((!isSplit && isAtStart(spaced)) || isMostlyNumbers(spaced));
  const toBeat = Math.max(isSplit ? delimited.hits : 0, single.hits);
  if (mayBeSpaced && (spaced.hits > toBeat || (toBeat === 0 && isEven))) return spaced;
  if (!isSplit) return single.width === 1 ? single : delimited;
  return single.hits > delimited.hits && !(columns && delimited.even === 1) ? single : delimited;
}

async function headOf(file: SourceFile, reading: Reading): Promise<string> {
  let head = '';
  for await (const piece of textOf(file, reading)) {
    head += piece;
    if (head.length > HEAD_LENGTH && piece.includes('\n')) return head.slice(0, head.lastIndexOf('\n'));
  }
  return head;
}

/** For cells between tabs, or a single column. It reads the whole file, since one quote can join many rows. */
async function isUnquoted(
  file: SourceFile,
  width: number,
  { type }: CsvOptions,
  reading: Reading,
): Promise<boolean> {
  const { isUnquoted: seemsSo, doubt } = await quotingOf(file, width, reading);
  if (!seemsSo || !doubt) return seemsSo;
  if (width === 1 && type === 'csv') return false;
  reading.warn(
    `${file.name}, line ${doubt}: a quote (") starts a cell, and a later line closes it. Each line is read as a row of its own. To settle it, give the format \`quotes: false\` or \`quotes: true\`.`,
  );
  return true;
}

export async function findLayout(
  file: SourceFile,
  options: CsvOptions,
  reading: Reading,
  expected: readonly string[],
): Promise<Layout & { decimal?: Decimal }> {
  const { parse } = await import('csv-parse/sync');
  const head = await headOf(file, reading);
  const lines = head.split('\n');
  const { quotes, verbatim } = options;
  const rowsOf = (dialect: Dialect, to?: number): string[][] =>
    dialect.delimiter === SPACES
      ? lines.slice(0, to).map((line) => cellsOfLine(line, dialect) ?? [line])
      : (parse(head, { ...parserOptions(dialect), to }) as string[][]);
  const tried = (dialect: Dialect): Layout =>
    layoutOf({ ...dialect, verbatim }, rowsOf({ ...dialect, verbatim }, ROWS_FOR_LAYOUT), options, expected);

  function withDelimiter(delimiter: string): Layout {
    const isSingle = quotes === 'single' || (quotes === undefined && hasSingleQuotes(head, delimiter));
    if (isSingle) return tried({ delimiter, quote: "'", escape: head.includes("\\'") ? '\\' : "'" });
    const layout = tried({ delimiter, quote: quotes !== false && '"' });
    const isEven = layout.even === 1;
    // A stray quote would hide the rows that follow it.
    if (delimiter === '\t' && quotes === undefined)
      return bestOf([layout, tried({ delimiter, quote: false })]);
    const spans = delimiter === SPACES && !isEven && spansOf(lines.filter(isFilled));
    return spans ? tried({ ...layout.dialect, spans }) : layout;
  }

  const named = options.delimiter ?? DELIMITER_LINE.exec(lines[0])?.[1];
  let layout = bestOf((named ? [named] : DELIMITERS).map(withDelimiter));
  if (!named) {
    const tabbed = withDelimiter('\t');
    const single = tabbed.width === 1 ? tabbed : { ...tabbed, hits: 0 };
    layout = choose(layout, withDelimiter(SPACES), single, options);
  }
  const { delimiter, quote } = layout.dialect;
  if (delimiter === '\t' && quote !== "'" && quotes === undefined) {
    const { rows, top, width } = layout;
    const least = options.columns?.length ?? (rows[top] ? rows[top].findLastIndex(isFilled) + 1 : width);
    layout = tried({ delimiter, quote: !(await isUnquoted(file, least, options, reading)) && '"' });
  }
  const body = rowsOf(layout.dialect).slice(layout.top + +expectsHeader(options));
  // With commas between its cells, it was not saved as a file with decimal commas was.
  const usual = delimiter === ',' ? undefined : reading.usualDecimal;
  return { ...layout, decimal: options.decimal ?? decimalIn(body.flat()) ?? usual };
}
