// How a model writes: what its user asks for, completed by the model's own rules.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import {
  check,
  count,
  countFromZero,
  nonNegative,
  oneOrMany,
  positive,
  sentenceOf,
  withShorthand,
} from '../../common/schema.ts';
import { END, hasOwnIds, PAD, START, type TextColumn } from '../../data/columns.ts';
import { ownTokenizer } from '../../data/text/own.ts';
import type { Definition } from '../../models/definition.ts';
import type { Search } from './beam-search.ts';

const fields = z.strictObject({
  beam: count.default(1).describe('The search keeps this many texts at a time. 1 is greedy decoding.'),
  minLength: countFromZero
    .optional()
    .describe("A text has at least this many tokens. Default: 1, or a pretrained model's own."),
  maxLength: count.optional().describe('A text has at most this many tokens, not counting its prompt.'),
  lengthPenalty: nonNegative
    .optional()
    .describe(
      "A text's score is divided by its length to this power. Default: 1, or a pretrained model's own.",
    ),
  sample: z
    .boolean()
    .optional()
    .describe('Draws each token at random, by its probability. `temperature`, `topK` and `topP` imply it.'),
  temperature: positive.optional().describe('Divides the logits before a token is drawn.'),
  topK: count.optional().describe('Draws among this many of the likeliest tokens.'),
  topP: positive
    .max(1)
    .optional()
    .describe('Draws among the fewest of the likeliest tokens whose probabilities add up to this.'),
  seed: countFromZero.optional().describe('Names the draws. Default: 0.'),
  promptLength: count
    .optional()
    .describe('For data of only texts: the model is given this many tokens of each, and writes the rest.'),
});

export type DecodeOptions = z.output<typeof fields>;

/** Whoever decodes has chosen a `maxLength`. */
export type Decoding = DecodeOptions & { maxLength: number };

function hasSamplingOption({ temperature, topK, topP }: DecodeOptions): boolean {
  return (temperature ?? topK ?? topP) !== undefined;
}

const samples = (options: DecodeOptions): boolean => options.sample ?? hasSamplingOption(options);

export const decodeOptions = withShorthand(
  'beam',
  fields
    .refine(({ beam, lengthPenalty = 1 }) => beam > 1 || lengthPenalty === 1, {
      path: ['lengthPenalty'],
      error: 'chooses among the texts of a `beam`, which is 1. Widen it.',
    })
    .refine(({ minLength = 0, maxLength = minLength }) => minLength <= maxLength, {
      path: ['minLength'],
      error: 'must be at most `maxLength`.',
    })
    .refine((options) => options.beam === 1 || !samples(options), {
      path: ['beam'],
      error: 'searches for the best text, and sampling draws one at random. Choose one of them.',
    })
    .refine((options) => samples(options) || !hasSamplingOption(options), {
      path: ['sample'],
      error: 'is false, so `temperature`, `topK` and `topP` would do nothing.',
    })
    .refine((options) => samples(options) || options.seed === undefined, {
      path: ['seed'],
      error: 'is for sampling. Ask for that with `sample`, `temperature`, `topK` or `topP`.',
    }),
);

type Rules = Omit<Search, 'beam' | 'sampling'> & Pick<DecodeOptions, 'temperature' | 'topK' | 'topP'>;

/** Without a minimum length, the empty text often scores best. */
const FAIRSEQ: Rules = {
  minLength: 1,
  lengthPenalty: 1,
  ends: [END],
  banned: [PAD, START],
  mustEnd: true,
  earlyStopping: true,
};

const tokenIds = oneOrMany(countFromZero, 0).default([]);

const generationConfig = z.looseObject({
  eos_token_id: tokenIds,
  suppress_tokens: tokenIds,
  min_length: countFromZero.optional(),
  min_new_tokens: countFromZero.optional(),
  length_penalty: z.number().default(1),
  early_stopping: z.union([z.boolean(), z.literal('never')]).default(false),
  repetition_penalty: positive.optional(),
  no_repeat_ngram_size: countFromZero.optional(),
  temperature: nonNegative.optional(),
  top_k: countFromZero.optional(),
  top_p: positive.optional(),
});

/** These would change what transformers writes, even greedily. Each is listed with the value that does nothing. */
const UNSUPPORTED: Record<string, number | undefined> = {
  bad_words_ids: undefined,
  begin_suppress_tokens: undefined,
  encoder_no_repeat_ngram_size: 0,
  encoder_repetition_penalty: 1,
  exponential_decay_length_penalty: undefined,
  force_words_ids: undefined,
  forced_bos_token_id: undefined,
  forced_eos_token_id: undefined,
  guidance_scale: 1,
  sequence_bias: undefined,
  stop_strings: undefined,
};

/** As transformers reads them. Older checkpoints have them in their config.json. */
function upstreamRules({ upstream = {}, arch }: Definition): Rules {
  const file = upstream['generation_config.json'] ? 'generation_config.json' : 'config.json';
  const entries = Object.entries(upstream[file] ? JSON.parse(upstream[file]) : (arch.family ?? {}));
  const given = entries.filter(([, value]) => value !== null);
  const [name] = given.find(([each, value]) => each in UNSUPPORTED && value !== UNSUPPORTED[each]) ?? [];
  if (name)
    throw new UserError(
      `The model's ${file} sets \`${name}\`, which pipe cannot follow. Remove it from a copy of the model's folder.`,
    );
  const checked = check(generationConfig, Object.fromEntries(given));
  if (checked.complaints) throw new UserError(`In the model's ${file}: ${sentenceOf(checked.complaints[0])}`);
  const config = checked.value;
  return {
    minLength: config.min_new_tokens ?? 0,
    minWithPrompt: config.min_new_tokens === undefined ? config.min_length : undefined,
    lengthPenalty: config.length_penalty,
    ends: config.eos_token_id,
    banned: config.suppress_tokens,
    mustEnd: false,
    earlyStopping: config.early_stopping,
    repetitionPenalty: config.repetition_penalty,
    noRepeatSize: config.no_repeat_ngram_size,
    temperature: config.temperature || undefined,
    topK: config.top_k || undefined,
    topP: config.top_p,
  };
}

/** A model with a pretrained tokenizer follows the rules of transformers, and any other those of fairseq. */
export function searchOf(options: DecodeOptions, definition: Definition, targets: TextColumn): Search {
  const { temperature, topK, topP, ...rules } = targets.own ? upstreamRules(definition) : FAIRSEQ;
  const ends =
    hasOwnIds(targets) && rules.ends.length === 0
      ? [ownTokenizer(targets).special('eos') ?? []].flat()
      : rules.ends;
  const sampling = {
    temperature: options.temperature ?? temperature ?? 1,
    topK: options.topK ?? topK,
    topP: options.topP ?? topP,
    seed: options.seed ?? 0,
  };
  return {
    ...rules,
    ends,
    beam: options.beam,
    minLength: options.minLength ?? rules.minLength,
    minWithPrompt: options.minLength === undefined ? rules.minWithPrompt : undefined,
    lengthPenalty: options.lengthPenalty ?? rules.lengthPenalty,
    sampling: samples(options) ? sampling : undefined,
  };
}
