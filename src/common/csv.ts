// Every CSV that pipe writes. A user's text stays text in a spreadsheet.
const PLAIN_NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i;
/** A spreadsheet would run these as a formula, also after white space or in their wide forms. */
const FORMULA = /^[\t\r\n]|^\s*[=+\-@＝＋－＠]/;
/** Without it, Excel reads UTF-8 as the local code page. */
export const BYTE_ORDER_MARK = '\uFEFF';

export function csvCell(value: unknown): string {
  if (value === null || value === undefined) return '';
  const text = typeof value === 'object' ? JSON.stringify(value) : String(value);
  const safe =
    FORMULA.test(text) && !PLAIN_NUMBER.test(text) && typeof value !== 'number' ? `'${text}` : text;
  // Semicolons and tabs too, since some spreadsheets split at them.
  return /[",;\t\r\n]|^\s|\s$/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

export function csvLine(cells: readonly unknown[]): string {
  return `${cells.map(csvCell).join(',')}\n`;
}
