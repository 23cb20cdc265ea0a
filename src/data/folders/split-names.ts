// The names that people give to splits: train/, churn_test.csv, NAME.val.jsonl, cats/Train/.
import { unique } from '../../common/collections.ts';

const WORDS = {
  train: /^train(ing|val)?(set|data)?$/,
  valid: /^(val|valid|validation|dev|eval|evaluation)(set|data)?$/,
  test: /^test(ing)?(set|data)?$/,
};

export type UsualSplit = keyof typeof WORDS;
export const USUAL_SPLITS = Object.keys(WORDS) as UsualSplit[];

/** Most names fail this quick test, which counts in a large folder. */
export function mayNameSplit(name: string): boolean {
  return /train|val|dev|test/i.test(name);
}

/** The words of a path, in lower case: `seg_Train/X1.npy` has seg, train, x, 1 and npy. */
export function wordsIn(path: string): string[] {
  return (
    path
      .replaceAll(/(\p{Ll})(\p{Lu})/gu, '$1 $2')
      .toLowerCase()
      .match(/\p{L}+|\d+/gu) ?? []
  );
}

/** The last word that names a split decides, as in test_scores_train.csv. */
export function splitNamedBy(name: string): UsualSplit | undefined {
  if (!mayNameSplit(name)) return undefined;
  return wordsIn(name)
    .flatMap((word) => USUAL_SPLITS.filter((split) => WORDS[split].test(word)))
    .at(-1);
}

export function escapeGlob(name: string): string {
  return name.replaceAll(/[\\*?[\]{}(),!+@|]/g, '\\$&');
}

/** A glob that matches what any of these does. */
export function anyOf(patterns: readonly string[]): string {
  const choices = unique(patterns);
  return choices.length === 1 ? choices[0] : `{${choices.join(',')}}`;
}
