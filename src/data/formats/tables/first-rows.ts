// A look at the start of a table, to tell which of its columns hold free text.
import { unique } from '../../../common/collections.ts';
import type { Reading, SourceFile } from '../reader.ts';
import { columnName } from './cells.ts';
import { csvSource } from './csv.ts';
import type { TableFormat } from './index.ts';
import { jsonRows } from './jsonl.ts';
import { parquetRows } from './parquet.ts';
import { proseOf } from './prose.ts';
import type { TableSource } from './source.ts';

const ROWS = 200;
const LEAST_WORDS = 3;

/** The first cells of each column, by its name as the file spells it. */
export type FirstCells = Map<string, unknown[]>;

function sourceOf(format: TableFormat): TableSource {
  if (format === 'jsonl') return (file, reading) => jsonRows(file, reading);
  if (format === 'parquet') return (file) => parquetRows(file);
  return csvSource({ type: format });
}

export async function firstCells(
  file: SourceFile,
  format: TableFormat,
  reading: Reading,
  expected: readonly string[],
): Promise<FirstCells> {
  const columns: FirstCells = new Map();
  let count = 0;
  for await (const { heading, values } of sourceOf(format)(file, reading, expected.map(columnName))) {
    for (const [at, name] of heading.names.entries())
      if (name) columns.set(name, [...(columns.get(name) ?? []), values[at]]);
    if (++count === ROWS) break;
  }
  return columns;
}

/** Several words on average, and not a few phrases over and over, as a category has. */
export function isFreeText(cells: readonly unknown[]): boolean {
  const texts = cells.filter((cell): cell is string => typeof cell === 'string' && cell.trim() !== '');
  return proseOf(texts).words >= LEAST_WORDS && 10 * unique(texts).length > texts.length;
}
