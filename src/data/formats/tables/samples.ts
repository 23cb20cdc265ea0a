// From a table's rows to samples: which column is the target, the group or the text, and which are features.

import { LRUCache } from 'lru-cache';
import { compareText, remember, unique } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { suggestion } from '../../../common/format.ts';
import { floats } from '../../../tensors/arrays.ts';
import type { Cell, Header, Reading, Sample, SourceFile, Texts, Tokens, Value } from '../reader.ts';
import { type CellFormat, columnName, MISSING_WORDS, NOT_NUMBERS, toCell } from './cells.ts';
import { lookalikeOf } from './column-stats.ts';
import { cellFormatOf, type TableOptions, UNNAMED } from './options.ts';
import type { Heading, TableRow, TableSource } from './source.ts';
import { labelFrom, tagsFrom, textFrom } from './texts.ts';

const PLANS_KEPT = 256;
const NO_WORDS: ReadonlySet<string> = new Set();

interface Plan {
  heading: Heading;
  /** How each column is read, and how all are for the row's identity. */
  formats: CellFormat[];
  cellFormat: CellFormat;
  /** The columns of free text, and whether there are features beside them. */
  texts?: { text: string | [string, string]; tokens: Tokens };
  hasRow: boolean;
  names: string[];
  header: Header;
  /** The indices of the features, and of the columns without a name, among the row's values. */
  places: number[];
  unnamed: number[];
  /** The indices of all named columns but the target, in the order of their names. */
  identifying: number[];
}

/** Each column that an option names, and that option. */
export function namedColumns(
  options: TableOptions,
  { target, groupBy }: Reading,
): [column: string, option: string][] {
  const { features, ignore, numeric, categorical, text } = options;
  return Object.entries({ target, groupBy, text, features, ignore, numeric, categorical }).flatMap(
    ([option, given = []]) => [given].flat().map((name): [string, string] => [columnName(name), option]),
  );
}

/** The words that stand for a missing value in a column. A model knows its own categories, and tells the rest. */
function missingIn(name: string, { isTyped }: Heading, { survey, forModel }: Reading): ReadonlySet<string> {
  if (forModel) return NO_WORDS;
  if (survey?.measured.includes(name)) return NOT_NUMBERS;
  return isTyped ? NO_WORDS : MISSING_WORDS;
}

/** Which columns are free text, and which of the others give no feature. */
function inputsFor(
  options: TableOptions,
  { survey, forModel }: Reading,
): Pick<Plan, 'texts' | 'hasRow'> & { unused: string[] } {
  const given = options.text ?? forModel?.text;
  const texts = given ? { text: given, tokens: options.tokens ?? { type: 'words' } } : survey?.texts;
  const roles = survey?.roles ?? [];
  const unused = roles.filter(({ role }) => role === 'leftOut' || role === 'text');
  const hasFeatures = forModel
    ? forModel.columns.length > 0
    : roles.some(({ role }) => ['number', 'category', 'date'].includes(role));
  return { texts, hasRow: !texts || hasFeatures, unused: unused.map(({ name }) => columnName(name)) };
}

function planFor(heading: Heading, file: SourceFile, options: TableOptions, reading: Reading): Plan {
  const names = heading.names.map(columnName);
  const twice = names.find((name, place) => !UNNAMED.test(name) && names.indexOf(name) < place);
  if (twice) throw new UserError(`${file.name} has two columns called "${twice}". Rename one.`);
  const { ignore = [], numeric = [], categorical = [] } = options;
  const { texts, hasRow, unused } = inputsFor(options, reading);
  const features = options.features ?? reading.forModel?.columns;
  // Where text was only guessed to be that, the model that is scored may read it as categories.
  const asText = reading.isForScoring && !options.text ? [] : [texts?.text].flat();
  const roles = [reading.target, features ? undefined : reading.groupBy, ...asText];
  const others = [...ignore, ...roles.flatMap((name) => (name ? columnName(name) : []))];
  const isFeature = (name: string): boolean =>
    !UNNAMED.test(name) && !others.includes(name) && (features?.includes(name) ?? true);
  const placesOf = (test: (name: string) => boolean): number[] =>
    names.flatMap((name, place) => (test(name) ? place : []));
  const kinds = Object.fromEntries([
    ...numeric.map((name) => [name, 'numeric']),
    ...categorical.map((name) => [name, 'categorical']),
  ]);
  return {
    heading,
    formats: names.map((name) => cellFormatOf(heading, options, missingIn(name, heading, reading))),
    cellFormat: cellFormatOf(heading, options, MISSING_WORDS),
    texts,
    hasRow,
    names,
    header: { names: names.filter(isFeature), kinds, missing: options.missing, dates: options.dates, unused },
    places: placesOf(isFeature),
    unnamed: placesOf((name) => UNNAMED.test(name)),
    identifying: placesOf((name) => !UNNAMED.test(name) && name !== columnName(reading.target ?? '')).sort(
      (a, b) => compareText(names[a], names[b]),
    ),
  };
}

function targetFrom(cell: Cell, kind: string | undefined, name: string): Sample['target'] {
  if (cell === null || !kind) return cell ?? undefined;
  if (kind === 'categorical') return String(cell);
  if (Number.isFinite(Number(cell))) return floats([1], [Number(cell)]);
  throw new UserError(`${name}: the target is listed under \`numeric\`, but here it is "${cell}".`);
}

function checkTarget({ name, target }: Sample, column: string, { header }: Plan, isNamed: boolean): void {
  if (isNamed) return;
  const what =
    typeof target === 'string' && !header.kinds?.[column] && /\d/.test(target) && lookalikeOf([target]);
  if (what) {
    throw new UserError(
      `${name}: the target is "${target}", and ${what} are taken neither as quantities nor as classes. Write plain numbers, or list the column under the format's \`categorical\`.`,
    );
  }
}

/** Columns that are no features count too, so that choosing other features moves no row to another split. */
function identityOf(values: TableRow['values'], { identifying, cellFormat }: Plan): string[] {
  const cells = identifying.map((at) => {
    try {
      return toCell(values[at], cellFormat);
    } catch (error) {
      // A column that is not read may hold anything.
      if (error instanceof UserError) return String(values[at]);
      throw error;
    }
  });
  return [cells.filter((cell) => cell !== null).join('\0')];
}

/** Reports a word that was taken for a missing value, where it might have been a value. */
function noteMissing(
  value: unknown,
  at: number,
  { names, header, heading }: Plan,
  { survey, warn }: Reading,
): void {
  const word = typeof value === 'string' ? value.trim() : '';
  if (!word || header.unused?.includes(names[at])) return;
  if (!survey?.measured.includes(names[at]) || word.toLowerCase() === 'none')
    warn(
      `In the column "${heading.names[at]}", "${word}" is taken for a missing value. If it is a value, give the format \`missing: []\`, or list just the words that are missing.`,
    );
}

/** Among classes, null is more often a name than a gap. Databases write a gap in capitals. */
function isNullClass(
  value: unknown,
  column: string,
  plan: Plan,
  options: TableOptions,
  reading: Reading,
): boolean {
  if (plan.heading.isTyped || options.missing || options.labels) return false;
  if (typeof value !== 'string' || !/^\s*[Nn](ull|one)\s*$/.test(value)) return false;
  if (reading.forModel || reading.survey?.measured.includes(column)) return false;
  reading.warn(
    `In the target, "${value.trim()}" is taken for a class. If it stands for a missing value, list it in quotes under the format's \`missing\`.`,
  );
  return true;
}

function sampleOf(
  { place, values }: TableRow,
  plan: Plan,
  file: SourceFile,
  options: TableOptions,
  reading: Reading,
): Sample {
  const name = `${file.name}, ${place}`;
  function cellAt(at: number): Cell {
    // Not a gap, so that another model which reads this column refuses it.
    if (Array.isArray(values[at]) && plan.header.unused?.includes(plan.names[at])) return '[…]';
    try {
      const cell = toCell(values[at], plan.formats[at]);
      if (cell === null && !options.missing) noteMissing(values[at], at, plan, reading);
      return cell;
    } catch (error) {
      throw error instanceof UserError
        ? new UserError(`${name}: "${plan.heading.names[at]}" ${error.message}`)
        : error;
    }
  }
  function inputs(): Value[] {
    const row: Value[] = plan.hasRow
      ? [{ kind: 'row', header: plan.header, cells: plan.places.map(cellAt) }]
      : [];
    if (!plan.texts) return row;
    const { text, tokens } = plan.texts;
    const textIn = (column: string): Texts =>
      textFrom(values[plan.names.indexOf(column)], name, options.verbatim);
    const texts =
      typeof text === 'string' ? textIn(text) : { text: textIn(text[0]).text, second: textIn(text[1]).text };
    return [{ kind: 'text', ...texts, tokens, cell: text, verbatim: options.verbatim }, ...row];
  }

  function targetIn(column: string): Sample['target'] {
    const at = plan.names.indexOf(column);
    const { text, labels } = options;
    if (typeof text === 'string' && Array.isArray(values[at]))
      return tagsFrom(values[plan.names.indexOf(text)], values[at], labels, name);
    if (at < 0) return undefined;
    if (isNullClass(values[at], column, plan, options, reading)) return String(values[at]).trim();
    const cell = cellAt(at);
    // No label has the number -1, with which Hugging Face hides one.
    if (labels && cell !== null)
      return String(cell) === '-1' ? undefined : labelFrom(String(cell), labels, name);
    return targetFrom(cell, plan.header.kinds?.[column], name);
  }

  const stray = plan.unnamed.find(
    (at) => at > 0 && String(values[at] ?? '').trim() !== '' && plan.names[at] === '',
  );
  if (stray !== undefined && values.length > plan.names.length && !reading.forModel)
    throw new UserError(
      `${name}, has "${values[stray]}" in column ${stray + 1}, which has no name. Name it, or put a cell that holds the delimiter in quotes.`,
    );
  if (stray !== undefined && !reading.forModel)
    reading.warn(
      `${file.name} has cells in columns with no name, which are left out. If they spilled out of a cell that holds the delimiter, put that in quotes.`,
    );
  const [target, groupBy] = [reading.target, reading.groupBy].map((column) => column && columnName(column));
  const group = groupBy ? cellAt(plan.names.indexOf(groupBy)) : undefined;
  const label = target ? targetIn(target) : undefined;
  // A row with no target is in no holdout.
  if (group === null && reading.split === 'train' && !(target && label === undefined))
    throw new UserError(`${name}, has no "${groupBy}", so it is in no group. Fill it in.`);
  return {
    name,
    inputs,
    identity: plan.hasRow ? () => identityOf(values, plan) : undefined,
    target: label,
    group: group?.toString(),
    row: () =>
      Object.fromEntries(plan.heading.names.flatMap((column, at) => (column ? [[column, values[at]]] : []))),
  };
}

type FileColumns = { file: SourceFile; names: string[] };

function checkHasColumnsOf(has: FileColumns, other: FileColumns): void {
  const absent = has.names.find((name) => !other.names.includes(name));
  if (absent)
    throw new UserError(
      `${has.file.name} has the column "${absent}", but ${other.file.name} does not. Add it there, or list it under the format's \`ignore\`.`,
    );
}

export async function* tableSamples(
  files: readonly SourceFile[],
  source: TableSource,
  options: TableOptions,
  reading: Reading,
): AsyncGenerator<Sample> {
  const named = namedColumns(options, reading);
  const target = reading.target && columnName(reading.target);
  const [, clash] =
    named.find(([column, option]) => column === target && ['features', 'text', 'ignore'].includes(option)) ??
    [];
  if (clash) throw new UserError(`"${target}" is the target, so it cannot be under \`${clash}\` too.`);
  if (options.labels && !reading.forModel && (!target || options.numeric?.includes(target)))
    throw new UserError('`labels` names the classes of a `target`, and this table has none. Remove it.');
  const { forModel, survey } = reading;
  const readByModel = [
    forModel?.columns ?? [],
    options.text ? [] : (forModel?.text ?? survey?.texts?.text ?? []),
  ].flat();
  const needed: [column: string, option: string][] = [
    ...named.filter(([, option]) => reading.split === 'train' || option === 'text' || option === 'features'),
    ...readByModel.map((column): [string, string] => [column, '']),
  ];
  let first: FileColumns | undefined;

  function check(file: SourceFile, names: string[]): void {
    const [absent, option] = needed.find(([column]) => !names.includes(column)) ?? [];
    if (absent !== undefined)
      throw new UserError(
        `${file.name} has no column "${absent}", which ${option ? `\`${option}\` names` : 'the model reads'}. ${suggestion(absent, names)}`,
      );
    const own = {
      file,
      names: names.filter((name) => !UNNAMED.test(name) && !options.ignore?.includes(name)),
    };
    first ??= own;
    if (reading.forModel || options.features) return;
    checkHasColumnsOf(first, own);
    checkHasColumnsOf(own, first);
  }

  for (const file of files) {
    const seen = new Set<string>();
    // Rows of JSON that leave out their missing values keep coming back to the same names.
    const plans = new LRUCache<string, Plan>({ max: PLANS_KEPT });
    let [plan, heading]: [Plan?, Heading?] = [];
    for await (const row of source(file, reading, unique([...named, ...needed].map(([column]) => column)))) {
      if (!plan || heading !== row.heading) {
        heading = row.heading;
        plan = remember<string, Plan>(plans, heading.names.join('\0'), () =>
          planFor(row.heading, file, options, reading),
        );
        for (const name of plan.names) seen.add(name);
        if (!row.heading.isSparse) check(file, plan.names);
      }
      const sample = sampleOf(row, plan, file, options, reading);
      if (target && reading.split === 'train') checkTarget(sample, target, plan, !!options.labels);
      yield sample;
    }
    if (plan?.heading.isSparse) check(file, [...seen]);
  }
}
