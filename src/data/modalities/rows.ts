// Rows of a table. The cells are stored as they were read, and become numbers by the model's features with each batch.
import { compareText, remember, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { counted, listed, suggestion } from '../../common/format.ts';
import type { ColumnRole, Feature, ValuesColumn } from '../columns.ts';
import type { Cell, Header, Value } from '../formats/reader.ts';
import { NOT_NUMBERS } from '../formats/tables/cells.ts';
import {
  type ColumnStats,
  count,
  emptyStats,
  featureOf,
  unseenIn,
  WHOLE,
} from '../formats/tables/column-stats.ts';
import { dateProblem } from '../formats/tables/date-stats.ts';
import { calendarOf, calendarWidth, momentOf, parseDate } from '../formats/tables/dates.ts';
import {
  type ColumnEncoder,
  type EncoderContext,
  type Transform,
  textFromArray,
  textToArray,
} from './modality.ts';

type Row = Extract<Value, { kind: 'row' }>;

interface Table {
  /** Each column's place in a stored row. */
  places: Map<string, number>;
  columnStats: ColumnStats[];
  rows: number;
  firstName: string;
}

export function widthOf(feature: Feature): number {
  if ('categories' in feature) return feature.categories.length;
  return 1 + +feature.gaps + ('date' in feature ? calendarWidth(feature.date.clock) : 0);
}

function roleOf(name: string, feature: Feature | string): ColumnRole {
  if (typeof feature === 'string') return { name, role: 'leftOut', reason: feature };
  return { name, role: 'categories' in feature ? 'category' : 'date' in feature ? 'date' : 'number' };
}

function add(table: Table, { header, cells }: Row, name: string): Cell[] {
  // Sorted, so that the order of a file's columns changes nothing.
  if (header.names.some((column) => !table.places.has(column))) {
    for (const column of header.names.toSorted(compareText))
      remember(table.places, column, () => table.columnStats.push(emptyStats()) - 1);
  }
  const placed: Cell[] = Array(table.places.size).fill(null);
  for (const [index, cell] of cells.entries()) {
    const place = table.places.get(header.names[index]) as number;
    placed[place] = cell;
    count(table.columnStats[place], cell, name);
  }
  table.rows++;
  return placed;
}

function checkSplit(
  features: readonly Feature[],
  split: string,
  table: Table,
  { warn }: EncoderContext,
): void {
  for (const feature of features) {
    const stats = table.columnStats[table.places.get(feature.name) ?? -1];
    if (!stats) {
      const hint = suggestion(feature.name, [...table.places.keys()]);
      throw new UserError(`${table.firstName} has no column "${feature.name}", which train has. ${hint}`);
    }
    const unseen = unseenIn(stats, feature);
    if (unseen.length > 0) {
      warn(
        `In the split ${split}, "${feature.name}" has ${counted(unseen.length, 'value')} that train lacks, taken as missing: ${listed(unseen, 5)}.`,
      );
    }
  }
}

export function rowEncoder({ header }: Row, context: EncoderContext): ColumnEncoder<Row> {
  const { kinds, missing, dates, unused = [] } = header;
  let roles: ColumnRole[] = [];
  const tables = new Map<string, Table>();
  const emptyTable = (firstName: string): Table => ({
    places: new Map(),
    columnStats: [],
    rows: 0,
    firstName,
  });
  const everything = emptyTable('');
  return {
    encode(row, { name, split }) {
      if (!context.hasTraining) add(everything, row, name);
      const table = remember(tables, split, () => emptyTable(name));
      return [textToArray(JSON.stringify(add(table, row, name)))];
    },
    column() {
      const { places, columnStats, rows } = tables.get('train') ?? everything;
      const used = [...places]
        .filter(([name]) => !unused.includes(name))
        .sort(([a], [b]) => compareText(a, b));
      const found = used.map(([name, place]) =>
        featureOf(name, columnStats[place], { ...context, rows, dates, kind: kinds?.[name] }),
      );
      roles = used.map(([name], at) => roleOf(name, found[at]));
      for (const { name, reason } of roles)
        if (reason && context.hasTraining) context.warn(`The column "${name}" ${reason}, so it is left out.`);
      const table = found.filter((feature) => typeof feature !== 'string');
      if (table.length === 0)
        throw new UserError(
          places.size > 0
            ? `The table has no column to learn from, since it leaves out ${listed([...places.keys()])}. List one under the format's \`numeric\`, \`categorical\` or \`text\`.`
            : 'The table has no column to learn from. If its columns are not told apart, give the format a `delimiter`.',
        );
      if (context.hasTraining) for (const [split, each] of tables) checkSplit(table, split, each, context);
      return { kind: 'values', shape: [sum(table.map(widthOf))], table, missing };
    },
    cells: (split) => [...(tables.get(split)?.places.keys() ?? [])],
    roles: () => roles,
  };
}

/** A number as it is, and a date in days. */
function measure(cell: string | number, feature: Feature): number {
  if ('date' in feature) {
    const date = parseDate(String(cell));
    const moment = date && momentOf(date, feature.date.order);
    if (moment !== undefined) return moment;
    throw new UserError(
      `The column "${feature.name}" ${dateProblem(String(cell), feature.date.order)} Write it as in 2024-12-31.`,
    );
  }
  if (typeof cell === 'number' || WHOLE.test(cell)) return Number(cell);
  throw new UserError(`The column "${feature.name}" holds "${cell}", but the model reads numbers there.`);
}

/** `onUnseen` is told of each category that the features lack. */
export function cellTransform(
  names: Header['names'],
  { table: features = [], missing }: ValuesColumn,
  onUnseen?: (column: string, category: string) => void,
): (cells: readonly Cell[], row: Float32Array) => void {
  const gaps = new Set(missing?.map((word) => word.toLowerCase()));
  // Unless the model has such a category, the usual words stand for a missing value.
  const isUsualGap = (cell: Cell): boolean =>
    !missing && typeof cell === 'string' && NOT_NUMBERS.has(cell.toLowerCase());
  let end = 0;
  const steps = features.map((feature) => {
    end += widthOf(feature);
    const slots = new Map(
      'categories' in feature ? feature.categories.map((name, slot) => [name, slot]) : [],
    );
    return { feature, slots, place: names.indexOf(feature.name), start: end - widthOf(feature) };
  });
  return (cells, row) => {
    for (const { feature, slots, place, start } of steps) {
      const cell = cells[place] ?? null;
      const isOwnGap = gaps.size > 0 && gaps.has(String(cell).toLowerCase());
      if (cell === null || isOwnGap || (isUsualGap(cell) && !slots.has(String(cell)))) {
        if ('gaps' in feature && feature.gaps) row[start + 1] = 1;
      } else if ('categories' in feature) {
        const slot = slots.get(String(cell));
        if (slot === undefined) onUnseen?.(feature.name, String(cell));
        else row[start + slot] = 1;
      } else {
        const value = measure(cell, feature);
        row[start] = (value - feature.mean) / feature.std;
        if ('date' in feature) row.set(calendarOf(value, feature.date.clock), start + 1 + +feature.gaps);
      }
    }
  };
}

function checkHasColumns(names: Header['names'], features: readonly Feature[]): void {
  const absent = features.find(({ name }) => !names.includes(name));
  if (absent)
    throw new UserError(
      `The data has no column "${absent.name}", which the model reads. ${suggestion(absent.name, names)}`,
    );
}

export function rowTransform(names: Header['names'], model: ValuesColumn): Transform {
  checkHasColumns(names, model.table ?? []);
  const fill = cellTransform(names, model);
  return ([json], row) => fill(JSON.parse(textFromArray(json)), row);
}
