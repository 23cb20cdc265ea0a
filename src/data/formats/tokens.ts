// The option that says what one token of a text is.
import { readFileSync } from 'node:fs';
import * as z from 'zod';
import { isPlainObject } from '../../common/identity.ts';
import { checkpointLink, pathLink } from '../../common/links.ts';
import { checkInner, count, either } from '../../common/schema.ts';
import type { OwnColumn } from '../columns.ts';
import { pretrainedColumn, tokenizerColumn } from '../text/pretrained.ts';
import type { Tokens } from './reader.ts';

const size = z.int().min(5);
const counting = { size: size.optional(), minCount: count.optional() };

const SCHEMES = {
  characters: z.strictObject({ type: z.literal('characters'), ...counting }),
  words: z.strictObject({ type: z.literal('words'), ...counting }),
  bpe: z.strictObject({ type: z.literal('bpe'), size: size.default(2000) }),
  huggingFace: z.strictObject({ type: z.literal('huggingFace'), file: pathLink('read') }),
  pretrained: z.strictObject({ type: z.literal('pretrained'), model: checkpointLink }),
};

const schemeName = z
  .enum(['characters', 'words', 'bpe', 'huggingFace', 'pretrained'])
  .describe('The text is cut into tokens of this kind.');

/** A `file` or a `model` is a link while the pipeline is planned. loadData makes it a SourceFile before anything is read. */
export const tokensSchema = either((value) => {
  const named = isPlainObject(value)
    ? z.looseObject({ type: schemeName })
    : schemeName.transform((type) => ({ type }));
  return named.transform((given, context) => checkInner<unknown>(SCHEMES[given.type], given, context));
}) as z.ZodType<Tokens>;

/** Nothing unless the tokens keep a tokenizer's own ids. */
export function ownColumnOf(tokens: Tokens): OwnColumn | undefined {
  if (tokens.type === 'pretrained') return pretrainedColumn(tokens.model.path, tokens.model.name);
  if (tokens.type !== 'huggingFace') return undefined;
  return tokenizerColumn(readFileSync(tokens.file.path), tokens.file.name);
}

export function tokensText(of: string): string {
  return `This says what one token of ${of} is: \`characters\` or \`words\` (both with \`size\` and \`minCount\`), \`{type: bpe, size=2000}\`, \`{type: huggingFace, file: tokenizer.json}\`, or \`{type: pretrained, model: hf:OWNER/NAME}\`.`;
}

export function tokensOption(fallback: 'characters' | 'words', of: string): z.ZodType<Tokens> {
  return tokensSchema.default({ type: fallback }).describe(tokensText(of));
}
