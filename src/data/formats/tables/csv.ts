// Delimited text, as spreadsheets and programs save it, row by row.
import { Readable } from 'node:stream';
import { range, remember } from '../../../common/collections.ts';
import { errorCode, UserError } from '../../../common/errors.ts';
import { counted } from '../../../common/format.ts';
import { limitText } from '../../../common/limits.ts';
import type { Reading, SourceFile } from '../reader.ts';
import { linesOf, textOf } from '../text-files.ts';
import { whyNoHeader } from './header.ts';
import {
  type CsvOptions,
  cellsOfLine,
  DELIMITER_LINE,
  type Dialect,
  expectsHeader,
  findLayout,
  isFilled,
  parserOptions,
  SPACES,
} from './layout.ts';
import type { Heading, TableRow, TableSource } from './source.ts';

const SUMMARY = /^((grand |sub)?totals?|sum|average|mean):?$/i;

type Found = Awaited<ReturnType<typeof findLayout>>;

/** A row's cells, the line on which it starts, and its text if it has several. */
type Line = [values: string[], line: number, raw?: string];

async function* spacedRows(file: SourceFile, dialect: Dialect, reading: Reading): AsyncGenerator<Line> {
  for await (const [text, line] of linesOf(file, reading, { tidy: (raw) => raw.trimEnd() })) {
    const cells = cellsOfLine(text, dialect);
    if (!cells)
      throw new UserError(
        `${file.name}, line ${line}, is not lined up with the columns above it. Mend it, or save the table as CSV.`,
      );
    yield [cells, line];
  }
}

async function* delimitedRows(file: SourceFile, dialect: Dialect, reading: Reading): AsyncGenerator<Line> {
  const { parse } = await import('csv-parse');
  const { parse: parseWhole } = await import('csv-parse/sync');
  const { quote, verbatim } = dialect;
  const options = parserOptions(dialect);
  const strict = { ...options, trim: true, relax_quotes: false, skip_records_with_error: false };
  // The parser leaves the quotes on a cell if spaces follow them.
  const spacedQuotes = new RegExp(`^${quote}(.*)${quote}\\s+$`, 's');
  const unquoted = (cell: string): string => (cell[0] === quote ? cell.replace(spacedQuotes, '$1') : cell);
  const text = Readable.from(textOf(file, reading), { highWaterMark: 1 });
  const parser = parse({ ...options, raw: true });
  let failure: { records: number; code?: string } | undefined;
  parser.on('skip', (error) => {
    failure ??= { records: parser.info.records, code: errorCode(error) };
  });
  text.on('error', (error) => parser.destroy(error)).pipe(parser);
  let [line, records] = [1, 0];
  const unclosed = (): UserError =>
    new UserError(
      `${file.name}, line ${line}: a quote (${quote}) opens a cell and does not close it. Close it or take it out, or give the format \`quotes: false\` if no cell is quoted.`,
    );
  try {
    for await (const { record, raw } of parser as AsyncIterable<{ record: string[]; raw: string }>) {
      if (failure?.records === records++) break;
      const lines = record.some((cell) => cell.includes('\n')) ? record.join('').split('\n').length : 1;
      // A row of several lines may be several rows, joined by a stray quote. The strict parser throws if so.
      if (lines > 1) parseWhole(raw, strict);
      yield [quote && !verbatim ? record.map(unquoted) : record, line, lines > 1 ? raw : undefined];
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

/** `values` is the row at the top. */
function namesFor(
  values: string[],
  place: string,
  layout: Found,
  options: CsvOptions,
  expected: readonly string[],
): string[] {
  const { columns, header } = options;
  if (columns) return columns;
  if (header === false) return range(values.length).map((at) => `${at + 1}`);
  const held = !header && whyNoHeader(layout, expected);
  if (!held) return [...(layout.hasRowNames ? [''] : []), ...values.map((name) => name.trim())];
  throw new UserError(
    `${place}, should name the columns, but holds ${held}, so the file seems to have no header. List the names of its ${counted(values.length, 'column')} under the format's \`columns\`, or give it \`header: false\` to number them from 1. If that line is the header, give it \`header: true\`.`,
  );
}

function ragged(place: string, cells: number, width: number, { delimiter, quote }: Dialect): UserError {
  const mark = delimiter === SPACES ? 'a space' : delimiter === '\t' ? 'a tab' : `"${delimiter}"`;
  const advice =
    cells > width && quote
      ? `Put a cell that holds ${mark} in quotes, or give the format another \`delimiter\`.`
      : `${cells > width ? 'Mend' : 'Complete'} it, or take it out.`;
  return new UserError(
    `${place}, has ${counted(cells, 'cell')}, but there are ${counted(width, 'column')}. ${advice}`,
  );
}

/** Whether each line of a row of several lines could be a row itself. */
function couldBeRows(raw: string, width: number, { delimiter }: Dialect): boolean {
  return raw
    .trim()
    .split('\n')
    .every((line) => line.split(delimiter).length === width);
}

async function* csvRows(
  file: SourceFile,
  layout: Found,
  options: CsvOptions,
  reading: Reading,
  expected: readonly string[],
): AsyncGenerator<TableRow> {
  const { dialect, top, decimal } = layout;
  const rows = dialect.delimiter === SPACES ? spacedRows : delimitedRows;
  const told = new Set<string>();
  function tellOnce(line: number, what: string): void {
    if (!told.has(what)) reading.warn(`${file.name}, line ${line}, ${what}`);
    told.add(what);
  }
  let heading: Heading | undefined;
  let [index, width, blank] = [-1, 0, 0];
  let [summaries, summary] = [0, ''];
  for await (const [values, line, raw] of rows(file, dialect, reading)) {
    const place = `line ${line}`;
    if (++index === top) {
      const names = namesFor(values, `${file.name}, ${place}`, layout, options, expected);
      heading = { names, decimal, pointIsDecimal: dialect.delimiter !== ';' };
      width = names.findLastIndex(isFilled) + 1;
      if (expectsHeader(options)) continue;
    }
    if (!values.some(isFilled)) {
      if (heading && (values.length > 1 || width === 1)) blank ||= line;
      continue;
    }
    if (!heading) {
      if (!DELIMITER_LINE.test(values.join(dialect.delimiter)))
        tellOnce(line, 'is taken for a title, and is skipped with any other lines above the table.');
      continue;
    }
    if (blank) tellOnce(blank, 'has only empty cells. Such rows are skipped.');
    // Files that were joined repeat their header.
    if (options.header !== false && heading.names.every((name, at) => name === (values[at] ?? '').trim())) {
      if (index > top) tellOnce(line, 'repeats the header. Such rows are skipped.');
      continue;
    }
    if (values.length < width || values.slice(heading.names.length).some(isFilled))
      throw ragged(`${file.name}, ${place}`, values.length, width, dialect);
    if (raw && options.quotes === undefined && couldBeRows(raw, values.length, dialect))
      tellOnce(
        line,
        'starts a quoted cell of several lines, each of which could be a row. They are read as one. To settle it, give the format `quotes: true` or `quotes: false`.',
      );
    summary = SUMMARY.test(values.find(isFilled)?.trim() ?? '') ? place : '';
    summaries += +!!summary;
    yield { place, heading, values };
  }
  if (summary && summaries === 1 && !reading.forModel)
    throw new UserError(
      `${file.name}, ${summary}, sums up the rows above it, and is no sample. Take it out.`,
    );
}

/** It finds each file's layout once, however often the file is read. */
export function csvSource(options: CsvOptions): TableSource {
  const layouts = new Map<string, Promise<Found>>();
  return async function* (file, reading, expected) {
    const layout = await remember(layouts, file.path, () => findLayout(file, options, reading, expected));
    yield* csvRows(file, layout, options, reading, expected);
  };
}
