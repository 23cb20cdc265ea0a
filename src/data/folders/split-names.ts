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

/** The last word that names a split decides, as in test_scores_train.csv. */
export function splitNamedBy(name: string): UsualSplit | undefined {
  if (!mayNameSplit(name)) return undefined;
  const words = name
    .replaceAll(/(\p{Ll})(\p{Lu})/gu, '$1 $2')
    .toLowerCase()
    .split(/\P{L}+/u);
  return words.flatMap((word) => USUAL_SPLITS.filter((split) => WORDS[split].test(word))).at(-1);
}

export function escapeGlob(name: string): string {
  return name.replaceAll(/[\\*?[\]{}(),!+@|]/g, '\\$&');
}

/** A glob that matches what any of these does. */
export function anyOf(patterns: readonly string[]): string {
  const choices = unique(patterns);
  return choices.length === 1 ? choices[0] : `{${choices.join(',')}}`;
}
