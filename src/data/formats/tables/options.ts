// The options that the formats of tables share.
import * as z from 'zod';
import { either, oneOrMany } from '../../../common/schema.ts';
import type { DateOrder } from '../../columns.ts';
import type { Tokens } from '../reader.ts';
import { encodingOption } from '../text-files.ts';
import { type CellFormat, type Decimal, MISSING } from './cells.ts';
import type { Heading } from './source.ts';

/** YAML reads 2024 as a number, but here it is a name. */
export const textOrNumber = either<string>((value) =>
  typeof value === 'number' ? z.number().transform(String) : z.string().min(1),
);

/** How a file spells its cells. */
export const spellingOptions = {
  missing: oneOrMany(textOrNumber, 0)
    .optional()
    .describe(
      `These words stand for a missing value, as an empty cell does. Default: ${MISSING.map((word) => `\`${word}\``).join(' ')}.`,
    ),
  decimal: z.enum(['.', ',']).optional().describe("This marks decimals. Default: the file's own mark."),
  delimiter: z
    .string()
    .min(1)
    .optional()
    .describe(
      'This stands between cells. A space stands for any white space. Default: the one that the file shows.',
    ),
  quotes: z
    .literal([true, false, 'single'])
    .optional()
    .describe(
      'Whether a cell may stand in double quotes, or in `single` ones. If not, a quote is a character like any other. Default: as the file shows.',
    ),
  encoding: encodingOption,
};

/** As a reader gets them. Names are in lower case. */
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
