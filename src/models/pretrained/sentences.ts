// What a folder of sentence-transformers adds to its model: pooling, scaling to length 1, and a length.
import { posix } from 'node:path';
import * as z from 'zod';
import { filterEntries, mapValues } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { type Folder, jsonIn } from '../../common/folder.ts';
import { listed } from '../../common/format.ts';
import { count } from '../../common/schema.ts';
import { jsonText } from '../../common/text.ts';
import type { OwnColumn } from '../../data/columns.ts';
import type { Shape } from '../../tensors/arrays.ts';
import type { Pretrained } from '../definition.ts';
import type { PretrainedArch } from './architecture.ts';
import { only } from './config.ts';

export const MODULES_FILE = 'modules.json';
const LENGTH_FILE = 'sentence_bert_config.json';
const PROMPTS_FILE = 'config_sentence_transformers.json';

const POOLING_MODES: Record<string, PretrainedArch['pooling']> = {
  pooling_mode_mean_tokens: 'mean',
  pooling_mode_cls_token: 'firstToken',
  pooling_mode_lasttoken: 'lastToken',
  pooling_mode_max_tokens: 'max',
};

const modulesSchema = z.array(z.object({ type: z.string(), path: z.string() }));
const lengthSchema = z.object({ max_seq_length: count.nullish(), do_lower_case: only(false) });

export interface SentenceModel extends Pick<PretrainedArch, 'pooling' | 'unitLength'> {
  maxLength?: number;
  /** The files that say so. */
  files: string[];
}

function poolingIn(folder: Folder, file: string): PretrainedArch['pooling'] {
  const settings = jsonIn(folder, file, z.record(z.string(), z.unknown())) ?? {};
  const modes = Object.keys(settings).filter((name) => name.startsWith('pooling_mode') && settings[name]);
  if (modes.length === 1 && POOLING_MODES[modes[0]]) return POOLING_MODES[modes[0]];
  throw new UserError(
    `${file} of ${folder.name} has ${listed(modes) || 'no pooling mode'}. pipe takes one of: ${listed(Object.keys(POOLING_MODES))}.`,
  );
}

/** Nothing for any other folder. */
export function sentenceModelIn(folder: Folder): SentenceModel | undefined {
  const modules = jsonIn(folder, MODULES_FILE, modulesSchema);
  if (!modules) return undefined;
  const kinds = modules.map(({ type }) => type.slice(type.lastIndexOf('.') + 1));
  if (!['Transformer,Pooling', 'Transformer,Pooling,Normalize'].includes(kinds.join())) {
    throw new UserError(
      `${folder.name} has the modules ${listed(kinds)}. pipe takes a Transformer, a Pooling, and a Normalize or none.`,
    );
  }
  jsonIn(folder, PROMPTS_FILE, z.object({ default_prompt_name: only(null) }));
  const poolingFile = posix.join(posix.basename(modules[1].path), 'config.json');
  return {
    pooling: poolingIn(folder, poolingFile),
    unitLength: kinds.includes('Normalize') || undefined,
    maxLength: jsonIn(folder, LENGTH_FILE, lengthSchema)?.max_seq_length ?? undefined,
    files: [MODULES_FILE, poolingFile, LENGTH_FILE, PROMPTS_FILE],
  };
}

/** The files from which sentence-transformers would make such a model. `shape` is that of an embedding. */
export function sentenceFiles(
  { arch, upstream = {} }: Pretrained,
  { own }: OwnColumn,
  [width]: Shape,
): Record<string, string> {
  const kinds = ['Transformer', 'Pooling', ...(arch.unitLength ? ['Normalize'] : [])];
  const modules = kinds.map((kind, idx) => ({
    idx,
    name: String(idx),
    path: idx === 0 ? '' : `${idx}_${kind}`,
    type: `sentence_transformers.models.${kind}`,
  }));
  const modes = mapValues(POOLING_MODES, (pooling) => pooling === (arch.pooling ?? 'mean'));
  return {
    [MODULES_FILE]: jsonText(modules),
    [`${modules[1].path}/config.json`]: jsonText({ word_embedding_dimension: width, ...modes }),
    [LENGTH_FILE]: jsonText({ max_seq_length: own.maxLength, do_lower_case: false }),
    ...filterEntries(upstream, (_, file) => file === PROMPTS_FILE),
  };
}
