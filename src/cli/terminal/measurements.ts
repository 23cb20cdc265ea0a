// Prints measurements in the format that was asked for.
import { UserError } from '../../common/errors.ts';
import { oneLine } from '../../runs/format.ts';
import type { Measurement } from '../../runs/metrics.ts';
import { asCsv, asLatex, asMarkdown, type Grid } from '../../runs/tables.ts';
import { painterFor, table } from './text.ts';

type TableFormat = 'table' | 'csv' | 'markdown' | 'latex';

export interface TableFlags {
  format?: TableFormat | 'json';
  json?: boolean;
  digits?: number;
}

export function formatOf({
  json,
  format = json ? 'json' : 'table',
  digits,
}: TableFlags): TableFormat | 'json' {
  if (digits === undefined || !['csv', 'json'].includes(format)) return format;
  throw new UserError(
    `--digits rounds the numbers of a table, and ${format} keeps all their digits. Remove it.`,
  );
}

function asTable({ heading, rows, note }: Grid): string {
  const paint = painterFor(process.stdout);
  const cells = [heading.map((text) => paint('bold', oneLine(text))), ...rows.map((row) => row.map(oneLine))];
  return table(cells) + (note ? `${paint('dim', note)}\n` : '');
}

/** `grids` lay the measurements out, for every format but CSV. */
export function printMeasurements(
  measurements: readonly Measurement[],
  grids: Grid[],
  format: TableFormat,
): void {
  const writers = { table: asTable, markdown: asMarkdown, latex: asLatex };
  process.stdout.write(format === 'csv' ? asCsv(measurements) : grids.map(writers[format]).join('\n'));
}
