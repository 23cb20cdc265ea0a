// Which columns of a table a model reads, if it has not been trained on a table.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { check, sentenceOf } from '../../common/schema.ts';
import { readers } from '../formats/index.ts';
import type { Reading, SourceFile } from '../formats/reader.ts';
import { columnName } from '../formats/tables/cells.ts';
import type { Message } from '../text/chat.ts';

const MESSAGES = 'messages';

/** The first that a table has is read. */
const USUAL_COLUMNS = [
  ['text', 'text_pair'],
  ['sentence1', 'sentence2'],
  ['premise', 'hypothesis'],
  ['question1', 'question2'],
  ['query', 'passage'],
  ['text'],
  ['prompt'],
  ['sentence'],
];

async function columnsOf(file: SourceFile, type: string, reading: Reading): Promise<string[]> {
  for await (const { row } of readers.create(readers.choose(type)).read({ inputs: file }, reading))
    return Object.keys(row?.() ?? {}).map(columnName);
  throw new UserError(`${file.name} has no rows.`);
}

/** The format that reads the table's text. Conversations are read as plain rows, for `messagesIn`. */
export async function textTableFormat(file: SourceFile, type: string, reading: Reading): Promise<unknown> {
  const names = await columnsOf(file, type, reading);
  const hasLists = type === 'jsonl' || type === 'parquet';
  if (hasLists && names.includes(MESSAGES)) return type;
  const chosen =
    names.length === 1 ? names : USUAL_COLUMNS.find((each) => each.every((name) => names.includes(name)));
  // In these formats, white space around a prompt is there on purpose.
  if (chosen) return { type, text: chosen.length === 1 ? chosen[0] : chosen, verbatim: hasLists };
  throw new UserError(
    `${file.name} has the columns ${listed(names)}. Say which holds the text, or which two hold a pair: --reader '{type: ${type}, text: COLUMN}', or text: [FIRST, SECOND].`,
  );
}

const conversation = z.object({
  [MESSAGES]: z.array(z.looseObject({ role: z.string(), content: z.string() })).min(1),
});

/** The conversation in a row, if it has one. */
export function messagesIn(row: Record<string, unknown> = {}): Message[] | undefined {
  if (!Object.hasOwn(row, MESSAGES)) return undefined;
  const checked = check(conversation, row);
  if (!checked.complaints) return checked.value[MESSAGES];
  throw new UserError(
    `${sentenceOf(checked.complaints[0])} Each of the \`messages\` is like {"role": "user", "content": "Hello"}.`,
  );
}
