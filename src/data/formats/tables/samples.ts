// From a table's rows to samples: which column is the target, the group or the text, and which are features.
import { compareText, unique } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { suggestion } from '../../../common/format.ts';
import { floats } from '../../../tensors/arrays.ts';
import type { Cell, Header, Reading, Sample, SourceFile, Texts, Tokens, Value } from '../reader.ts';
import { type CellFormat, columnName, type Decimal, MISSING, toCell } from './cells.ts';
import { lookalikeOf } from './column-stats.ts';
import type { Heading, TableRow, TableSource } from './source.ts';
import { labelFrom, tagsFrom, textFrom } from './texts.ts';

/** Names are in lower case. */
export interface TableOptions {
  features?: string[];
  ignore?: string[];
  numeric?: string[];
  categorical?: string[];
  missing?: string[];
  decimal?: Decimal;
  text?: string | [string, string];
  tokens?: Tokens;
  verbatim?: boolean;
  labels?: string[];
}

/** What pandas calls a column with no name, once it has been read and saved again. */
const UNNAMED = /^(unnamed: \d+)?$/;

interface Plan {
  heading: Heading;
  cellFormat: CellFormat;
  names: string[];
  header: Header;
  /** The indices of the features, and of the columns without a name, among the row's values. */
  places: number[];
  unnamed: number[];
  /** The indices of all named columns but the target, in the order of their names. */
  identifying: number[];
}

/** Each column that an option names, and that option. */
function namedColumns(
  options: TableOptions,
  { target, groupBy }: Reading,
): [column: string, option: string][] {
  const { features, ignore, numeric, categorical, text } = options;
  return Object.entries({ target, groupBy, text, features, ignore, numeric, categorical }).flatMap(
    ([option, given = []]) => [given].flat().map((name): [string, string] => [columnName(name), option]),
  );
}

function planFor(heading: Heading, file: SourceFile, options: TableOptions, reading: Reading): Plan {
  const names = heading.names.map(columnName);
  const twice = names.find((name, place) => !UNNAMED.test(name) && names.indexOf(name) < place);
  if (twice) throw new UserError(`${file.name} has two columns called "${twice}". Rename one.`);
  const { ignore = [], numeric = [], categorical = [], missing = MISSING } = options;
  const features = options.features ?? reading.forModel?.columns;
  const roles = [reading.target, features ? undefined : reading.groupBy];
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
    cellFormat: {
      ...heading,
      decimal: options.decimal ?? heading.decimal,
      missing: new Set(missing.map((word) => word.toLowerCase())),
    },
    names,
    header: { names: names.filter(isFeature), kinds, missing: options.missing },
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

function checkTarget(
  { name, target }: Sample,
  column: string,
  { names, header }: Plan,
  isNamed: boolean,
): void {
  if (!names.includes(column))
    throw new UserError(
      `${name}, has no column "${column}", which \`target\` names. ${suggestion(column, names)}`,
    );
  if (target === undefined) throw new UserError(`${name} has no target. Give it one, or take it out.`);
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

function sampleOf(
  { place, values }: TableRow,
  plan: Plan,
  file: SourceFile,
  options: TableOptions,
  reading: Reading,
): Sample {
  const name = `${file.name}, ${place}`;
  function cellAt(at: number): Cell {
    try {
      return toCell(values[at], plan.cellFormat);
    } catch (error) {
      throw error instanceof UserError
        ? new UserError(`${name}: "${plan.heading.names[at]}" ${error.message}`)
        : error;
    }
  }
  function inputs(): Value[] {
    const { text, tokens = { type: 'words' } } = options;
    if (!text) return [{ kind: 'row', header: plan.header, cells: plan.places.map(cellAt) }];
    const textIn = (column: string): Texts =>
      textFrom(values[plan.names.indexOf(column)], name, options.verbatim);
    const texts =
      typeof text === 'string' ? textIn(text) : { text: textIn(text[0]).text, second: textIn(text[1]).text };
    return [{ kind: 'text', ...texts, tokens, cell: text, verbatim: options.verbatim }];
  }

  function targetIn(column: string): Sample['target'] {
    const at = plan.names.indexOf(column);
    const { text, labels } = options;
    if (typeof text === 'string' && Array.isArray(values[at]))
      return tagsFrom(values[plan.names.indexOf(text)], values[at], labels, name);
    const cell = cellAt(at);
    if (labels && cell !== null) return labelFrom(String(cell), labels, name);
    return targetFrom(cell, plan.header.kinds?.[column], name);
  }

  const stray = plan.unnamed.find(
    (at) => at > 0 && String(values[at] ?? '').trim() !== '' && plan.names[at] === '',
  );
  if (stray !== undefined && !reading.forModel)
    throw new UserError(
      `${name}, has "${values[stray]}" in column ${stray + 1}, which has no name. Name it, or put a cell that holds the delimiter in quotes.`,
    );
  const [target, groupBy] = [reading.target, reading.groupBy].map((column) => column && columnName(column));
  const group = groupBy ? cellAt(plan.names.indexOf(groupBy)) : undefined;
  if (group === null && reading.split === 'train')
    throw new UserError(`${name}, has no "${groupBy}", so it is in no group. Fill it in.`);
  return {
    name,
    inputs,
    identity: options.text ? undefined : () => identityOf(values, plan),
    target: target ? targetIn(target) : undefined,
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
  const needed: [column: string, option: string][] = [
    ...named.filter(([, option]) => reading.split === 'train' || option === 'text' || option === 'features'),
    ...(reading.forModel?.columns ?? []).map((column): [string, string] => [column, '']),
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
    let plan: Plan | undefined;
    for await (const row of source(file, reading, unique([...named, ...needed].map(([column]) => column)))) {
      if (plan?.heading !== row.heading) {
        plan = planFor(row.heading, file, options, reading);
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
