import type { Tokenizer as HuggingFace } from '@huggingface/tokenizers';
import { requireOwn } from '../../common/package.ts';

export function huggingFace(json: string): HuggingFace {
  const { Tokenizer } = requireOwn('@huggingface/tokenizers') as { Tokenizer: typeof HuggingFace };
  return new Tokenizer(JSON.parse(json), {});
}
