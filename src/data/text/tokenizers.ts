// From a text to a column's token numbers, and back.
import type { Tokenizer as HuggingFace } from '@huggingface/tokenizers';
import { requireOwn } from '../../common/package.ts';
import { END, hasOwnIds, SPECIAL_TOKENS, type TextColumn, UNKNOWN } from '../columns.ts';
import { bpeSplitter } from './bpe.ts';
import { ownTokenizer } from './own.ts';

export interface Tokenizer {
  /** With the special tokens: END after each text, or those of a tokenizer that has its own ids. */
  encode(text: string, second?: string): number[];
  decode(ids: ArrayLike<number>): string;
}

interface Scheme {
  split(text: string): string[];
  join(tokens: string[]): string;
}

export function wordsOf(text: string): string[] {
  return text.match(/\S+/g) ?? [];
}

/** For the models that pipe 0.1 stored. This JavaScript port splits some texts wrongly, but they learned from that. */
function huggingFace(json: string): HuggingFace {
  const { Tokenizer } = requireOwn('@huggingface/tokenizers') as { Tokenizer: typeof HuggingFace };
  return new Tokenizer(JSON.parse(json), {});
}

function schemeOf({ tokenizer, merges, separator }: TextColumn): Scheme {
  if (merges) return { split: bpeSplitter(merges), join: (tokens) => tokens.join('') };
  if (!tokenizer)
    return { split: separator ? wordsOf : (text) => [...text], join: (tokens) => tokens.join(separator) };
  const theirs = huggingFace(tokenizer);
  return {
    split: (text) => theirs.tokenize(text),
    join(tokens) {
      const ids = tokens.flatMap((token) => theirs.token_to_id(token) ?? []);
      return ids.length > 0 ? theirs.decode(ids, { clean_up_tokenization_spaces: false }) : '';
    },
  };
}

const made = new WeakMap<TextColumn, Tokenizer>();

export function tokenizerOf(column: TextColumn): Tokenizer {
  if (hasOwnIds(column)) {
    const { split, finish, decode } = ownTokenizer(column);
    return {
      encode: (text, second) => finish((second === undefined ? [text] : [text, second]).map(split)).ids,
      decode,
    };
  }
  const known = made.get(column);
  if (known) return known;
  const { split, join } = schemeOf(column);
  // A literal <pad> in a text is an unknown word, not padding.
  const numbers = new Map(
    column.vocabulary.map((token, id) => [token, id < SPECIAL_TOKENS.length ? UNKNOWN : id]),
  );
  const encode = (text: string): number[] =>
    split(text)
      .map((token) => numbers.get(token) ?? UNKNOWN)
      .concat(END);
  const tokenizer: Tokenizer = {
    encode: (text, second) => (second === undefined ? encode(text) : [...encode(text), ...encode(second)]),
    decode: (ids) => join(Array.from(ids, (id) => column.vocabulary[id])),
  };
  made.set(column, tokenizer);
  return tokenizer;
}

/** With no special token added, and none cut off. */
export function bareTokens(column: TextColumn, text: string): number[] {
  return hasOwnIds(column) ? ownTokenizer(column).split(text) : tokenizerOf(column).encode(text).slice(0, -1);
}
