// What CSV, JSON Lines and Parquet have in common: rows of values under names.
import type { Reading, SourceFile } from '../reader.ts';
import type { Decimal } from './cells.ts';

/** The same object for as long as rows have the same names. */
export interface Heading {
  /** As the file spells them. */
  names: readonly string[];
  /** Each row has names of its own, and one that it lacks is a missing value. */
  isSparse?: boolean;
  /** The file tells texts from missing values, so the text "null" is a text. */
  isTyped?: boolean;
  decimal?: Decimal;
  pointIsDecimal: boolean;
}

export interface TableRow {
  /** `line 5` or `row 5`. */
  place: string;
  heading: Heading;
  values: readonly unknown[];
}

/** `expected` are columns that the header is likely to have, in lower case. */
export type TableSource = (
  file: SourceFile,
  reading: Reading,
  expected: readonly string[],
) => AsyncIterable<TableRow>;
