// From what a file has in a cell to a number, a text or nothing. Nothing ambiguous is guessed.
import { UserError } from '../../../common/errors.ts';
import type { Cell } from '../reader.ts';

export type Decimal = '.' | ',';

/** What stands for a missing value by default, in any letter case. */
export const MISSING = ['NA', 'N/A', '#N/A', 'NaN', 'null', '?', '-', '–', '—', '.', '<NA>', '\\N'];

/** In lower case. Among numbers and dates, Python's None cannot be a value either. */
export const MISSING_WORDS: ReadonlySet<string> = new Set(MISSING.map((word) => word.toLowerCase()));
export const NOT_NUMBERS: ReadonlySet<string> = new Set([...MISSING_WORDS, 'none']);

const SPELLINGS: Record<Decimal, RegExp> = {
  '.': /^[-+]?((\d+|[1-9]\d{0,2}([,' ]\d{3})+)(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i,
  ',': /^[-+]?((\d+|[1-9]\d{0,2}([.' ]\d{3})+)(,\d*)?|,\d+)(e[-+]?\d+)?$/i,
};

/** A number as programs write it. It needs no cleaning, so it is read on a fast path. */
const PLAIN = /^-?(0|[1-9]\d{0,14})(\.\d+)?$/;

/** In 1,234 or 1.234, the mark may stand for decimals or for thousands. */
const AMBIGUOUS = /^[-+]?[1-9]\d{0,2}[.,]\d{3}$/;

/** Without what cannot be seen in a spreadsheet: kinds and runs of spaces, marks of no width, and the wide forms of ASCII. */
function tidy(text: string): string {
  if (/^[!-~]*$/.test(text)) return text;
  return text
    .replaceAll(/[\uff01-\uff5e]/g, (wide) => wide.normalize('NFKC'))
    .replaceAll(/[\u200b\u200e\u200f\u00ad]/g, '')
    .replaceAll(/\s+/g, ' ')
    .trim()
    .normalize('NFC');
}

/** Names match whatever their letter case and spacing. */
export function columnName(text: string): string {
  return tidy(text).toLowerCase();
}

function withPlainSigns(text: string): string {
  return text.replace(/^−/, '-').replaceAll('’', "'");
}

export function isNumber(text: string): boolean {
  return SPELLINGS['.'].test(text) || SPELLINGS[','].test(text);
}

/** The decimal mark, by a vote among the cells that are numbers with only one of the two. */
export function decimalIn(cells: Iterable<string>): Decimal | undefined {
  let lead = 0;
  for (const cell of cells) {
    const text = withPlainSigns(tidy(cell));
    lead += +SPELLINGS['.'].test(text) - +SPELLINGS[','].test(text);
  }
  return lead === 0 ? undefined : lead > 0 ? '.' : ',';
}

export interface CellFormat {
  /** In lower case. */
  missing: ReadonlySet<string>;
  decimal?: Decimal;
  /** Without `decimal`: whether the point in 1.234 marks decimals. It is in doubt only in a file with semicolons. */
  pointIsDecimal: boolean;
}

function fromText(raw: string, { missing, decimal, pointIsDecimal }: CellFormat): Cell {
  if (decimal === '.' && PLAIN.test(raw) && !missing.has(raw)) return Number(raw);
  const text = tidy(raw);
  const lower = text.toLowerCase();
  if (text === '' || missing.has(lower)) return null;
  if (lower === 'true' || lower === 'false') return lower;
  // Codes such as 007 would lose digits.
  if (/^0\d+$/.test(text)) return text;
  // Most words and dates are told from numbers at a glance.
  if (/^[a-z]|\d[-/:]/.test(lower)) return text;
  const plain = withPlainSigns(text);
  if (!decimal && AMBIGUOUS.test(plain) && (plain.includes(',') || !pointIsDecimal)) {
    throw new UserError(
      `holds ${text}, in which "${plain.at(-4)}" may mark decimals or thousands. Give the format \`decimal: ","\` or \`decimal: "."\`.`,
    );
  }
  const mark = decimal ?? '.';
  if (!SPELLINGS[mark].test(plain)) return text;
  const digits = plain.replaceAll(mark === '.' ? /[,' ]/g : /[.' ]/g, '').replace(',', '.');
  // So would whole numbers that are too long for a float.
  return /^\+?(-?\d{16,})(\.0*)?$/.exec(digits)?.[1] ?? Number(digits);
}

/** The caller puts the column's name before the message of a UserError. */
export function toCell(value: unknown, cellFormat: CellFormat): Cell {
  if (value === null || value === undefined) return null;
  if (value instanceof Date) return value.toISOString();
  if (typeof value === 'object')
    throw new UserError("holds a list or a map. Flatten it, or list the column under the format's `ignore`.");
  const cell = typeof value === 'number' ? value : fromText(String(value), cellFormat);
  if (typeof cell !== 'number') return cell;
  if (Number.isNaN(cell) || cellFormat.missing.has(String(cell))) return null;
  if (Number.isFinite(Math.fround(cell))) return cell;
  throw new UserError(`holds ${value}, which is too large to compute with. Mend it, or leave it empty.`);
}
