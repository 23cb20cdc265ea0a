// Beam search, over any function that scores the next token. A beam of 1 is greedy decoding, or sampling.
import { unique } from '../../common/collections.ts';
import { type Random, randomStream } from '../../common/random.ts';
import { drawToken, type Sampling } from './sampling.ts';

export interface Search {
  beam: number;
  /** No end token comes before this many tokens, or before this many with those of the prompt. */
  minLength: number;
  minWithPrompt?: number;
  lengthPenalty: number;
  /** Each of these tokens ends a text. */
  ends: readonly number[];
  /** These are never written. */
  banned: readonly number[];
  /** A text of the greatest length still gets an end token, and that token's score. */
  mustEnd: boolean;
  /** As in transformers. fairseq's rule is `true`: a sample is done once `beam` texts have ended. */
  earlyStopping: boolean | 'never';
  /** Lowers the scores of the tokens that the text has already. */
  repetitionPenalty?: number;
  /** No run of this many tokens occurs twice. */
  noRepeatSize?: number;
  sampling?: Sampling;
}

/** A sample to write for. */
export interface Prompt {
  /** Its place in the data, which names its draws. */
  number: number;
  tokens: readonly number[];
  /** The most tokens to write. */
  maxLength: number;
}

/** One more token for the text whose scores were the `parent`th of the last call. */
export interface Extension {
  parent: number;
  token: number;
}

/** Gives the next token's scores for each of these texts. The search may change them. */
export type NextTokens = (texts: readonly Extension[]) => Promise<Float32Array[]>;

interface Hypothesis {
  tokens: number[];
  score: number;
}

type Candidate = Hypothesis & Extension;

interface Beam {
  prompt: Prompt;
  random: Random;
  /** Each with the scores of its next token, and their place in the last call. */
  open: (Hypothesis & { place: number })[];
  /** The best first. */
  finished: Hypothesis[];
}

const NEVER = Number.NEGATIVE_INFINITY;

/** The tokens that would repeat a run of `size`. */
function repeating(text: readonly number[], size: number): number[] {
  const start = text.slice(text.length - size + 1);
  return text.filter(
    (_, at) => at >= size - 1 && start.every((token, k) => token === text[at - size + 1 + k]),
  );
}

function applyRules(scores: Float32Array, written: readonly number[], prompt: Prompt, search: Search): void {
  const { ends, banned, repetitionPenalty = 1, noRepeatSize, minWithPrompt = 0 } = search;
  if (written.length === prompt.maxLength) {
    const end = scores[ends[0]];
    scores.fill(NEVER)[ends[0]] = end;
    return;
  }
  const text = [...prompt.tokens, ...written];
  for (const token of repetitionPenalty === 1 ? [] : unique(text))
    scores[token] *= scores[token] < 0 ? repetitionPenalty : 1 / repetitionPenalty;
  const isShort = written.length < search.minLength || text.length < minWithPrompt;
  for (const token of [
    ...banned,
    ...(isShort ? ends : []),
    ...(noRepeatSize ? repeating(text, noRepeatSize) : []),
  ])
    scores[token] = NEVER;
}

/** The `wanted` best hypotheses that are one token longer, the best first. */
function bestExtensions(open: Beam['open'], scores: readonly Float32Array[], wanted: number): Candidate[] {
  const best: { from: Beam['open'][number]; token: number; score: number }[] = [];
  let worst = NEVER;
  for (const from of open) {
    const next = scores[from.place];
    for (let token = 0; token < next.length; token++) {
      const score = from.score + next[token];
      if (!(score > worst)) continue;
      best.splice(best.findLastIndex((each) => each.score >= score) + 1, 0, { from, token, score });
      best.length = Math.min(best.length, wanted);
      if (best.length === wanted) worst = best[wanted - 1].score;
    }
  }
  return best.map(({ from, token, score }) => ({
    tokens: [...from.tokens, token],
    score,
    parent: from.place,
    token,
  }));
}

function candidatesOf(
  { open, prompt, random }: Beam,
  scores: readonly Float32Array[],
  search: Search,
): Candidate[] {
  for (const { place, tokens } of open) applyRules(scores[place], tokens, prompt, search);
  // Enough that `beam` of them go on, however many end.
  if (!search.sampling) return bestExtensions(open, scores, (1 + search.ends.length) * search.beam);
  return open.map(({ place, tokens }) => {
    const token = drawToken(scores[place], search.sampling as Sampling, random);
    return { tokens: [...tokens, token], score: 0, parent: place, token };
  });
}

/** Whether `best`, which has not ended, might yet replace one of the texts that have. */
function mayImprove(best: Hypothesis, { finished, prompt }: Beam, search: Search): boolean {
  const { beam, earlyStopping, lengthPenalty } = search;
  if (finished.length < beam) return true;
  if (earlyStopping === true || beam === 1) return false;
  const length = earlyStopping === 'never' && lengthPenalty > 0 ? prompt.maxLength : best.tokens.length;
  return best.score / length ** lengthPenalty > finished[beam - 1].score;
}

/** Adds the texts that end here to `finished`, which only the best `beam` candidates may. Gives those that go on. */
function advance(state: Beam, candidates: readonly Candidate[], search: Search): Candidate[] {
  const { beam, ends, lengthPenalty, mustEnd } = search;
  const hasEnded = ({ token, tokens }: Candidate): boolean =>
    ends.includes(token) || (!mustEnd && tokens.length === state.prompt.maxLength);
  for (const { tokens, token, score } of candidates.slice(0, beam).filter(hasEnded)) {
    state.finished.push({
      tokens: ends.includes(token) ? tokens.slice(0, -1) : tokens,
      score: score / tokens.length ** lengthPenalty,
    });
  }
  state.finished.sort((a, b) => b.score - a.score);
  const open = candidates.filter((each) => !hasEnded(each)).slice(0, beam);
  return open.length > 0 && mayImprove(open[0], state, search) ? open : [];
}

/** The best text for each prompt, without its end token. `first` has the scores of the token after each prompt. */
export async function beamSearch(
  prompts: readonly Prompt[],
  search: Search,
  first: Float32Array[],
  next: NextTokens,
): Promise<number[][]> {
  const beams = prompts.map(
    (prompt, place): Beam => ({
      prompt,
      random: randomStream(search.sampling?.seed ?? 0, 'decode', prompt.number),
      open: [{ tokens: [], score: 0, place }],
      finished: [],
    }),
  );
  for (let scores = first; ; ) {
    const texts: Candidate[] = [];
    for (const state of beams) {
      const open = advance(state, candidatesOf(state, scores, search), search);
      state.open = open.map((each) => ({ ...each, place: texts.push(each) - 1 }));
    }
    // A model whose scores are NaN finishes no text.
    if (texts.length === 0) return beams.map(({ finished }) => finished[0]?.tokens ?? []);
    scores = await next(texts);
  }
}
