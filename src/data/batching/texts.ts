// The rows of token numbers that texts become for each task.
import { range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import { below, type Random, shuffled } from '../../common/random.ts';
import type { NdArrays } from '../../tensors/arrays.ts';
import { END, hasOwnIds, NO_TOKEN, type OwnColumn, START, type TextColumn } from '../columns.ts';
import type { Texts } from '../formats/reader.ts';
import { ownTokenizer } from '../text/own.ts';
import { bareTokens, tokenizerOf } from '../text/tokenizers.ts';
import { type OnTruncated, padded, type TokenRows } from './padding.ts';

/** The ids of each sample's one or two texts. One call for a whole batch is much faster than one for each text. */
function splitAll(column: OwnColumn, samples: readonly Texts[]): number[][][] {
  const texts = samples.map(({ text, second }) => (second === undefined ? [text] : [text, second]));
  const all = ownTokenizer(column).splitEach(texts.flat());
  return texts.map(({ length }) => all.splice(0, length));
}

/** What an encoder reads: `tokens`, and for a pair `segments` or `second`. */
export function inputRows(column: TextColumn, samples: readonly Texts[]): TokenRows[] {
  if (!hasOwnIds(column))
    return samples.map(({ text, second }) => ({
      rows: { tokens: tokenizerOf(column).encode(text, second) },
    }));
  const { finish, special } = ownTokenizer(column);
  // Attention needs a token to attend to, and some tokenizers add none to an empty text.
  const filled = (ids: number[]): number[] => (ids.length > 0 ? ids : [special('eos') ?? 0]);
  return splitAll(column, samples).map((texts): TokenRows => {
    if (texts.length === 2 && column.pair === 'apart') {
      const [one, other] = texts.map((each) => finish([each]));
      const rows = { tokens: filled(one.ids), second: filled(other.ids) };
      return { rows, isTruncated: one.isTruncated || other.isTruncated };
    }
    const { ids, segments, isTruncated } = finish(texts);
    return { rows: { tokens: filled(ids), ...(texts.length === 2 && { segments }) }, isTruncated };
  });
}

/** A batch of a model's text input, as training makes it. */
export function textBatch(column: TextColumn, texts: readonly Texts[], onTruncated?: OnTruncated): NdArrays {
  return padded(column, inputRows(column, texts), onTruncated);
}

/** `firsts` has for each token the number of the word that it starts, or -1. */
export function wordRows(column: TextColumn, words: readonly string[]): TokenRows & { firsts: number[] } {
  const pieces = hasOwnIds(column)
    ? ownTokenizer(column).splitWords(words)
    : words.map((word, at) => bareTokens(column, at > 0 ? ` ${word}` : word));
  const starts = pieces.flatMap((ids, word) => ids.map((_, at) => (at === 0 ? word : -1)));
  if (!hasOwnIds(column)) return { rows: { tokens: [...pieces.flat(), END] }, firsts: [...starts, -1] };
  const { ids, places, isTruncated } = ownTokenizer(column).finish([pieces.flat()]);
  return { rows: { tokens: ids }, firsts: places.map((place) => starts[place] ?? -1), isTruncated };
}

/** Each word's tag is scored at its first token. */
export function taggedRows(column: TextColumn, words: readonly string[], tags: readonly number[]): TokenRows {
  if (words.length !== tags.length)
    throw new UserError(`A text has ${counted(words.length, 'word')}, but ${counted(tags.length, 'tag')}.`);
  const { rows, firsts, isTruncated } = wordRows(column, words);
  return { rows: { ...rows, targets: firsts.map((word) => tags[word] ?? NO_TOKEN) }, isTruncated };
}

/** What a decoder is to write, and what it reads meanwhile. */
export function decoderRows(ids: ArrayLike<number>, start = START): TokenRows {
  return { rows: { targets: ids, previous: [start, ...Array.from(ids)].slice(0, -1) } };
}

/** For the decoder of a model that has an encoder too. */
export function targetRows(column: TextColumn, samples: readonly Texts[]): TokenRows[] {
  if (!hasOwnIds(column)) return samples.map(({ text }) => decoderRows(tokenizerOf(column).encode(text)));
  const { finish, special } = ownTokenizer(column);
  const end = special('eos');
  const ending = end === undefined || finish([[]]).ids.at(-1) === end ? [] : [end];
  return splitAll(column, samples).map(([text]) => {
    const { ids, isTruncated } = finish([[...text, ...ending]]);
    return { ...decoderRows(ids, column.own.start), isTruncated };
  });
}

/** A block of running text has no special tokens. Its last token is only predicted. */
export function blockRows({ own }: TextColumn, ids: ArrayLike<number>): TokenRows {
  const kept = Array.from(ids).slice(0, (own?.maxLength ?? ids.length) + 1);
  return {
    rows: { previous: kept.slice(0, -1), targets: kept.slice(1) },
    isTruncated: kept.length < ids.length,
  };
}

/** Each token but the first is predicted from those before it. */
export function causalRows(column: OwnColumn, samples: readonly Texts[]): TokenRows[] {
  return splitAll(column, samples).map((texts) => {
    const { ids, isTruncated } = ownTokenizer(column).finish(texts);
    return { rows: { previous: ids.slice(0, -1), targets: ids.slice(1) }, isTruncated };
  });
}

/**
 * Each sample is a prompt and, as its `second`, a completion. Only that and an end token are scored.
 * If both do not fit, the prompt loses its start.
 */
export function completionRows(column: OwnColumn, samples: readonly Texts[]): TokenRows[] {
  const { opening, special } = ownTokenizer(column);
  const { maxLength = Number.POSITIVE_INFINITY } = column.own;
  const end = special('eos');
  if (end === undefined)
    throw new UserError(
      'The tokenizer has no `eos_token`, so the model cannot learn where a completion ends.',
    );
  return splitAll(column, samples).map(([prompt, completion]) => {
    const answer = [...completion, end];
    const kept = Math.min(prompt.length, Math.max(1, maxLength - opening.length - answer.length));
    const given = [...opening, ...prompt.slice(prompt.length - kept)];
    const context = given.length > 0 ? given : [special('bos') ?? end];
    const ids = [...context, ...answer].slice(0, maxLength);
    const targets = ids.map((id, at) => (at < context.length ? NO_TOKEN : id)).slice(1);
    const isTruncated = kept < prompt.length || context.length + answer.length > maxLength;
    return { rows: { previous: ids.slice(0, -1), targets }, isTruncated };
  });
}

/** BERT's rule: of the chosen tokens, 80% become the mask token, 10% a random one, and 10% stay. */
export function maskedRows(
  column: OwnColumn,
  share: number,
  samples: readonly Texts[],
  randomFor: (row: number) => Random,
): TokenRows[] {
  const { special, isSpecial } = ownTokenizer(column);
  const mask = special('mask');
  if (mask === undefined)
    throw new UserError('The tokenizer has no `mask_token`, so no token can be masked.');
  return inputRows(column, samples).map(({ rows, isTruncated }, row) => {
    const random = randomFor(row);
    const tokens = Array.from(rows.tokens);
    const targets = tokens.map(() => NO_TOKEN);
    const places = range(tokens.length).filter((at) => !isSpecial(tokens[at]));
    for (const at of shuffled(random, places).slice(0, Math.max(1, Math.round(share * places.length)))) {
      targets[at] = tokens[at];
      const draw = random();
      if (draw < 0.9) tokens[at] = draw < 0.8 ? mask : below(random, column.own.size);
    }
    return { rows: { ...rows, tokens, targets }, isTruncated };
  });
}
