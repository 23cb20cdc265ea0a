// Numbers, colours and columns, as the terminal shows them.
import { stripVTControlCharacters, styleText } from 'node:util';
import type { Status } from '../../engine/node-type.ts';
import { numberText, oneLine } from '../../runs/format.ts';

export type Style = 'bold' | 'dim' | 'green' | 'red' | 'yellow' | 'cyan';

export type Painter = (style: Style, text: string) => string;

export function painterFor(stream: NodeJS.WriteStream): Painter {
  const isColoured = stream.isTTY && stream.hasColors();
  return (style, text) => (isColoured ? styleText(style, text) : text);
}

export const STATUS_STYLES: Record<Status, Style> = {
  ran: 'green',
  cached: 'dim',
  stopped: 'dim',
  diverged: 'red',
  failed: 'red',
  skipped: 'yellow',
  stale: 'yellow',
  unknown: 'cyan',
};

export function metricTexts(metrics: Record<string, number> | undefined, paint: Painter): string[] {
  return Object.entries(metrics ?? {}).map(
    ([name, value]) => `${paint('dim', oneLine(name))} ${numberText(value)}`,
  );
}

export function widthOf(text: string): number {
  return text.includes('\x1b') ? stripVTControlCharacters(text).length : text.length;
}

/** Joins as many pieces on each line as fit. */
export function flowed(pieces: readonly string[], width: number): string[] {
  const lines: string[] = [];
  for (const piece of pieces) {
    const last = lines.at(-1);
    if (last === undefined || widthOf(last) + 2 + widthOf(piece) > width) lines.push(piece);
    else lines[lines.length - 1] += `  ${piece}`;
  }
  return lines;
}

/** Pads each cell but a row's last to its column's width. */
export function table(rows: readonly (readonly string[])[]): string {
  const widths: number[] = [];
  for (const row of rows)
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, widthOf(cell));
  const padded = (cell: string, column: number): string => cell + ' '.repeat(widths[column] - widthOf(cell));
  return rows.map((row) => `${row.map(padded).join('  ').trimEnd()}\n`).join('');
}
