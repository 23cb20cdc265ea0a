// Tables: whether they have a header, and which column is the target.

import { range, unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { counted, listed, suggestion } from '../../common/format.ts';
import type { Format } from '../../data/formats/reader.ts';
import { columnName } from '../../data/formats/tables/cells.ts';
import { TABLE_EXTENSIONS, tableFormatOf } from '../../data/formats/tables/index.ts';
import { clipped, oneLine } from '../../runs/format.ts';
import { type DataSource, endsIn, type Layout, pathOf, splitsOf } from './layout.ts';
import { lookAt, unlessRefused } from './reading.ts';

type Row = Record<string, unknown>;

/** The likelier names first. */
const USUAL_TARGETS = [/^(labels?|target)$/, /^(class|y|(ner_)?tags)$/];
/** Such a file beside a table is more often a note than another table. */
const isNote = endsIn(['txt', 'json']);

export const isTable = endsIn(Object.values(TABLE_EXTENSIONS).flat());

export function firstRows(format: Format, path: Layout['splits'][string]): Promise<Row[]> {
  const layout = { format, splits: { rows: path } };
  return lookAt(layout, 'rows', ({ samples }) => samples.map(({ row }) => row?.() ?? {}), true);
}

/** The reader refuses a first row that looks like a sample, unless it is told what that is. */
async function withHeading(
  type: string,
  path: Layout['splits'][string],
  { columns }: DataSource,
): Promise<[Format, Row[]]> {
  const isDelimited = type === 'csv' || type === 'tsv';
  if (columns && !isDelimited)
    throw new UserError(`--columns is for a table with no header, and a ${type} file names its own.`);
  const format = { type, columns };
  try {
    return [format, await firstRows(format, path)];
  } catch (error) {
    const isHeader =
      isDelimited && !columns && (await unlessRefused(firstRows({ type, header: true }, path)));
    if (!isHeader) throw error;
    const numbered = { type, header: false };
    return [numbered, await firstRows(numbered, path)];
  }
}

function exampleOf(name: string, [first]: readonly Row[]): string {
  const cell = first[name];
  return `${oneLine(name)} (${typeof cell === 'object' && cell ? '…' : clipped(oneLine(String(cell ?? '')), 16)})`;
}

/** With the reason, as the end of a sentence. */
async function guessTarget(
  layout: Layout,
  names: string[],
): Promise<[name: string, why: string] | undefined> {
  const { format, splits } = layout;
  const usual = USUAL_TARGETS.map((pattern) => names.filter((name) => pattern.test(columnName(name)))).find(
    ({ length }) => length > 0,
  );
  if (usual?.length === 1) return [usual[0], 'because of its name'];
  const [tested] =
    (splits.test && format.header !== false && (await unlessRefused(firstRows(format, splits.test)))) || [];
  const hidden = tested ? names.filter((name) => !(name in tested)) : [];
  if (hidden.length === 1) return [hidden[0], 'since the test file lacks it'];
  const roles = (await unlessRefused(lookAt(layout, 'train', ({ survey }) => survey?.roles))) ?? [];
  const features = roles.filter(({ role }) => role !== 'text' && role !== 'leftOut');
  if (features.length === 1 && roles.some(({ role }) => role === 'text'))
    return [features[0].name, 'since it is the only column beside the text'];
  const classes = features.filter(({ role }) => role === 'category');
  return format.header === false && classes.length === 1
    ? [classes[0].name, 'since it is the only column of names']
    : undefined;
}

async function targetOf(
  source: DataSource,
  layout: Layout,
  names: string[],
  rows: readonly Row[],
): Promise<string> {
  const { path, target } = source;
  if (target !== undefined) return target;
  const [guess, why] = (await guessTarget(layout, names)) ?? [];
  const examples = names.map((name) => exampleOf(name, rows));
  if (guess === undefined)
    throw new UserError(
      `Say which column to predict: --target COLUMN. ${path} has: ${listed(examples, 24)}.`,
    );
  layout.notes.push(`The column "${guess}" is taken for the target, ${why}. --target names another.`);
  return guess;
}

function checkNames({ path, target, text = [] }: DataSource, names: string[], isNumbered: boolean): void {
  if (text.length > 2) throw new UserError('A model reads one text, or a pair. Give --text at most twice.');
  for (const name of [target ?? [], text].flat()) {
    if (names.some((each) => columnName(each) === columnName(name))) continue;
    const advice = isNumbered
      ? `It has no header, so its columns are numbered from 1 to ${names.length}. Give a number, or name them with --columns A,B.`
      : suggestion(name, names);
    throw new UserError(`${path} has no column "${name}". ${advice}`);
  }
  if (target !== undefined && text.some((name) => columnName(name) === columnName(target)))
    throw new UserError(`"${target}" is the --target, so it cannot be the --text too.`);
}

/** If the target is a list of tags: the column that lists their words. */
function wordsColumn(target: string, names: string[], [first]: readonly Row[]): string | undefined {
  const tags = names.find((name) => columnName(name) === columnName(target)) as string;
  const lists = names.filter((name) => Array.isArray(first[name]));
  if (!lists.includes(tags)) return undefined;
  const worded = lists.filter((name) => name !== tags && typeof (first[name] as unknown[])[0] === 'string');
  return worded.find((name) => /token|word/i.test(name)) ?? worded[0];
}

async function checkTargets(layout: Layout): Promise<void> {
  const targets = await lookAt(layout, 'train', ({ samples }) => samples.map(({ target }) => target));
  const names = unique(targets.filter((target) => typeof target === 'string'));
  if (targets.length < 50 || names.length < 0.9 * targets.length || !names.some((name) => name.includes(' ')))
    return;
  throw new UserError(
    `"${layout.target}" has ${counted(names.length, 'different text')} in ${counted(targets.length, 'row')}, so it is no class. Name another --target. To learn to write it, save the inputs and the targets as two text files whose lines pair up.`,
  );
}

/** With `mayLackTarget`, one `--text` is enough. */
export async function tableLayout(source: DataSource, mayLackTarget = false): Promise<Layout> {
  const type = tableFormatOf(source.files);
  const isRead = endsIn(TABLE_EXTENSIONS[type]);
  const readable = source.files.filter(isRead);
  const files =
    [readable.filter((file) => !isNote(file)), readable, source.files].find(({ length }) => length > 0) ?? [];
  if (files.length === 0) throw new UserError(`${source.path} holds no table.`);
  const { splits, notes } = splitsOf(source, type, files, isRead);
  const [format, rows] = await withHeading(type, splits.train, source);
  if (rows.length === 0) throw new UserError(`${pathOf(source, files[0])} has no rows.`);
  const names = unique(rows.flatMap(Object.keys));
  const isNumbered = format.header === false;
  checkNames(source, names, isNumbered);
  if (isNumbered)
    notes.push(
      `The first row is a sample, so the columns are numbered: ${listed(range(names.length).map((at) => `${at + 1}`))}. --columns A,B names them.`,
    );

  const layout: Layout = { format, splits, notes };
  const { text = [] } = source;
  const isLanguage = mayLackTarget && source.target === undefined && text.length === 1;
  const target = isLanguage ? undefined : await targetOf(source, layout, names, rows);
  const named = text.length > 1 ? text : (text[0] ?? (target && wordsColumn(target, names, rows)));
  const found = { ...layout, format: { ...format, text: named }, target };
  await checkTargets(found);
  return found;
}
