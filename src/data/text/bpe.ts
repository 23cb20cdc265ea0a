// Byte-pair encoding over characters (Sennrich et al., 2016). A word takes the space before it, so no text is lost.
import { LRUCache } from 'lru-cache';
import { remember } from '../../common/collections.ts';

export type Merge = [left: string, right: string];

/** No token spans two of these pieces. Their length is bounded, since merging takes quadratic time. */
const PIECES = / ?[\p{L}\p{M}]{1,64}| ?\p{N}{1,64}| ?[^\s\p{L}\p{M}\p{N}]{1,64}|\s/gu;

export function piecesOf(text: string): string[] {
  return text.match(PIECES) ?? [];
}

function keyOf(left: string, right: string): string {
  return `${left.length}:${left}${right}`;
}

function merged(symbols: readonly string[], [left, right]: Merge): string[] {
  const result: string[] = [];
  for (let at = 0; at < symbols.length; at++) {
    const isPair = symbols[at] === left && symbols[at + 1] === right;
    result.push(isPair ? left + symbols[++at] : symbols[at]);
  }
  return result;
}

interface Word {
  symbols: string[];
  count: number;
}

interface Pair {
  key: string;
  merge: Merge;
  count: number;
  words: Set<Word>;
}

/** Joins the commonest pair of neighbours, again and again, while any occurs twice. */
export function learnMerges(counts: ReadonlyMap<string, number>, most: number): Merge[] {
  const pairs = new Map<string, Pair>();
  // Only the pairs that have reached `floor` are searched, until none is left above it.
  let contenders = new Set<Pair>();
  let floor = Number.POSITIVE_INFINITY;

  function tally(word: Word, sign: 1 | -1): void {
    for (let at = 1; at < word.symbols.length; at++) {
      const merge: Merge = [word.symbols[at - 1], word.symbols[at]];
      const key = keyOf(...merge);
      const pair = remember(pairs, key, () => ({ key, merge, count: 0, words: new Set<Word>() }));
      pair.count += sign * word.count;
      pair.words[sign > 0 ? 'add' : 'delete'](word);
      if (pair.count >= floor) contenders.add(pair);
    }
  }

  function commonest(among: Iterable<Pair>): Pair | undefined {
    let best: Pair | undefined;
    for (const pair of among) {
      if (!best || pair.count > best.count || (pair.count === best.count && pair.key < best.key)) best = pair;
    }
    return best;
  }

  for (const [piece, count] of counts) tally({ symbols: [...piece], count }, 1);
  const merges: Merge[] = [];
  while (merges.length < most) {
    let best = commonest(contenders);
    if (!best || best.count < floor) {
      best = commonest(pairs.values());
      floor = 0.8 * (best?.count ?? 0);
      contenders = new Set([...pairs.values()].filter(({ count }) => count >= floor));
    }
    if (!best || best.count < 2) break;
    merges.push(best.merge);
    for (const word of [...best.words]) {
      tally(word, -1);
      word.symbols = merged(word.symbols, best.merge);
      tally(word, 1);
    }
  }
  return merges;
}

export function bpeSplitter(merges: readonly Merge[]): (text: string) => string[] {
  const ranks = new Map(merges.map((merge, rank) => [keyOf(...merge), rank] as const).reverse());

  function split(piece: string): string[] {
    for (let symbols = [...piece]; ; ) {
      const rank = Math.min(
        ...symbols.slice(1).map((right, at) => ranks.get(keyOf(symbols[at], right)) ?? merges.length),
      );
      if (rank >= merges.length) return symbols;
      symbols = merged(symbols, merges[rank]);
    }
  }

  const cache = new LRUCache<string, string[]>({ max: 100_000, memoMethod: split });
  return (text) => piecesOf(text).flatMap((piece) => cache.memo(piece));
}
