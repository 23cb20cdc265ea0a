// Texts. The token numbers are stored, and the text too, for models that have another vocabulary.
import { compareText, unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { ints, type NdArray } from '../../tensors/arrays.ts';
import { SPECIAL_TOKENS, type TextColumn } from '../columns.ts';
import type { Texts, Tokens, Value } from '../formats/reader.ts';
import { ownColumnOf } from '../formats/tokens.ts';
import { learnMerges, piecesOf } from '../text/bpe.ts';
import { bareTokens, tokenizerOf, wordsOf } from '../text/tokenizers.ts';
import { type ColumnEncoder, textFromArray, textToArray } from './modality.ts';

type Text = Extract<Value, { kind: 'text' }>;
type Vocabulary = Omit<TextColumn, 'kind'>;

const COUNTED = { characters: (text: string) => text, words: wordsOf, bpe: piecesOf };

function learnVocabulary(tokens: Tokens, counts: ReadonlyMap<string, number>): Vocabulary {
  if (tokens.type === 'pretrained' || tokens.type === 'huggingFace') return ownColumnOf(tokens) as Vocabulary;
  if (tokens.type === 'bpe') {
    const start = [...SPECIAL_TOKENS, ...unique([...counts.keys()].join('')).sort()];
    if (start.length > tokens.size) {
      throw new UserError(
        `The text's characters and the special tokens are ${start.length} already, so a \`size\` of ${tokens.size} cannot be kept. Raise it.`,
      );
    }
    const merges = learnMerges(counts, tokens.size - start.length);
    return {
      vocabulary: unique([...start, ...merges.map((merge) => merge.join(''))]),
      separator: ' ',
      merges,
    };
  }
  const { size = Number.POSITIVE_INFINITY, minCount = 1 } = tokens;
  const commonest = [...counts]
    .filter(([token, count]) => count >= minCount && !SPECIAL_TOKENS.includes(token))
    .sort((a, b) => b[1] - a[1] || compareText(a[0], b[0]))
    .slice(0, size - SPECIAL_TOKENS.length);
  return {
    vocabulary: [...SPECIAL_TOKENS, ...commonest.map(([token]) => token).sort()],
    separator: tokens.type === 'words' ? ' ' : '',
  };
}

export function textEncoder({ tokens, cell, verbatim, second, block }: Text): ColumnEncoder<Text> {
  const counts = new Map<string, number>();
  const pair = second === undefined ? undefined : 'joined';
  let learned: TextColumn | undefined;
  const column = (): TextColumn => {
    learned ??= {
      kind: 'text',
      ...learnVocabulary(tokens, counts),
      cell,
      verbatim,
      pair,
      block: block?.length,
    };
    return learned;
  };
  return {
    fit(value) {
      if (tokens.type === 'huggingFace' || tokens.type === 'pretrained') return;
      for (const text of [value.text, value.second ?? '']) {
        for (const token of COUNTED[tokens.type](text)) {
          const count = counts.get(token);
          // A new key is copied, or it would keep alive the whole piece of the file that it was cut from.
          counts.set(count ? token : Buffer.from(token).toString(), (count ?? 0) + 1);
        }
      }
    },
    encode({ text, second, words, block: piece }, { name }) {
      if ((second !== undefined) !== (pair !== undefined))
        throw new UserError(`${name} has ${pair ? 'one text' : 'two texts'}, unlike the first sample.`);
      const ids =
        piece?.ids ?? (block ? bareTokens(column(), text) : tokenizerOf(column()).encode(text, second));
      const texts = (second === undefined ? [text] : [text, second]).map(textToArray);
      const wordLengths = words
        ? [
            ints(
              [words.length],
              words.map(({ length }) => length),
            ),
          ]
        : [];
      return [ints([ids.length], ids), ...texts, ...wordLengths];
    },
    column,
  };
}

export function storedText(stored: readonly NdArray[]): string {
  return textFromArray(stored[1]);
}

export function storedTexts(stored: readonly NdArray[]): Texts {
  const [text, last] = [storedText(stored), stored[2]];
  if (last?.dtype !== 'int32') return { text, second: last && textFromArray(last) };
  let end = -1;
  const words = Array.from(last.values, (length: number) => {
    end += length + 1;
    return text.slice(end - length, end);
  });
  return { text, words };
}
