// Texts as one JSON Lines file, in the form that the metric `texts` writes and the report reads.
import { UserError } from '../../common/errors.ts';

export interface ShownText {
  /** What the model was given. */
  prompt?: string;
  written: string;
  /** What it should have written. */
  wanted?: string;
}

const MOST = { texts: 100, characters: 2000 };

/** Cut between characters, and never within one. */
export function shortened(text: string, most: number): string {
  const characters = [...text.slice(0, 2 * most + 2)];
  return characters.length > most ? `${characters.slice(0, most).join('')}…` : text;
}

/** A file for a name that ends in `.jsonl`. Each text is cut after 2,000 characters. */
export function textList(texts: readonly (string | ShownText)[]): string {
  if (texts.length > MOST.texts)
    throw new UserError(`A list has at most ${MOST.texts} texts, and this has ${texts.length}.`);
  const lines = texts.map((each, sample) => {
    const given: ShownText = typeof each === 'string' ? { written: each } : each;
    const parts = [given?.prompt, given?.written ?? null, given?.wanted];
    if (parts.some((part) => part !== undefined && typeof part !== 'string'))
      throw new UserError(
        `A text is a string or {prompt, written, wanted}, and number ${sample} is neither.`,
      );
    const [prompt, written, wanted] = parts.map((part) => part && shortened(part, MOST.characters));
    return `${JSON.stringify({ sample, prompt, written, wanted })}\n`;
  });
  return lines.join('');
}
