// A conversation, as the text that a chat model was trained to continue.
import type { Template } from '@huggingface/jinja';
import { errorMessage, UserError } from '../../common/errors.ts';
import { requireOwn } from '../../common/package.ts';
import type { TextColumn } from '../columns.ts';
import { SPECIAL_ROLES, specialToken, type TokenizerConfig } from './tokenizer-json.ts';

export interface Message {
  role: string;
  content: string;
}

function configOf({ own }: TextColumn): TokenizerConfig {
  return JSON.parse(own?.config ?? '{}');
}

function templateOf({ chat_template: given }: TokenizerConfig): string | undefined {
  return Array.isArray(given) ? given.find(({ name }) => name === 'default')?.template : (given ?? undefined);
}

export function hasChatTemplate(column: TextColumn): boolean {
  return templateOf(configOf(column)) !== undefined;
}

/**
 * What `apply_chat_template` gives with `add_generation_prompt`. The text has its special tokens already,
 * so its ids are those of the tokenizer's `split`.
 */
export function chatPrompt(column: TextColumn, messages: readonly Message[]): string {
  const config = configOf(column);
  const source = templateOf(config);
  if (source === undefined) throw new UserError("The model's tokenizer has no chat template.");
  const jinja = requireOwn('@huggingface/jinja') as { Template: typeof Template };
  const tokens = SPECIAL_ROLES.map((role) => [`${role}_token`, specialToken(config, role)]);
  try {
    return new jinja.Template(source).render({
      ...Object.fromEntries(tokens),
      messages,
      tools: null,
      documents: null,
      add_generation_prompt: true,
    });
  } catch (error) {
    throw new UserError(`The model's chat template refuses these messages: ${errorMessage(error)}`);
  }
}
