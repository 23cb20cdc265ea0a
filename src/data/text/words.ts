// Texts as metrics compare them: as characters where those are the model's tokens, and otherwise as words.
import type { Column } from '../columns.ts';
import { storedText } from '../modalities/texts.ts';
import type { Split } from '../splits/split.ts';
import { tokenizerOf, wordsOf } from './tokenizers.ts';

/** What a model with these targets wrote. Joined by the column's `separator`, it is the text. */
export function writtenWords(model: Column | undefined, ids: ArrayLike<number>): string[] {
  if (model?.kind === 'text' && (model.merges || model.tokenizer))
    return wordsOf(tokenizerOf(model).decode(ids));
  const names = model?.kind === 'text' ? model.vocabulary : model?.kind === 'classes' ? model.names : [];
  return Array.from(ids, (id) => names[id]);
}

/** What it should have written, even where its vocabulary lacks a word. */
export function wantedWords(model: Column | undefined, split: Split, sample: number): string[] {
  const [{ targets }] = split.read([sample]);
  if (split.targets?.kind !== 'text') return writtenWords(split.targets, targets[0].values);
  const text = storedText(targets);
  return model?.kind === 'text' && model.separator === '' ? [...text] : wordsOf(text);
}
