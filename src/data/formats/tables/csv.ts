// Delimited text as spreadsheets save it. The delimiter, the header's line and the decimal mark are found from the start of the file.
import { Readable } from 'node:stream';
import type { Options } from 'csv-parse';
import { errorCode, UserError } from '../../../common/errors.ts';
import { counted } from '../../../common/format.ts';
import { LIMITS, limitText } from '../../../common/limits.ts';
import type { Reading, SourceFile } from '../reader.ts';
import { textOf } from '../text-files.ts';
import { columnName, type Decimal, decimalIn, isNumber } from './cells.ts';
import { isUnquoted } from './quotes.ts';
import type { Heading, TableRow } from './source.ts';

const DELIMITERS = [',', ';', '\t', '|'];
const HEAD_LENGTH = 200_000;
const ROWS_FOR_LAYOUT = 100;

/** Rows of any length are let through, so that a title can be told from a ragged row. A quote within a cell is a character. */
const LENIENT: Options = {
  relax_column_count: true,
  relax_quotes: true,
  record_delimiter: '\n',
  max_record_size: LIMITS.lineLength,
};

const SUMMARY = /^((grand |sub)?totals?|sum|average|mean):?$/i;

export interface CsvOptions {
  delimiter?: string;
  decimal?: Decimal;
  /** For a file with no header. */
  columns?: string[];
  quotes?: boolean;
  verbatim?: boolean;
  /** Without `quotes`: whether a file with tabs may show that it quotes nothing. */
  findsQuotes: boolean;
}

interface Layout {
  delimiter: string;
  /** The header's place among the rows, or -1. */
  header: number;
  width: number;
  /** Higher where the delimiter explains the file better. */
  score: number;
}

function isFilled(cell: string): boolean {
  return cell.trim() !== '';
}

function commonest(values: readonly number[]): number {
  const counts = new Map<number, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1] || b[0] - a[0])[0]?.[0] ?? 0;
}

function layoutOf(delimiter: string, rows: readonly string[][], expected: readonly string[]): Layout {
  const filled = rows.filter((row) => row.some(isFilled));
  const width = commonest(filled.map(({ length }) => length));
  const usual = commonest(filled.map((row) => row.filter(isFilled).length));
  const isWide = (row: string[]): boolean => 2 * row.filter(isFilled).length > usual;
  const hits = rows.map((row) =>
    isWide(row) ? expected.filter((name) => row.some((cell) => columnName(cell) === name)).length : 0,
  );
  const best = Math.max(0, ...hits);
  const header = best > 0 ? hits.indexOf(best) : rows.findIndex((row) => row.length >= width && isWide(row));
  const even = filled.filter(({ length }) => length === rows[header]?.length).length / (filled.length || 1);
  return { delimiter, header, width, score: width < 2 ? best / 2 : 2 * best + even + width / 1e6 };
}

/** How a file's cells are told apart. */
interface Dialect {
  delimiter: string;
  quotes: boolean;
  verbatim?: boolean;
}

function optionsFor({ delimiter, quotes, verbatim }: Dialect): Options {
  // With `rtrim`, csv-parse refuses a quote within a cell. `rowsIn` takes off the spaces after a closing one.
  return { ...LENIENT, delimiter, quote: quotes && '"', ltrim: !verbatim, rtrim: false };
}

async function headOf(file: SourceFile, reading: Reading): Promise<string> {
  let head = '';
  for await (const piece of textOf(file, reading)) {
    head += piece;
    if (head.length > HEAD_LENGTH && piece.includes('\n')) return head.slice(0, head.lastIndexOf('\n'));
  }
  return head;
}

async function hasQuotes(
  file: SourceFile,
  head: string,
  { quotes, findsQuotes, delimiter = '\t' }: CsvOptions,
  reading: Reading,
): Promise<boolean> {
  if (quotes !== undefined) return quotes;
  if (delimiter !== '\t' || !head.includes('\t') || !(await isUnquoted(file, reading))) return true;
  if (findsQuotes) return false;
  reading.warn(
    `${file.name} seems to quote no cells, so a quote (") that starts one may join rows. To settle it, give the format \`quotes: false\` or \`quotes: true\`.`,
  );
  return true;
}

async function sniff(
  file: SourceFile,
  options: CsvOptions,
  reading: Reading,
  expected: readonly string[],
): Promise<Layout & { decimal?: Decimal; quotes: boolean }> {
  const { parse } = await import('csv-parse/sync');
  const head = await headOf(file, reading);
  const quotes = await hasQuotes(file, head, options, reading);
  const rowsOf = (delimiter: string, to?: number): string[][] =>
    parse(head, {
      ...optionsFor({ ...options, delimiter, quotes }),
      to,
      skip_records_with_error: true,
    }) as string[][];
  // Excel's own way to name the delimiter.
  const named = options.delimiter ?? /^"?sep=(.)"?\n/i.exec(head)?.[1];
  const [layout] = (named ? [named] : DELIMITERS)
    .map((delimiter) => layoutOf(delimiter, rowsOf(delimiter, ROWS_FOR_LAYOUT), expected))
    .sort((a, b) => b.score - a.score);
  const header = options.columns ? -1 : layout.header;
  if (options.decimal) return { ...layout, header, quotes, decimal: options.decimal };
  const body = rowsOf(layout.delimiter).slice(header + 1);
  return { ...layout, header, quotes, decimal: decimalIn(body.flat()) };
}

function withoutSpacedQuotes(cell: string): string {
  return cell.startsWith('"') ? cell.replace(/^"(.*)"\s+$/s, '$1') : cell;
}

/** Each row, with the line on which it starts. */
async function* rowsIn(
  file: SourceFile,
  dialect: Dialect,
  reading: Reading,
): AsyncGenerator<[string[], number]> {
  const { parse } = await import('csv-parse');
  const { parse: parseWhole } = await import('csv-parse/sync');
  const { delimiter, quotes, verbatim } = dialect;
  const text = Readable.from(textOf(file, reading));
  const parser = parse({ ...optionsFor(dialect), raw: true, skip_records_with_error: true });
  let failure: { records: number; code?: string } | undefined;
  parser.on('skip', (error) => {
    failure ??= { records: parser.info.records, code: errorCode(error) };
  });
  text.on('error', (error) => parser.destroy(error)).pipe(parser);
  let [line, records] = [1, 0];
  const unclosed = (): UserError =>
    new UserError(
      `${file.name}, line ${line}: a quote (") opens a cell and does not close it. Close it or take it out, or give the format \`quotes: false\` if no cell is quoted.`,
    );
  try {
    for await (const { record, raw } of parser as AsyncIterable<{ record: string[]; raw: string }>) {
      if (failure?.records === records++) break;
      const lines = record.join('').split('\n').length;
      // A row of several lines may be several rows, joined by a stray quote. The strict parser throws if so.
      if (lines > 1) parseWhole(raw, { delimiter, trim: true });
      yield [quotes && !verbatim ? record.map(withoutSpacedQuotes) : record, line];
      line += lines;
    }
    if (failure?.code === 'CSV_MAX_RECORD_SIZE')
      throw new UserError(
        `${file.name}, line ${line}: the row is longer than ${limitText('lineLength')} characters, which is the limit. Perhaps a quote (") opens a cell and does not close it.`,
      );
    if (failure) throw unclosed();
  } catch (error) {
    throw /^(CSV_|INVALID_OPENING_QUOTE)/.test(errorCode(error) ?? '') ? unclosed() : error;
  } finally {
    text.destroy();
  }
}

function checkIsHeader(names: readonly string[], place: string): void {
  const filled = names.filter(isFilled);
  const numbers = filled.filter(isNumber).map(Number);
  // pandas numbers the columns that have no names.
  const isNumbering =
    numbers.length > 1 && numbers.slice(1).every((number, at) => number === numbers[at] + 1);
  if (numbers.length < filled.length / 2 || isNumbering) return;
  throw new UserError(
    `${place} should name the columns, but holds numbers. Add a header, or list the names under the format's \`columns\`.`,
  );
}

export async function* csvRows(
  file: SourceFile,
  options: CsvOptions,
  reading: Reading,
  expected: readonly string[],
): AsyncGenerator<TableRow> {
  const { delimiter, header, decimal, quotes } = await sniff(file, options, reading, expected);
  const headed = (names: readonly string[]): Heading => ({
    names,
    decimal,
    pointIsDecimal: delimiter !== ';',
  });
  let heading = options.columns && headed(options.columns);
  let [index, width] = [0, heading?.names.length ?? 0];
  let [summaries, summary] = [0, ''];
  for await (const [values, line] of rowsIn(file, { ...options, delimiter, quotes }, reading)) {
    const place = `line ${line}`;
    if (index++ === header) {
      if (!values.some((name) => expected.includes(columnName(name))))
        checkIsHeader(values, `${file.name}, ${place},`);
      heading = headed(values.map((name) => name.trim()));
      width = values.findLastIndex(isFilled) + 1;
    }
    if (!heading || !values.some(isFilled)) continue;
    // Files that were joined repeat their header.
    if (heading.names.every((name, at) => name === (values[at] ?? '').trim())) continue;
    if (values.length < width || values.slice(heading.names.length).some(isFilled)) {
      const advice =
        values.length > width && quotes
          ? `Put a cell that holds "${delimiter}" in quotes.`
          : `${values.length > width ? 'Mend' : 'Complete'} it, or take it out.`;
      throw new UserError(
        `${file.name}, ${place}, has ${counted(values.length, 'cell')}, but there are ${counted(width, 'column')}. ${advice}`,
      );
    }
    summary = SUMMARY.test(values.find(isFilled)?.trim() ?? '') ? place : '';
    summaries += +!!summary;
    yield { place, heading, values };
  }
  if (summary && summaries === 1 && !reading.forModel)
    throw new UserError(
      `${file.name}, ${summary}, sums up the rows above it, and is no sample. Take it out.`,
    );
}
