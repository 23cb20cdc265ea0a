// How much a column's cells are like sentences.
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/gu;
/** The first letter of a word. Dates, addresses and identifiers have few words or none. */
const WORD = /(?<!\S)[^\s\p{L}\d]*(\p{L})/gu;

export interface Prose {
  /** For each cell, on average. In scripts that have no spaces, two letters count as one. */
  words: number;
  /** The share of the words that start with a capital. */
  capitals: number;
  /** Most of it has spaces between its words. */
  isSpaced: boolean;
}

export function proseOf(texts: readonly string[]): Prose {
  const all = texts.join(' ');
  const firsts = Array.from(all.matchAll(WORD), ([, letter]) => letter);
  const unspaced = (all.match(UNSPACED)?.length ?? 0) / 2;
  return {
    words: Math.max(firsts.length, unspaced) / (texts.length || 1),
    capitals: firsts.filter((letter) => /\p{Lu}/u.test(letter)).length / (firsts.length || 1),
    isSpaced: firsts.length >= unspaced,
  };
}
