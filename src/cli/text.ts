// Numbers, colours and columns, as the terminal shows them.
import { stripVTControlCharacters, styleText } from 'node:util';
import type { Status } from '../engine/node-type.ts';

export type Style = 'bold' | 'dim' | 'green' | 'red' | 'yellow' | 'cyan';

export type Painter = (style: Style, text: string) => string;

export function painterFor(stream: NodeJS.WriteStream): Painter {
  const isColoured = stream.isTTY && stream.hasColors();
  return (style, text) => (isColoured ? styleText(style, text) : text);
}

export const STATUS_STYLES: Record<Status, Style> = {
  ran: 'green',
  cached: 'dim',
  failed: 'red',
  skipped: 'yellow',
  stale: 'yellow',
  unknown: 'cyan',
};

export function numberText(value: number): string {
  if (Number.isInteger(value) || !Number.isFinite(value)) return String(value);
  const rounded = Number(value.toPrecision(4));
  return Math.abs(value) < 1e-4 ? rounded.toExponential() : String(rounded);
}

export function metricsText(metrics: Record<string, number>, paint: Painter): string {
  return Object.entries(metrics)
    .map(([name, value]) => `${paint('dim', name)} ${numberText(value)}`)
    .join('  ');
}

export function secondsText(seconds: number): string {
  if (seconds < 60) return `${seconds.toFixed(seconds < 1 ? 2 : 1)}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes}m ${Math.floor(seconds % 60)}s`
    : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** Pads each cell but a row's last to its column's width. */
export function table(rows: readonly (readonly string[])[]): string {
  const widthOf = (cell: string): number => stripVTControlCharacters(cell).length;
  const widths: number[] = [];
  for (const row of rows)
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, widthOf(cell));
  const padded = (cell: string, column: number): string => cell + ' '.repeat(widths[column] - widthOf(cell));
  return rows.map((row) => `${row.map(padded).join('  ').trimEnd()}\n`).join('');
}
