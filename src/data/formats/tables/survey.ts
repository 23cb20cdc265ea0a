// A look at a table's first rows, which settles what each column is for: a feature, free text, or nothing.
import { range, remember } from '../../../common/collections.ts';
import { suppress, UserError } from '../../../common/errors.ts';
import { counted } from '../../../common/format.ts';
import type { ColumnRole } from '../../columns.ts';
import type { Cell, Reading, Survey } from '../reader.ts';
import { columnName, NOT_NUMBERS, toCell } from './cells.ts';
import { type ColumnStats, count, emptyStats, filledIn, kindOf, lookalikeIn, WHOLE } from './column-stats.ts';
import { cellFormatOf, type TableOptions, UNNAMED } from './options.ts';
import { type Prose, proseOf } from './prose.ts';
import type { Heading, TableRow } from './source.ts';

const ROWS = 10_000;
const TEXTS_KEPT = 300;
/** Text with more values than this, and a new one in most rows, is taken for names or identifiers. */
const FEW_CATEGORIES = 30;
const LEAST_NUMBERED_ROWS = 20;
/** A shorter run of numbers that starts elsewhere than at 0 or 1 may be years or ages. */
const LEAST_COUNTED_ROWS = 200;
/** In fewer rows, a column may tell the target by chance. */
const LEAST_TELLING_ROWS = 100;
const MOST_WORDS = 30_000;

/** It is tried on a name whose words are set apart: `passenger id`. */
const IDENTIFIER = /(^| )(q?id|idx|uuid|guid)( \d+)?$|^id |^index$/;
/** Such a column goes before a longer one, which may be its parse tree. */
const USUAL_TEXT = /^(text|sentence|question|premise|hypothesis)_?[12]?$/;
const NUMBERS_ROWS = 'numbers the rows';
const HOLDS_LISTS = 'holds lists';

interface Seen {
  /** As the file spells it, and in lower case. */
  spelled: string;
  name: string;
  stats: ColumnStats;
  texts: string[];
  /** It holds something that cannot be read as a cell. */
  isOther?: boolean;
  hasLists?: boolean;
  /** The target that goes with each of its values. Nothing once a value has had two. */
  targets?: Map<Cell, Cell>;
}

interface Look {
  columns: Seen[];
  total: number;
  decimal: Survey['decimal'];
}

function pairWithTarget(column: Seen, cell: Cell, target: Cell): void {
  if (column.targets && remember(column.targets, cell, () => target) !== target) column.targets = undefined;
}

async function look(rows: AsyncIterable<TableRow>, options: TableOptions, target: string): Promise<Look> {
  const unseen = (spelled: string, name: string): Seen => ({
    spelled,
    name,
    stats: emptyStats(),
    texts: [],
    targets: new Map(),
  });
  const all = new Map<string, Seen>();
  const columnsOf = (heading: Heading): Seen[] =>
    heading.names.map((given, at) => {
      const [name, spelled] = [columnName(given), given || `Unnamed: ${at}`];
      return remember(all, name || spelled, () => unseen(spelled, name));
    });
  let last: { heading: Heading; columns: Seen[]; format: ReturnType<typeof cellFormatOf> } | undefined;
  let total = 0;
  for await (const { heading, values, place } of rows) {
    if (last?.heading !== heading)
      last = { heading, columns: columnsOf(heading), format: cellFormatOf(heading, options, NOT_NUMBERS) };
    const { columns, format } = last;
    // What cannot be read is reported with its row, if the column is used.
    const cells = columns.map(({ isOther }, at) =>
      isOther ? undefined : suppress(() => toCell(values[at], format)),
    );
    const label = target ? (cells[columns.findIndex(({ name }) => name === target)] ?? null) : null;
    for (const [at, column] of columns.entries()) {
      const cell = cells[at];
      if (cell === undefined) column.isOther = true;
      else count(column.stats, cell, place);
      column.hasLists ||= Array.isArray(values[at]);
      if (label !== null) pairWithTarget(column, cell ?? null, label);
      if (typeof cell === 'string' && column.texts.length < TEXTS_KEPT) column.texts.push(cell);
    }
    if (++total === ROWS) break;
  }
  return { columns: [...all.values()], total, decimal: last?.format.decimal === ',' ? ',' : undefined };
}

function isMostlyUnique(stats: ColumnStats): boolean {
  return stats.distinct.size > filledIn(stats) / 2;
}

/** Names have few words, all with capitals, and a category has a few phrases over and over. */
function isSentences(stats: ColumnStats, { words, capitals }: Prose): boolean {
  const isMany = stats.distinct.size > FEW_CATEGORIES;
  const isVaried = isMostlyUnique(stats) || stats.distinct.size > 100;
  return words >= 8 || (isVaried && (words >= 6 || (words >= (isMany ? 3 : 4) && capitals < 0.7)));
}

function isRowNumber({ distinct }: ColumnStats, rows: number): boolean {
  const start = Math.min(...[...distinct].map(Number));
  const least = start === 0 || start === 1 ? LEAST_NUMBERED_ROWS : LEAST_COUNTED_ROWS;
  return rows >= least && range(rows).every((row) => distinct.has(start + row));
}

/** Whether its values repeat, and each always goes with the same one of several targets. */
function tellsTarget({ targets, isOther }: Seen, rows: number): boolean {
  return !!targets && !isOther && 5 * targets.size <= rows && new Set(targets.values()).size > 1;
}

/** `PassengerId` gives `passenger id`. */
function nameInWords(spelled: string): string {
  return spelled
    .replaceAll(/(?<=[a-z])(?=[A-Z\d])|[^\p{L}\d]+/gu, ' ')
    .trim()
    .toLowerCase();
}

/** As `label_text` beside `label`, `Class Name` beside `Class Index`, or `fine_label` beside `coarse_label`. */
function isNamedLike(name: string, target: string): boolean {
  const words = nameInWords(name).split(' ');
  return [...nameInWords(target).split(' '), 'label', 'target'].some((word) => words.includes(word));
}

/** Why a model would only learn this column by heart, if it would. */
function whyNoFeature({ spelled, stats }: Seen, rows: number): string | undefined {
  const { distinct } = stats;
  const kind = kindOf(stats);
  if (kind === 'date' || !isMostlyUnique(stats)) return undefined;
  const isWhole = [...distinct].every((value) => WHOLE.test(String(value)));
  if (IDENTIFIER.test(nameInWords(spelled)) && (isWhole || kind === 'category')) return 'is an identifier';
  if (isRowNumber(stats, rows)) return NUMBERS_ROWS;
  if (kind === 'number' || distinct.size <= FEW_CATEGORIES || lookalikeIn(stats)) return undefined;
  return `has ${counted(distinct.size, 'different value')} in ${counted(filledIn(stats), 'row')}, as names or identifiers do`;
}

type Verdict = Omit<ColumnRole, 'name'>;

const leftOut = (reason: string): Verdict => ({ role: 'leftOut', reason });

/** The role that the options give a column, if they do. */
function givenRole(name: string, options: TableOptions, { target, groupBy }: Reading): Verdict | undefined {
  const { text, features, ignore, numeric, categorical } = options;
  if (UNNAMED.test(name)) return undefined;
  if (name === columnName(target ?? '')) return { role: 'target' };
  if ([text].flat().includes(name)) return { role: 'text' };
  if (name === columnName(groupBy ?? '') && !features?.includes(name)) return { role: 'group' };
  if (ignore?.includes(name)) return leftOut('is listed under `ignore`');
  if (features ? !features.includes(name) : text)
    return leftOut(`is not listed under \`${features ? 'features' : 'text'}\``);
  if (numeric?.includes(name)) return { role: 'number' };
  return categorical?.includes(name) ? { role: 'category' } : undefined;
}

function foundRole(column: Seen, rows: number, { features, text }: TableOptions, target: string): Verdict {
  const { name, spelled, stats, texts, isOther } = column;
  if (UNNAMED.test(name)) return leftOut('has no name in the file');
  const role = kindOf(stats);
  if (column.hasLists && !features) return leftOut(HOLDS_LISTS);
  if (isOther) return { role };
  if (!features && rows >= LEAST_NUMBERED_ROWS && tellsTarget(column, rows) && isNamedLike(spelled, target))
    return leftOut('is the target under another name');
  if (role === 'category' && !text && isSentences(stats, proseOf(texts))) return { role: 'text' };
  const reason = whyNoFeature(column, rows);
  if (reason && !features) return leftOut(reason);
  if (!reason || role === 'number' || stats.distinct.size <= FEW_CATEGORIES) return { role };
  throw new UserError(
    `The column "${spelled}" ${reason}. Take it out of \`features\`, or list it under \`categorical\` if each value is a category.`,
  );
}

/** Changes the roles that were found, where the columns decide together. */
function weigh(found: Map<Seen, Verdict>, hasInputs: boolean, rows: number): void {
  const having = (...roles: Verdict['role'][]): Seen[] =>
    [...found].filter(([, { role }]) => roles.includes(role)).map(([column]) => column);
  const wordsIn = ({ texts }: Seen): number => proseOf(texts).words;
  const longestFirst = (columns: Seen[]): Seen[] => columns.toSorted((a, b) => wordsIn(b) - wordsIn(a));
  const isUsual = ({ name }: Seen): number => +USUAL_TEXT.test(name);
  const texts = longestFirst(having('text')).sort((a, b) => isUsual(b) - isUsual(a));
  for (const column of texts.slice(2))
    found.set(column, leftOut('is a third column of text, and a model reads two at most'));
  const features = having('number', 'date', 'category');
  if (hasInputs || features.some(({ stats, isOther }) => isOther || filledIn(stats) > 0)) return;
  if (having('text').length > 0) {
    for (const column of features)
      found.set(column, leftOut(rows < ROWS ? 'is empty' : `is empty in the first ${counted(ROWS, 'row')}`));
    return;
  }
  // With nothing else to learn from, short phrases are text after all, and a count is a quantity.
  const named = having('leftOut').filter(({ name }) => !UNNAMED.test(name));
  const [phrases] = longestFirst(named).filter((column) => wordsIn(column) >= 2);
  const counts = named.filter((column) => found.get(column)?.reason === NUMBERS_ROWS);
  if (phrases) found.set(phrases, { role: 'text' });
  else for (const column of counts) found.set(column, { role: 'number' });
}

function howToKeep({ name, stats, hasLists }: Seen): string {
  if (UNNAMED.test(name)) return 'give it a name';
  if (hasLists) return "flatten it, or list it under the format's `text`";
  return `list it under the format's ${kindOf(stats) === 'number' ? '`numeric`' : '`categorical` or `text`'}`;
}

function noticeOf(column: Seen, { role, reason }: Verdict, rows: number): string | undefined {
  const { name, spelled, stats } = column;
  if (!reason && role !== 'text' && rows >= LEAST_TELLING_ROWS && tellsTarget(column, rows))
    return `The column "${spelled}" tells the target in each of ${counted(rows, 'row')}. If it is not known before the target is, list it under the format's \`ignore\`. Otherwise list it under \`${role === 'number' ? 'numeric' : 'categorical'}\`.`;
  if (role === 'text')
    return `The column "${spelled}" holds sentences, so it is read as text. To settle it, list it under the format's \`text\`, \`categorical\` or \`ignore\`.`;
  if (!reason || (UNNAMED.test(name) && filledIn(stats) === 0)) return undefined;
  return `The column "${spelled}" ${reason}, so it is left out. To keep it, ${howToKeep(column)}.`;
}

function textsOf(columns: readonly Seen[]): Survey['texts'] {
  const [first, second] = columns.map(({ name }) => name);
  if (!first) return undefined;
  const { isSpaced } = proseOf(columns.flatMap(({ texts }) => texts));
  return {
    text: second ? [first, second] : first,
    tokens: { type: isSpaced ? 'words' : 'characters', size: MOST_WORDS },
  };
}

export async function surveyTable(
  rows: AsyncIterable<TableRow>,
  options: TableOptions,
  reading: Reading,
): Promise<Survey> {
  const target = reading.target ?? '';
  const { columns, total, decimal } = await look(rows, options, columnName(target));
  const given = columns.map(({ name }) => givenRole(name, options, reading));
  const found = new Map(
    columns
      .filter((_, at) => !given[at])
      .map((column) => [column, foundRole(column, total, options, target)]),
  );
  const hasInputs = given.some((each) => each && ['text', 'number', 'category'].includes(each.role));
  weigh(found, hasInputs, total);
  for (const [column, verdict] of found) {
    const notice = noticeOf(column, verdict, total);
    // The model that is scored has chosen its own columns.
    if (notice && !reading.isForScoring) reading.warn(notice);
  }
  const isMeasured = ({ name, stats }: Seen): boolean =>
    !!options.numeric?.includes(name) ||
    (!options.categorical?.includes(name) && filledIn(stats) > 0 && kindOf(stats) !== 'category');
  return {
    roles: columns.map((column, at) => ({
      name: column.spelled,
      ...((given[at] ?? found.get(column)) as Verdict),
    })),
    measured: columns.filter(isMeasured).map(({ name }) => name),
    decimal,
    texts: textsOf(columns.filter((column) => found.get(column)?.role === 'text')),
  };
}

/** The survey's roles, with what reading all of `train` then showed of each feature. */
export function finalRoles({ roles }: Survey, learned: readonly ColumnRole[] = []): ColumnRole[] {
  const byName = new Map(learned.map((each) => [each.name, each]));
  const known = roles.map((first) => {
    const later = byName.get(columnName(first.name));
    byName.delete(columnName(first.name));
    return later ? { ...later, name: first.name } : first;
  });
  return [...known, ...byName.values()];
}
