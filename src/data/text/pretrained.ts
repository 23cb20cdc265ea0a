// The files of a pretrained tokenizer, as a column that holds them, and back.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { UserError } from '../../common/errors.ts';
import { decodeJson, decodeText } from '../../common/text.ts';
import { statIfPresent } from '../../common/walk.ts';
import type { OwnColumn, TextColumn } from '../columns.ts';

interface TokenizerJson {
  added_tokens: { id: number }[];
  model: { vocab: Record<string, number> | unknown[] };
}

function sizeOf({ model: { vocab }, added_tokens }: TokenizerJson): number {
  const ids = Array.isArray(vocab) ? [vocab.length - 1] : Object.values(vocab);
  return [...ids, ...added_tokens.map(({ id }) => id)].reduce((a, b) => Math.max(a, b), 0) + 1;
}

/** Reads a folder as `save_pretrained` writes it. No tokenizer is built. */
export function pretrainedColumn(folder: string, shownAs: string): OwnColumn {
  const bytesOf = (name: string): Buffer | undefined =>
    statIfPresent(join(folder, name)) && readFileSync(join(folder, name));
  const jsonOf = (name: string): object | undefined => {
    const bytes = bytesOf(name);
    return bytes && (decodeJson(bytes, `${name} of ${shownAs}`) as object);
  };
  const tokenizer = jsonOf('tokenizer.json') as TokenizerJson | undefined;
  if (!tokenizer) throw new UserError(`${shownAs} has no tokenizer.json.`);
  const template = bytesOf('chat_template.jinja');
  const config = {
    ...jsonOf('tokenizer_config.json'),
    ...jsonOf('special_tokens_map.json'),
    ...(template && { chat_template: decodeText(template) }),
  };
  return {
    kind: 'text',
    vocabulary: [],
    separator: ' ',
    tokenizer: JSON.stringify(tokenizer),
    own: { size: sizeOf(tokenizer), config: JSON.stringify(config) },
  };
}

/** By name, the texts of the files from which transformers loads this tokenizer. */
export function tokenizerFiles({ tokenizer, own }: TextColumn): Record<string, string> {
  return tokenizer && own ? { 'tokenizer.json': tokenizer, 'tokenizer_config.json': own.config } : {};
}
