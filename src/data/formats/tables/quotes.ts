// Many files with tabs quote nothing, so that a quote in them is a character even at the start of a cell.
import type { Reading, SourceFile } from '../reader.ts';
import { linesOf } from '../text-files.ts';

function isQuoted(cell: string): boolean {
  return cell.length > 1 && cell.endsWith('"') && !cell.slice(1, -1).replaceAll('""', '').includes('"');
}

/**
 * Whether each line is a whole row, and its quotes are not those of a program that quotes cells.
 * A quoted cell that holds a tab or a line break gives a line of another width.
 */
export async function isUnquoted(file: SourceFile, reading: Reading): Promise<boolean> {
  let [width, lead] = [0, 0];
  for await (const [line] of linesOf(file, reading, { tidy: (raw) => (raw.trim() ? raw : '') })) {
    const cells = line.split('\t');
    const isBlankOrTitle = !line || (width === 0 && cells.length === 1);
    if (isBlankOrTitle) continue;
    const opened = cells.map((cell) => cell.trim()).filter((cell) => cell.startsWith('"'));
    if (width === 0 && opened.length === cells.length && opened.every(isQuoted)) return false;
    width ||= cells.length;
    if (cells.length < width || cells.slice(width).join('').trim()) return false;
    for (const cell of opened) {
      if (!isQuoted(cell)) lead++;
      else if (cell.slice(1, -1).includes('""')) lead--;
    }
  }
  return lead > 0;
}
