// From a text to the tokens that a decoder starts with, and from what it wrote back to a text.
import { UserError } from '../../common/errors.ts';
import { hasOwnIds, START, type TextColumn } from '../../data/columns.ts';
import { ownTokenizer } from '../../data/text/own.ts';
import { bareTokens, tokenizerOf } from '../../data/text/tokenizers.ts';

/** What the decoder reads first, when an encoder has read the input. */
export function startOf({ own }: TextColumn): number[] {
  return [own?.start ?? START];
}

/** A text to be continued. It is never truncated, and it gets no end token. */
export function promptTokens(column: TextColumn, text: string): number[] {
  if (!hasOwnIds(column)) {
    const tokens = bareTokens(column, text);
    // A model of running text has never read a start token.
    return column.block && tokens.length > 0 ? tokens : [START, ...tokens];
  }
  const { split, opening, special } = ownTokenizer(column);
  const tokens = [...opening, ...split(text)];
  if (tokens.length > 0) return tokens;
  const start = special('bos');
  if (start === undefined)
    throw new UserError('The prompt is empty, and the tokenizer has no `bos_token` to start from.');
  return [start];
}

export function withoutStart({ own }: TextColumn, prompt: readonly number[]): readonly number[] {
  return !own && prompt[0] === START ? prompt.slice(1) : prompt;
}

/** Decoded after its prompt, since many tokenizers drop the space before a text's first word. */
export function continuation(
  column: TextColumn,
  prompt: readonly number[],
  written: readonly number[],
): string {
  const { decode } = tokenizerOf(column);
  const given = withoutStart(column, prompt);
  const [before, whole] = [decode(given), decode([...given, ...written])];
  return whole.startsWith(before) ? whole.slice(before.length) : decode(written);
}
