// What the makers of a batch's arrays share.
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import type { RandomKey } from '../../common/random.ts';
import type { NdArrays } from '../../tensors/arrays.ts';
import { type Column, describeColumn, matchClasses } from '../columns.ts';
import type { StoredSample } from '../splits/split.ts';
import type { OnTruncated } from './padding.ts';

/** Gives one or more arrays of a batch. */
export type Part = (stored: readonly StoredSample[], key: RandomKey, onTruncated: OnTruncated) => NdArrays;

export function misfit(data: Column | undefined, model: Column | undefined, what: string): UserError {
  return new UserError(
    `The data's ${what} are ${describeColumn(data)}, but the model's are ${describeColumn(model)}.`,
  );
}

export function unknownClasses(names: readonly string[], known: readonly string[]): UserError {
  const unknown = names.filter((name) => !known.includes(name));
  return new UserError(
    `The data has classes that the model does not know: ${listed(unknown)}. The model's are: ${listed(known)}. ` +
      'Keep only those with `classes`, or build a model for the new ones with `from` and `reset`.',
  );
}

/** The model's number for each of the data's classes. */
export function classNumbers(names: readonly string[], known: readonly string[]): number[] {
  const numbers = matchClasses(names, known);
  if (!numbers) throw unknownClasses(names, known);
  return numbers;
}
