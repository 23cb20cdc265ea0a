// The options that every format of tables has, as its reader gets them.
import type { DateOrder } from '../../columns.ts';
import type { Tokens } from '../reader.ts';
import type { CellFormat, Decimal } from './cells.ts';
import type { Heading } from './source.ts';

/** Names are in lower case. */
export interface TableOptions {
  features?: string[];
  ignore?: string[];
  numeric?: string[];
  categorical?: string[];
  missing?: string[];
  decimal?: Decimal;
  dates?: DateOrder;
  text?: string | [string, string];
  tokens?: Tokens;
  verbatim?: boolean;
  labels?: string[];
  encoding?: string;
}

/** What pandas calls a column with no name, once it has been read and saved again. */
export const UNNAMED = /^(unnamed: \d+)?$/;

/** `usual` are the words for a missing value, unless the user has others. */
export function cellFormatOf(
  heading: Heading,
  options: TableOptions,
  usual: ReadonlySet<string>,
): CellFormat {
  return {
    pointIsDecimal: heading.pointIsDecimal,
    decimal: options.decimal ?? heading.decimal,
    missing: options.missing ? new Set(options.missing.map((word) => word.toLowerCase())) : usual,
  };
}
