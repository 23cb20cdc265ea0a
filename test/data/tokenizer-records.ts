// The same record of a tokenizer that test/fixtures/tokenizers/reference.py makes with transformers.
import { chatPrompt, hasChatTemplate, type Message } from '../../src/data/text/chat.ts';
import { ownTokenizer } from '../../src/data/text/own.ts';
import { pretrainedColumn } from '../../src/data/text/pretrained.ts';
import { tokenizerOf } from '../../src/data/text/tokenizers.ts';

export interface Records {
  given: { texts: string[]; pairs: string[][]; maxLength: number; words: string[]; messages: Message[] };
  expected: Record<string, object>;
}

export function recordOf(
  folder: string,
  { texts, pairs, maxLength, words, messages }: Records['given'],
): object {
  const column = pretrainedColumn(folder, folder);
  const short = { ...column, own: { ...column.own, maxLength } };
  const { split, splitWords, decode } = ownTokenizer(column);
  const ids = texts.map((text) => tokenizerOf(column).encode(text));
  const joined = pairs.map((pair) => ownTokenizer(short).finish(pair.map(split)));
  return {
    size: column.own.size,
    ids,
    decoded: ids.map((each) => decode(each)),
    decodedWhole: ids.map((each) => decode(each, true)),
    truncated: texts.map((text) => tokenizerOf(short).encode(text)),
    pairs: joined.map((each) => each.ids),
    segments: joined.map((each) => each.segments),
    words: splitWords(words),
    chat: hasChatTemplate(column) ? chatPrompt(column, messages) : null,
  };
}
