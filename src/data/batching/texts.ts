// The rows of token numbers that a text becomes for each task, and their padding.
import { range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import { below, type Random, shuffled } from '../../common/random.ts';
import { type NdArray, type NdArrays, zeros } from '../../tensors/arrays.ts';
import { hasOwnIds, NO_TOKEN, type OwnColumn, PAD, paddingOf, START, type TextColumn } from '../columns.ts';
import type { Texts } from '../formats/reader.ts';
import { ownTokenizer } from '../text/own.ts';
import { tokenizerOf } from '../text/tokenizers.ts';

/** One sample's part of a batch, before padding. */
export interface TokenRows {
  /** By their names in the batch. */
  rows: Record<string, ArrayLike<number>>;
  isTruncated?: boolean;
}

/** Every length is a compiled graph of its own, so text is padded to one of four lengths in each doubling. */
export function bucketLength(length: number): number {
  const step = Math.max(4, 2 ** (Math.ceil(Math.log2(length)) - 3));
  return Math.ceil(length / step) * step;
}

function longestOf(rows: readonly ArrayLike<number>[]): number {
  return rows.reduce((longest, row) => Math.max(longest, row.length), 1);
}

export function padRows(
  rows: readonly ArrayLike<number>[],
  padding = PAD,
  width = bucketLength(longestOf(rows)),
): NdArray {
  const padded = zeros([rows.length, width], 'int32');
  (padded.values as Int32Array).fill(padding);
  for (const [index, row] of rows.entries()) padded.values.set(row, index * width);
  return padded;
}

/** Pads all the rows of these samples to one width. */
export function padded(column: TextColumn, samples: readonly TokenRows[]): NdArrays {
  const longest = longestOf(samples.flatMap(({ rows }) => Object.values(rows)));
  const width = Math.min(bucketLength(longest), column.own?.maxLength ?? Number.POSITIVE_INFINITY);
  const arrays = Object.keys(samples[0].rows).map((name) => {
    const rows = samples.map((sample) => sample.rows[name]);
    return [name, padRows(rows, name === 'segments' ? 0 : paddingOf(column), width)];
  });
  return Object.fromEntries(arrays);
}

/** What an encoder reads: `tokens`, and for a pair `segments` or `second`. */
export function inputRows(column: TextColumn, { text, second }: Texts): TokenRows {
  if (!hasOwnIds(column)) return { rows: { tokens: tokenizerOf(column).encode(text, second) } };
  const { split, finish } = ownTokenizer(column);
  if (second !== undefined && column.pair === 'apart') {
    const [one, other] = [text, second].map((each) => finish([split(each)]));
    return {
      rows: { tokens: one.ids, second: other.ids },
      isTruncated: one.isTruncated || other.isTruncated,
    };
  }
  const { ids, segments, isTruncated } = finish((second === undefined ? [text] : [text, second]).map(split));
  return { rows: second === undefined ? { tokens: ids } : { tokens: ids, segments }, isTruncated };
}

/** A batch of a model's text input, as training makes it. */
export function textBatch(column: TextColumn, texts: readonly Texts[]): NdArrays {
  return padded(
    column,
    texts.map((each) => inputRows(column, each)),
  );
}

/** `firsts` has for each token the number of the word that it starts, or -1. */
export function wordRows(column: OwnColumn, words: readonly string[]): TokenRows & { firsts: number[] } {
  const { splitWords, finish } = ownTokenizer(column);
  const pieces = splitWords(words);
  const starts = pieces.flatMap((ids, word) => ids.map((_, at) => (at === 0 ? word : -1)));
  const { ids, places, isTruncated } = finish([pieces.flat()]);
  return { rows: { tokens: ids }, firsts: places.map((place) => starts[place] ?? -1), isTruncated };
}

/** Each word's tag is scored at its first token. */
export function taggedRows(column: OwnColumn, words: readonly string[], tags: readonly number[]): TokenRows {
  if (words.length !== tags.length)
    throw new UserError(`A text has ${counted(words.length, 'word')}, but ${counted(tags.length, 'tag')}.`);
  const { rows, firsts, isTruncated } = wordRows(column, words);
  return { rows: { ...rows, targets: firsts.map((word) => tags[word] ?? NO_TOKEN) }, isTruncated };
}

/** What a decoder is to write, and what it reads meanwhile. */
export function decoderRows(ids: ArrayLike<number>, start = START): TokenRows {
  return { rows: { targets: ids, previous: [start, ...Array.from(ids)].slice(0, -1) } };
}

/** For the decoder of a pretrained model that has an encoder too. */
export function targetRows(column: OwnColumn, { text }: Texts): TokenRows {
  const { split, finish } = ownTokenizer(column);
  const { ids, isTruncated } = finish([split(text)]);
  return { ...decoderRows(ids, column.own.start), isTruncated };
}

/** Each token but the first is predicted from those before it. */
export function causalRows(column: OwnColumn, { text }: Texts): TokenRows {
  const { split, finish } = ownTokenizer(column);
  const { ids, isTruncated } = finish([split(text)]);
  return { rows: { previous: ids.slice(0, -1), targets: ids.slice(1) }, isTruncated };
}

/** Only the completion and an end token are scored. If both do not fit, the prompt loses its start. */
export function completionRows(column: OwnColumn, prompt: Texts, completion: Texts): TokenRows {
  const { split, opening, special } = ownTokenizer(column);
  const { maxLength = Number.POSITIVE_INFINITY } = column.own;
  const end = special('eos');
  if (end === undefined)
    throw new UserError(
      'The tokenizer has no `eos_token`, so the model cannot learn where a completion ends.',
    );
  const [asked, answer] = [split(prompt.text), [...split(completion.text), end]];
  const kept = Math.min(asked.length, Math.max(1, maxLength - opening.length - answer.length));
  const context = [...opening, ...asked.slice(asked.length - kept)];
  const ids = [...context, ...answer].slice(0, maxLength);
  return {
    rows: {
      previous: ids.slice(0, -1),
      targets: ids.map((id, at) => (at < context.length ? NO_TOKEN : id)).slice(1),
    },
    isTruncated: ids.length < opening.length + asked.length + answer.length,
  };
}

/** BERT's rule: of the chosen tokens, 80% become the mask token, 10% a random one, and 10% stay. */
export function maskedRows(column: OwnColumn, share: number, texts: Texts, random: Random): TokenRows {
  const { special, isSpecial } = ownTokenizer(column);
  const mask = special('mask');
  if (mask === undefined)
    throw new UserError('The tokenizer has no `mask_token`, so no token can be masked.');
  const { rows, isTruncated } = inputRows(column, texts);
  const tokens = Array.from(rows.tokens);
  const targets = tokens.map(() => NO_TOKEN);
  const places = range(tokens.length).filter((at) => !isSpecial(tokens[at]));
  for (const at of shuffled(random, places).slice(0, Math.max(1, Math.round(share * places.length)))) {
    targets[at] = tokens[at];
    const draw = random();
    if (draw < 0.9) tokens[at] = draw < 0.8 ? mask : below(random, column.own.size);
  }
  return { rows: { ...rows, tokens, targets }, isTruncated };
}
