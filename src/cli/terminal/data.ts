// What a data set holds, as `pipe init` and `pipe peek` say it.
import { sum } from '../../common/collections.ts';
import { counted, grouped, listed } from '../../common/format.ts';
import {
  type Column,
  type ColumnRole,
  type Columns,
  type DataFacts,
  describeColumn,
  type Feature,
  vocabularySize,
} from '../../data/columns.ts';
import { columnName } from '../../data/formats/tables/cells.ts';
import { clipped, numberText, oneLine } from '../../runs/format.ts';
import { table } from './text.ts';

const MOST_CLASSES = 20;
const MOST_COLUMNS = 40;
const LONGEST_NAME = 40;

export const nameText = (name: string): string => clipped(oneLine(name), LONGEST_NAME);

export const indented = (text: string): string => text.replaceAll(/^(?=.)/gm, '  ');

/** A column for each split, and a row for each class. */
function countRows({ splits, targets }: DataFacts): string[][] {
  const rank = (split: string): number => ['test', 'valid', 'train'].indexOf(split);
  const order = Object.keys(splits).sort((a, b) => rank(b) - rank(a));
  const all = order.map((split) => splits[split]);
  const names =
    targets && 'names' in targets && all.some(({ classCounts }) => classCounts) ? targets.names : [];
  const row = (name: string, from: number, to: number): string[] => [
    `  ${name}`,
    ...all.map(({ classCounts }) => (classCounts ? grouped(sum(classCounts.slice(from, to))) : '-')),
  ];
  const others = names.length - MOST_CLASSES;
  const unlabelled = targets && all.some(({ hasTargets }) => !hasTargets);
  return [
    ['', ...order],
    ['samples', ...all.map(({ count }) => grouped(count))],
    ...names.slice(0, MOST_CLASSES).map((name, at) => row(nameText(name), at, at + 1)),
    ...(others > 0 ? [row(`${grouped(others)} more`, MOST_CLASSES, names.length)] : []),
    ...(unlabelled
      ? [['  no target', ...all.map(({ hasTargets, count }) => (hasTargets ? '-' : grouped(count)))]]
      : []),
  ];
}

function roleOf(feature: Feature): [role: string, detail: string] {
  if ('categories' in feature) {
    const { categories } = feature;
    return ['category', `${counted(categories.length, 'value')}: ${listed(categories.map(nameText), 5)}`];
  }
  if ('date' in feature)
    return [
      'date',
      `its time, and its place in the year, the month${feature.date.clock ? ', the week and the day' : ' and the week'}`,
    ];
  const scale = `mean ${numberText(feature.mean)}, deviation ${numberText(feature.std)}`;
  return ['number', feature.gaps ? `${scale}, with gaps` : scale];
}

function kindText(column: Column): string {
  if (column.kind === 'classes') return counted(column.names.length, 'class', 'classes');
  if (column.kind === 'values' && column.table) return `${counted(column.shape[0], 'number')}, from a table`;
  if (column.kind === 'values' && sum(column.shape) === 1) return 'a number';
  if (column.kind !== 'text') return oneLine(describeColumn(column));
  const unit =
    column.own || column.tokenizer
      ? 'token'
      : column.merges
        ? 'BPE token'
        : column.separator
          ? 'word'
          : 'character';
  return `${describeColumn(column)}, with a vocabulary of ${counted(vocabularySize(column), unit)}`;
}

/** In the order of the file. If there are too many to show, those that are no features come first. */
function columnRows({ roles = [] }: DataFacts, { inputs }: Columns): string[][] {
  const tables = Object.values(inputs).flatMap((column) => (column.kind === 'values' && column.table) || []);
  const features = new Map(tables.map((feature) => [feature.name, feature]));
  const isFeature = ({ name }: ColumnRole): number => +features.has(columnName(name));
  const ordered = roles.length > MOST_COLUMNS ? roles.toSorted((a, b) => isFeature(a) - isFeature(b)) : roles;
  return ordered.map(({ name, role, reason }) => {
    const feature = features.get(columnName(name));
    const own = role === 'leftOut' ? ['left out', `it ${oneLine(reason ?? '')}`] : [role];
    return [nameText(name), ...(feature ? roleOf(feature) : own)];
  });
}

/** `columns` are a model's, where that reads the data in its own way. */
export function dataText(facts: DataFacts, columns: Columns = facts): string {
  const roles = columnRows(facts, columns);
  const more = roles.length > MOST_COLUMNS ? [[`and ${grouped(roles.length - MOST_COLUMNS)} more`]] : [];
  const kinds = [
    ...Object.values(columns.inputs).map((column) => ['input', kindText(column)]),
    ...(columns.targets ? [['target', kindText(columns.targets)]] : []),
  ];
  return [
    table(countRows(facts)),
    table(kinds),
    ...(roles.length > 0 ? [table([['column', 'role'], ...roles.slice(0, MOST_COLUMNS), ...more])] : []),
  ]
    .map(indented)
    .join('\n');
}
