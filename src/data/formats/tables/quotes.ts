// Which quotes a file's cells stand in. Many files with tabs quote nothing, so that a quote in them is a character.
import type { Reading, SourceFile } from '../reader.ts';
import { linesOf } from '../text-files.ts';

/** Whether some cells stand in single quotes, as Weka and SQL write them, and no cell speaks against that. */
export function hasSingleQuotes(head: string, delimiter: string): boolean {
  const mark = `[${delimiter.replaceAll(/\W/g, '\\$&')}]`;
  const quoted = new RegExp(`(?<=^|${mark}) *'(?:\\\\.|''|[^'\\\\\\n])*' *(?=${mark}|$)`, 'gm');
  const cells: string[] = head.match(quoted) ?? [];
  if (new RegExp(`(^|${mark}) *['"]`, 'm').test(head.replaceAll(quoted, ''))) return false;
  return cells.some((cell) => cell.includes(delimiter)) || 10 * cells.length >= head.split('\n').length;
}

/** How the text after an opening quote ends: at a closing one, with a quote out of place, or not yet. */
function endOf(text: string): 'closed' | 'broken' | 'open' {
  const at = text.replaceAll('""', '__').indexOf('"');
  return at < 0 ? 'open' : at === text.length - 1 ? 'closed' : 'broken';
}

export interface Quoting {
  /** Each line is a whole row, and its quotes are not those of a program that quotes cells. */
  isUnquoted: boolean;
  /** If it could be quoted all the same: the line on which a cell of several lines would start. */
  doubt?: number;
}

/** A quoted cell that holds a tab or a line break gives a line of another width than `width`. */
export async function quotingOf(file: SourceFile, width: number, reading: Reading): Promise<Quoting> {
  let [broken, escaped, isInBody] = [0, 0, false];
  let [openedAt, doubt]: (number | undefined)[] = [];
  for await (const [text, line] of linesOf(file, reading, { tidy: (raw) => (raw.trim() ? raw : '') })) {
    if (!text || (isInBody && !openedAt && !text.includes('"'))) continue;
    const cells = text.split('\t').map((cell) => cell.trim());
    const isWhole = cells.length >= width && !cells.slice(width).some(Boolean);
    let reachesOn = openedAt !== undefined;
    for (const cell of cells) {
      if (!openedAt && !cell.startsWith('"')) continue;
      const inside = openedAt ? cell : cell.slice(1);
      const end = endOf(inside);
      if (end === 'broken') broken++;
      if (end !== 'broken' && inside.includes('""')) escaped++;
      if (end === 'closed') doubt ??= openedAt;
      openedAt = end === 'open' ? (openedAt ?? line) : undefined;
      reachesOn ||= end === 'open';
    }
    const isQuotedHeader = !isInBody && isWhole && cells.every((cell) => /^"[^"]*"$/.test(cell));
    if (isQuotedHeader || (reachesOn && !isWhole && broken <= escaped)) return { isUnquoted: false };
    isInBody ||= isWhole;
  }
  if (openedAt) broken++;
  return broken > escaped ? { isUnquoted: true } : { isUnquoted: !!doubt && escaped === 0, doubt };
}
