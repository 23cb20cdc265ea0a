// Which of a repository's files make up the model. Pickles, code and copies in other formats are never among them.
import { suppress, UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { isPlainObject } from '../../common/identity.ts';

export const CONFIG = 'config.json';
export const SHARD_INDEX = 'model.safetensors.index.json';
const WEIGHTS = 'model.safetensors';
const TOKENIZER = 'tokenizer.json';

const SETTINGS = [
  'generation_config.json',
  'preprocessor_config.json',
  TOKENIZER,
  'tokenizer_config.json',
  'special_tokens_map.json',
  'added_tokens.json',
  'chat_template.jinja',
  'modules.json',
  'sentence_bert_config.json',
  'config_sentence_transformers.json',
];
/** Older repositories have these in place of tokenizer.json. */
const VOCABULARY = ['vocab.txt', 'vocab.json', 'merges.txt'];
/** The later modules of a sentence-transformers model, such as 1_Pooling. */
const MODULE = /^\d+_\w+\/config\.json$/;
const SHARD = /^\w[\w.-]*\.safetensors$/;
const PICKLE = /^[^/]+\.(bin|pt|pth|ckpt|pkl)$/;

function lacksWeights(name: string, paths: readonly string[]): UserError {
  const pickles = paths.filter((path) => PICKLE.test(path) && path !== 'training_args.bin');
  if (pickles.length === 0)
    return new UserError(`${name} has no ${WEIGHTS}, and pipe reads weights in no other format.`);
  return new UserError(
    `${name} has its weights only as a pickle (${listed(pickles, 2)}). pipe reads none, since a pickle can run code. Name a revision that has safetensors, such as a conversion at @refs/pr/N. Or, if you trust it, load it in transformers and give pipe the folder that save_pretrained writes.`,
  );
}

/** All but the shards, which the index lists. The config comes first. Throws if these are not a model's files. */
export function neededFiles(name: string, paths: readonly string[]): string[] {
  const weights = [WEIGHTS, SHARD_INDEX].find((path) => paths.includes(path));
  if (!weights) throw lacksWeights(name, paths);
  if (!paths.includes(CONFIG))
    throw new UserError(`${name} has no ${CONFIG}, which says what its architecture is.`);
  const wanted = paths.includes(TOKENIZER) ? SETTINGS : [...SETTINGS, ...VOCABULARY];
  return [CONFIG, ...paths.filter((path) => wanted.includes(path) || MODULE.test(path)), weights];
}

export function neededShards(name: string, paths: readonly string[], index: string): string[] {
  const byWeight: unknown = suppress(() => JSON.parse(index).weight_map);
  if (!isPlainObject(byWeight)) throw new UserError(`The ${SHARD_INDEX} of ${name} has no weight_map.`);
  const shards = [...new Set(Object.values(byWeight).map(String))];
  const stray = shards.find((shard) => !SHARD.test(shard) || !paths.includes(shard));
  if (stray === undefined) return shards;
  throw new UserError(
    `The ${SHARD_INDEX} of ${name} lists ${stray}, which is not among its safetensors files.`,
  );
}
