// What pipe reads of a tokenizer.json and a tokenizer_config.json, and how older files become the former.
import * as z from 'zod';
import { isPlainObject } from '../../common/identity.ts';
import { textColumnSchema } from '../columns.ts';

const flags = {
  single_word: z.boolean().default(false),
  lstrip: z.boolean().default(false),
  rstrip: z.boolean().default(false),
  normalized: z.boolean().default(false),
  special: z.boolean().default(true),
};

/** A token that is found in a text before the rest is split. */
const addedToken = z.object({ content: z.string(), ...flags });
const namedToken = z.union([z.string(), addedToken]);

export type AddedToken = z.output<typeof addedToken>;
export type NamedToken = z.output<typeof namedToken>;

export function asAddedToken(token: NamedToken): AddedToken {
  return typeof token === 'string' ? addedToken.parse({ content: token }) : token;
}

export type TemplatePiece = Partial<Record<'SpecialToken' | 'Sequence', { id: string; type_id: number }>>;

export type PostProcessor =
  | { type: 'ByteLevel' }
  | { type: 'Sequence'; processors: PostProcessor[] }
  | { type: 'BertProcessing' | 'RobertaProcessing'; cls: [string, number]; sep: [string, number] }
  | {
      type: 'TemplateProcessing';
      single: TemplatePiece[];
      pair: TemplatePiece[];
      special_tokens: Record<string, { ids: number[] }>;
    };

/** Tokens by their ids, or for a unigram model a list of tokens and scores. */
type Vocab = Record<string, number> | [string, number][];

const part = z.looseObject({ type: z.string() }).nullish();

export const tokenizerJson = z.looseObject({
  added_tokens: z.array(addedToken.extend({ id: z.int() })).default([]),
  truncation: z.looseObject({ direction: z.string().optional() }).nullish(),
  padding: z.looseObject({ pad_token: z.string().optional() }).nullish(),
  normalizer: part,
  pre_tokenizer: part,
  post_processor: z.custom<PostProcessor>(isPlainObject).nullish(),
  model: z
    .looseObject({
      // The library checks the entries. Here that would take longer than all the rest.
      vocab: z.custom<Vocab>((vocab) => isPlainObject(vocab) || Array.isArray(vocab), 'must list the tokens'),
      dropout: z.number().nullish(),
    })
    // The library has no default for this in a file, and the others take none.
    .transform((model) => (model.type === 'WordPiece' ? { max_input_chars_per_word: 100, ...model } : model)),
});

export type TokenizerJson = z.output<typeof tokenizerJson>;

export const SPECIAL_ROLES = ['bos', 'eos', 'unk', 'sep', 'pad', 'cls', 'mask'] as const;
export type SpecialRole = (typeof SPECIAL_ROLES)[number];

const named = namedToken.nullish();

export const tokenizerConfig = z.looseObject({
  tokenizer_class: z.string().nullish(),
  /** In a folder that pipe exported: how the model's texts were read and cut. */
  pipe: textColumnSchema
    .pick({ cell: true, verbatim: true, pair: true })
    .extend({ maxLength: z.int().min(1).optional() })
    .optional(),
  bos_token: named,
  eos_token: named,
  unk_token: named,
  sep_token: named,
  pad_token: named,
  cls_token: named,
  mask_token: named,
  additional_special_tokens: z.array(namedToken).nullish(),
  added_tokens_decoder: z.record(z.string(), addedToken).optional(),
  do_lower_case: z.boolean().optional(),
  add_prefix_space: z.boolean().nullish(),
  add_bos_token: z.boolean().optional(),
  add_eos_token: z.boolean().optional(),
  split_special_tokens: z.boolean().optional(),
  clean_up_tokenization_spaces: z.boolean().nullish(),
  truncation_side: z.enum(['left', 'right']).optional(),
  chat_template: z
    .union([z.string(), z.array(z.object({ name: z.string(), template: z.string() }))])
    .nullish(),
});

export type TokenizerConfig = z.output<typeof tokenizerConfig>;

export function specialToken(config: TokenizerConfig, role: SpecialRole): string | undefined {
  const token = config[`${role}_token`];
  return token ? asAddedToken(token).content : undefined;
}

/** From BERT's vocab.txt, which has a token on each line. */
export function wordPieceJson(vocab: string, unknown: string | undefined): TokenizerJson {
  const tokens = vocab.replace(/\n$/, '').split('\n');
  return {
    added_tokens: [],
    normalizer: { type: 'BertNormalizer', clean_text: true },
    pre_tokenizer: { type: 'BertPreTokenizer' },
    decoder: { type: 'WordPiece', prefix: '##', cleanup: true },
    model: {
      type: 'WordPiece',
      unk_token: unknown,
      continuing_subword_prefix: '##',
      max_input_chars_per_word: 100,
      vocab: Object.fromEntries(tokens.map((token, id) => [token, id])),
    },
  };
}

/** From GPT-2's vocab.json and merges.txt. */
export function byteLevelJson(vocab: Record<string, number>, merges: string): TokenizerJson {
  const bytes = { type: 'ByteLevel', add_prefix_space: false, trim_offsets: true, use_regex: true };
  const pairs = merges.split('\n').filter((line) => line.trim() && !line.startsWith('#version'));
  return {
    added_tokens: [],
    pre_tokenizer: bytes,
    decoder: bytes,
    model: { type: 'BPE', vocab, merges: pairs.map((line) => line.trim().split(' ')) },
  };
}
