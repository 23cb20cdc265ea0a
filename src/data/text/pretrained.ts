// The files of a pretrained tokenizer, as a column that holds them, and back. In transformers, the tokenizer's class
// and tokenizer_config.json overrule parts of tokenizer.json. That is settled here, so the column's says it all.
import { LRUCache } from 'lru-cache';
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { bytesIn, checked, type Folder, jsonIn, textIn } from '../../common/folder.ts';
import { digestOf } from '../../common/identity.ts';
import { decodeJson } from '../../common/text.ts';
import type { OwnColumn, TextColumn } from '../columns.ts';
import { ownTokenizer } from './own.ts';
import {
  type AddedToken,
  asAddedToken,
  byteLevelJson,
  type PostProcessor,
  SPECIAL_ROLES,
  type SpecialRole,
  specialToken,
  type TemplatePiece,
  type TokenizerConfig,
  type TokenizerJson,
  tokenizerConfig,
  tokenizerJson,
  wordPieceJson,
} from './tokenizer-json.ts';

const ROBERTA_TOKENS = {
  bos_token: '<s>',
  eos_token: '</s>',
  cls_token: '<s>',
  sep_token: '</s>',
  unk_token: '<unk>',
  pad_token: '<pad>',
  mask_token: { ...asAddedToken('<mask>'), lstrip: true },
};

/** The defaults of transformers' classes of tokenizers. */
const CLASSES = {
  bert: {
    unk_token: '[UNK]',
    sep_token: '[SEP]',
    pad_token: '[PAD]',
    cls_token: '[CLS]',
    mask_token: '[MASK]',
  },
  roberta: ROBERTA_TOKENS,
  xlmroberta: ROBERTA_TOKENS,
  gpt2: { unk_token: '<|endoftext|>', bos_token: '<|endoftext|>', eos_token: '<|endoftext|>' },
  llama: { unk_token: '<unk>', bos_token: '<s>', eos_token: '</s>', add_bos_token: true },
  t5: { eos_token: '</s>', unk_token: '<unk>', pad_token: '<pad>' },
} satisfies Record<string, TokenizerConfig>;

type TokenizerClass = keyof typeof CLASSES;

/** `name` is a class, such as `BertTokenizerFast`, or a model's type, such as `xlm-roberta`. */
function classNamed(name: string): TokenizerClass | undefined {
  const plain = name.toLowerCase().replaceAll(/^distil|-|tokenizer(fast)?$/g, '');
  return Object.hasOwn(CLASSES, plain) ? (plain as TokenizerClass) : undefined;
}

const idsByToken = z.record(z.string(), z.int());

/** Newer folders list their added tokens in tokenizer_config.json. Older ones have two more files, which then count. */
function readConfig(folder: Folder): TokenizerConfig {
  const config = jsonIn(folder, 'tokenizer_config.json', tokenizerConfig) ?? {};
  const chat_template = textIn(folder, 'chat_template.jinja') ?? config.chat_template;
  if (config.added_tokens_decoder) return { ...config, chat_template };
  return { ...config, ...jsonIn(folder, 'special_tokens_map.json', tokenizerConfig), chat_template };
}

function fromVocabulary(
  folder: Folder,
  kind: TokenizerClass | undefined,
  config: TokenizerConfig,
): TokenizerJson {
  const [lines, merges] = [textIn(folder, 'vocab.txt'), textIn(folder, 'merges.txt')];
  if (kind === 'bert' && lines) return wordPieceJson(lines, specialToken(config, 'unk'));
  const vocab = (kind === 'gpt2' || kind === 'roberta') && jsonIn(folder, 'vocab.json', idsByToken);
  if (vocab && merges) return byteLevelJson(vocab, merges);
  const has = (file: string): boolean => bytesIn(folder, file) !== undefined;
  const sentencePiece = ['spiece.model', 'sentencepiece.bpe.model', 'tokenizer.model'].find(has);
  const other = sentencePiece ?? ['vocab.txt', 'vocab.json'].find(has);
  if (!other)
    throw new UserError(`${folder.name} has no tokenizer: no tokenizer.json, vocab.txt or vocab.json.`);
  const why = sentencePiece
    ? 'which is for SentencePiece'
    : `which is not enough for the tokenizer ${config.tokenizer_class ?? 'of this model'}`;
  throw new UserError(
    `${folder.name} has no tokenizer.json, only ${other}, ${why}. In Python, AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER) writes one.`,
  );
}

/** As the library numbers them: a token that the vocabulary lacks gets the next free id. */
function withAdded(json: TokenizerJson, config: TokenizerConfig, listed: readonly AddedToken[]) {
  const { vocab } = json.model;
  const ids = new Map(Array.isArray(vocab) ? vocab.map(([token], id) => [token, id]) : Object.entries(vocab));
  const named = [
    ...SPECIAL_ROLES.map((role) => config[`${role}_token`]),
    ...(config.additional_special_tokens ?? []),
  ];
  const specials = named.flatMap((token) => (token ? { ...asAddedToken(token), special: true } : []));
  const tokens = new Map([...json.added_tokens, ...listed].map((token) => [token.content, token]));
  for (const token of specials)
    tokens.set(token.content, { ...(tokens.get(token.content) ?? token), special: true });
  let size = [...ids.values()].reduce((most, id) => Math.max(most, id + 1), 0);
  const added_tokens = [...tokens.values()].map((token) => ({
    ...token,
    id: ids.get(token.content) ?? size++,
  }));
  return { json: { ...json, added_tokens }, size };
}

/** Each of the texts comes between these tokens. */
function framing(before: [string, number][], after: [string, number][]): PostProcessor {
  const framed = (id: string, type_id: number): TemplatePiece[] => {
    const pieceOf = ([token]: [string, number]): TemplatePiece => ({ SpecialToken: { id: token, type_id } });
    return [...before.map(pieceOf), { Sequence: { id, type_id } }, ...after.map(pieceOf)];
  };
  const entries = [...before, ...after].map(([token, id]) => [
    token,
    { id: token, ids: [id], tokens: [token] },
  ]);
  return {
    type: 'TemplateProcessing',
    single: framed('A', 0),
    pair: [...framed('A', 0), ...framed('B', 1)],
    special_tokens: Object.fromEntries(entries),
  };
}

function postProcessorOf(
  { post_processor, added_tokens }: TokenizerJson,
  kind: TokenizerClass | undefined,
  config: TokenizerConfig,
): TokenizerJson['post_processor'] {
  const token = (role: SpecialRole): [string, number] => {
    const found = added_tokens.find(({ content }) => content === specialToken(config, role));
    if (!found)
      throw new UserError(`The tokenizer needs a \`${role}_token\`, and its tokenizer_config.json has none.`);
    return [found.content, found.id];
  };
  if (kind === 'llama' || (kind === 'gpt2' && post_processor === undefined))
    return framing(config.add_bos_token ? [token('bos')] : [], config.add_eos_token ? [token('eos')] : []);
  if (post_processor !== undefined) return post_processor;
  if (kind === 'bert') return { type: 'BertProcessing', cls: token('cls'), sep: token('sep') };
  const offsets = { trim_offsets: true, add_prefix_space: config.add_prefix_space ?? false };
  return kind === 'roberta'
    ? { type: 'RobertaProcessing', cls: token('cls'), sep: token('sep'), ...offsets }
    : null;
}

function columnOf(
  given: TokenizerJson,
  config: TokenizerConfig,
  shownAs: string,
  { kind, listed = [] }: { kind?: TokenizerClass; listed?: AddedToken[] } = {},
): OwnColumn {
  const refused = given.model.dropout ? 'dropout' : config.split_special_tokens && 'split_special_tokens';
  if (refused)
    throw new UserError(`The tokenizer of ${shownAs} sets \`${refused}\`, which pipe does not support.`);
  const { json, size } = withAdded(given, config, listed);
  const { normalizer, pre_tokenizer, truncation } = json;
  const {
    do_lower_case = true,
    strip_accents = null,
    tokenize_chinese_chars = true,
    add_prefix_space,
  } = config;
  const settled = {
    ...json,
    truncation: null,
    padding: null,
    normalizer:
      kind === 'bert' && normalizer?.type === 'BertNormalizer'
        ? {
            ...normalizer,
            lowercase: do_lower_case,
            strip_accents,
            handle_chinese_chars: tokenize_chinese_chars,
          }
        : normalizer,
    pre_tokenizer:
      pre_tokenizer?.type === 'ByteLevel'
        ? { ...pre_tokenizer, add_prefix_space: add_prefix_space ?? false }
        : pre_tokenizer,
    post_processor: postProcessorOf(json, kind, config),
  };
  const truncation_side = config.truncation_side ?? (truncation?.direction === 'Left' ? 'left' : undefined);
  return {
    kind: 'text',
    vocabulary: [],
    separator: ' ',
    tokenizer: JSON.stringify(settled),
    own: { size, config: JSON.stringify({ ...config, truncation_side }) },
  };
}

/** What tokenizers call the token that ends a text. */
const END_NAMES = ['</s>', '[SEP]', '<|end_of_text|>', '<|endoftext|>', '<eos>'];

/**
 * From a tokenizer.json alone, for a model that has yet to learn. A decoder starts from the token that ends a text,
 * which is added if the tokenizer has none.
 */
export function tokenizerColumn(bytes: Uint8Array, name: string): OwnColumn {
  const json = checked(tokenizerJson, decodeJson(bytes, name), name);
  const added = json.added_tokens.map(({ content }) => content);
  const end = END_NAMES.find((each) => added.includes(each)) ?? END_NAMES[0];
  const column = columnOf(
    json,
    {
      tokenizer_class: 'PreTrainedTokenizerFast',
      bos_token: end,
      eos_token: end,
      mask_token: ['[MASK]', '<mask>'].find((each) => added.includes(each)),
      add_prefix_space: json.pre_tokenizer?.add_prefix_space === true,
    },
    name,
  );
  return { ...column, own: { ...column.own, start: ownTokenizer(column).special('eos') } };
}

const modelConfig = z.object({ model_type: z.string().optional(), tokenizer_class: z.string().nullish() });

function readColumn(folder: Folder): OwnColumn {
  const { pipe: { maxLength, ...reading } = {}, ...given } = readConfig(folder);
  const model = jsonIn(folder, 'config.json', modelConfig);
  const kind = classNamed(given.tokenizer_class ?? model?.tokenizer_class ?? model?.model_type ?? '');
  const json = jsonIn(folder, 'tokenizer.json', tokenizerJson);
  // transformers reads a vocab.txt with its older class, which has another default.
  const clean_up_tokenization_spaces = kind === 'bert' && !json;
  const config: TokenizerConfig = {
    clean_up_tokenization_spaces,
    pad_token: json?.padding?.pad_token,
    ...(kind && CLASSES[kind]),
    ...given,
  };
  const older = json || given.added_tokens_decoder ? {} : jsonIn(folder, 'added_tokens.json', idsByToken);
  const listed = Object.entries(older ?? {})
    .sort((a, b) => a[1] - b[1])
    .map(([content]) => ({ ...asAddedToken(content), normalized: true, special: false }))
    .concat(Object.values(config.added_tokens_decoder ?? {}));
  const column = columnOf(json ?? fromVocabulary(folder, kind, config), config, folder.name, {
    kind,
    listed,
  });
  return { ...column, ...reading, own: { ...column.own, maxLength } };
}

/** All that `readColumn` reads. */
export const TOKENIZER_FILES = [
  ...['config.json', 'tokenizer_config.json', 'special_tokens_map.json', 'chat_template.jinja'],
  ...['tokenizer.json', 'added_tokens.json', 'vocab.txt', 'vocab.json', 'merges.txt'],
];

/** Planning asks several times for each node, and parsing megabytes of tokens takes far longer than hashing them. */
const known = new LRUCache<string, OwnColumn, Folder>({
  max: 4,
  memoMethod: (_key, _stale, { context }) => readColumn(context),
});

/** Reads a folder as `save_pretrained` writes it. No tokenizer is built. */
export function pretrainedColumn(path: string, shownAs: string): OwnColumn {
  const folder = { path, name: shownAs };
  return known.memo(TOKENIZER_FILES.map((file) => digestOf(bytesIn(folder, file) ?? '')).join(), {
    context: folder,
  });
}

/** By name, the texts of the files from which transformers loads this tokenizer, and pipe this column. */
export function tokenizerFiles({ tokenizer, own, cell, verbatim, pair }: TextColumn): Record<string, string> {
  if (!tokenizer || !own) return {};
  const { maxLength } = own;
  const given = JSON.parse(own.config);
  const pipe = { maxLength, cell, verbatim, pair };
  const config = { ...given, model_max_length: maxLength ?? given.model_max_length, pipe };
  return { 'tokenizer.json': tokenizer, 'tokenizer_config.json': JSON.stringify(config) };
}
