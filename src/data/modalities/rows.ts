// Rows of a table. The cells are stored as they were read, and become numbers by the model's features with each batch.
import { compareText, remember, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { counted, listed, suggestion } from '../../common/format.ts';
import type { Feature, ValuesColumn } from '../columns.ts';
import type { Cell, Header, Value } from '../formats/reader.ts';
import { type ColumnStats, count, emptyStats, featureOf, unseenIn } from '../formats/tables/column-stats.ts';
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
  return 'categories' in feature ? feature.categories.length : 1 + +feature.gaps;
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

export function rowEncoder({ header: { kinds, missing } }: Row, context: EncoderContext): ColumnEncoder<Row> {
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
      const table = [...places]
        .sort(([a], [b]) => compareText(a, b))
        .flatMap(
          ([name, place]) =>
            featureOf(name, columnStats[place], { ...context, rows, kind: kinds?.[name] }) ?? [],
        );
      if (table.length === 0)
        throw new UserError(
          'The table has no column to learn from. If its columns are not told apart, give the format a `delimiter`.',
        );
      if (context.hasTraining) for (const [split, each] of tables) checkSplit(table, split, each, context);
      return { kind: 'values', shape: [sum(table.map(widthOf))], table, missing };
    },
    cells: (split) => [...(tables.get(split)?.places.keys() ?? [])],
  };
}

/** `onUnseen` is told of each category that the features lack. */
export function cellTransform(
  names: Header['names'],
  { table: features = [], missing = [] }: ValuesColumn,
  onUnseen?: (column: string, category: string) => void,
): (cells: readonly Cell[], row: Float32Array) => void {
  const gaps = new Set(missing.map((word) => word.toLowerCase()));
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
      if (cell === null || (gaps.size > 0 && gaps.has(String(cell).toLowerCase()))) {
        if ('gaps' in feature && feature.gaps) row[start + 1] = 1;
      } else if ('categories' in feature) {
        const slot = slots.get(String(cell));
        if (slot === undefined) onUnseen?.(feature.name, String(cell));
        else row[start + slot] = 1;
      } else if (typeof cell === 'number' || /^[-+]?\d+$/.test(cell)) {
        row[start] = (Number(cell) - feature.mean) / feature.std;
      } else
        throw new UserError(
          `The column "${feature.name}" holds "${cell}", but the model reads numbers there.`,
        );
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
