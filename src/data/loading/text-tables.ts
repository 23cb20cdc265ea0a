// Which columns of a table a pretrained model reads.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { check, sentenceOf } from '../../common/schema.ts';
import type { TextColumn } from '../columns.ts';
import { filesIn } from '../formats/files.ts';
import type { Reading, SourceFile } from '../formats/reader.ts';
import { columnName } from '../formats/tables/cells.ts';
import { firstCells, isFreeText } from '../formats/tables/first-rows.ts';
import { TABLE_EXTENSIONS, type TableFormat } from '../formats/tables/index.ts';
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

async function columnsOf(
  source: SourceFile,
  type: TableFormat,
  expected: string[],
  reading: Reading,
): Promise<string[]> {
  const [file = source] = filesIn(source, TABLE_EXTENSIONS[type], reading);
  const names = [...(await firstCells(file, type, reading, expected)).keys()];
  if (names.length === 0) throw new UserError(`${file.name} has no rows.`);
  if (names.length === 1 && expected.length === 0 && isFreeText(names)) {
    throw new UserError(
      `${file.name} starts with a text, where it should name its column. Add a header, or give --reader '{type: ${type}, columns: [text], text: text}'.`,
    );
  }
  return names.map(columnName);
}

/**
 * The format that reads the table's text, from the columns that the model was trained on if it has those.
 * Conversations are read as plain rows, for `messagesIn`.
 */
export async function textTableFormat(
  file: SourceFile,
  type: TableFormat,
  { cell, verbatim }: TextColumn,
  reading: Reading,
): Promise<{ type: TableFormat; text?: string | string[]; verbatim?: boolean }> {
  const trained = [cell ?? []].flat();
  const names = await columnsOf(file, type, trained, reading);
  const hasLists = type === 'jsonl' || type === 'parquet';
  const isConversation =
    hasLists && names.includes(MESSAGES) && !trained.some((name) => names.includes(name));
  if (isConversation) return { type };
  if (cell) return { type, text: cell, verbatim };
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
