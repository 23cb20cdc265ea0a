// Beam search, over any function that scores the next token. A beam of 1 is greedy decoding.
import * as z from 'zod';
import { range } from '../../common/collections.ts';
import { count, countFromZero, nonNegative, withShorthand } from '../../common/schema.ts';
import { END, PAD, START } from '../../data/columns.ts';
import { type NdArray, rowOf } from '../../tensors/arrays.ts';

/** As in fairseq. Without a minimum, the empty text often scores best. */
export const MIN_LENGTH = 1;

export const searchOptions = withShorthand(
  'beam',
  z
    .strictObject({
      beam: count.default(1).describe('The search keeps this many texts at a time. 1 is greedy decoding.'),
      minLength: countFromZero.default(MIN_LENGTH).describe('A text has at least this many tokens.'),
      maxLength: count.optional().describe('A text has at most this many tokens.'),
      lengthPenalty: nonNegative
        .default(1)
        .describe("A text's score is divided by its length to this power."),
    })
    .refine(({ beam, lengthPenalty }) => beam > 1 || lengthPenalty === 1, {
      path: ['lengthPenalty'],
      error: 'chooses among the texts of a `beam`, which is 1. Widen it.',
    })
    .refine(({ minLength, maxLength = minLength }) => minLength <= maxLength, {
      path: ['minLength'],
      error: 'must be at most `maxLength`.',
    }),
);

export type Search = Required<z.output<typeof searchOptions>>;

/** Takes `beam` prefixes for each of the samples, all of one length. Gives [prefixes, tokens] log-probabilities. */
export type NextTokens = (prefixes: readonly number[][], samples: readonly number[]) => Promise<NdArray>;

interface Hypothesis {
  tokens: number[];
  score: number;
}

interface Beam {
  open: Hypothesis[];
  finished: Hypothesis[];
}

/** The `wanted` best hypotheses that are one token longer, the best first. */
function extensions(
  open: readonly Hypothesis[],
  scoresOf: (index: number) => ArrayLike<number>,
  wanted: number,
  isAllowed: (token: number) => boolean,
): Hypothesis[] {
  const best: { parent: Hypothesis; token: number; score: number }[] = [];
  for (const [index, parent] of open.entries()) {
    const scores = scoresOf(index);
    for (let token = 0; token < scores.length; token++) {
      const score = parent.score + scores[token];
      if (!isAllowed(token) || (best.length === wanted && !(score > best[wanted - 1].score))) continue;
      best.splice(best.findLastIndex((each) => each.score >= score) + 1, 0, { parent, token, score });
      best.length = Math.min(best.length, wanted);
    }
  }
  return best.map(({ parent, token, score }) => ({ tokens: [...parent.tokens, token], score }));
}

/** As in fairseq: a text may end only among the best `beam` extensions, and a sample is done once `beam` texts have. */
function advance(
  { finished }: Beam,
  candidates: readonly Hypothesis[],
  { beam, lengthPenalty }: Search,
): Beam {
  const hasEnded = ({ tokens }: Hypothesis): boolean => tokens[tokens.length - 1] === END;
  const normalised = ({ tokens, score }: Hypothesis): Hypothesis => ({
    tokens: tokens.slice(0, -1),
    score: score / tokens.length ** lengthPenalty,
  });
  const all = [...finished, ...candidates.slice(0, beam).filter(hasEnded).map(normalised)];
  return {
    finished: all,
    open: all.length >= beam ? [] : candidates.filter((each) => !hasEnded(each)).slice(0, beam),
  };
}

/** The best text for each sample, without its end token. */
export async function beamSearch(samples: number, search: Search, next: NextTokens): Promise<number[][]> {
  const { beam, minLength, maxLength } = search;
  const beams: Beam[] = range(samples).map(() => ({ open: [{ tokens: [], score: 0 }], finished: [] }));
  for (let length = 0, active = range(samples); active.length > 0; length++) {
    const isAllowed = (token: number): boolean =>
      token === END ? length >= minLength : length < maxLength && token !== PAD && token !== START;
    const filler = Array(length).fill(PAD);
    const prefixes = active.flatMap((sample) =>
      range(beam).map((index) => beams[sample].open[index]?.tokens ?? filler),
    );
    const scores = await next(prefixes, active);
    for (const [place, sample] of active.entries()) {
      const scoresOf = (index: number): ArrayLike<number> => rowOf(scores, place * beam + index);
      const candidates = extensions(beams[sample].open, scoresOf, 2 * beam, isAllowed);
      beams[sample] = advance(beams[sample], candidates, search);
    }
    active = active.filter((sample) => beams[sample].open.length > 0);
  }
  return beams.map(
    ({ finished }) => finished.reduce((best, each) => (each.score > best.score ? each : best)).tokens,
  );
}
