// Measurements laid out as tables, and those written as CSV, Markdown or LaTeX.

import { groupBy, unique } from '../common/collections.ts';
import { csvLine } from '../common/csv.ts';
import { labelOf } from '../expressions/axes.ts';
import { numberText, oneLine } from './format.ts';
import { type Measurement, nameOf } from './metrics.ts';

/** Up to this many runs or points of a sweep stand side by side. More get a row each. */
const MOST_COLUMNS = 5;

export interface Grid {
  heading: string[];
  rows: string[][];
  /** How many of the first columns hold names, not numbers. */
  names: number;
  note?: string;
}

function placeOf({ run, matrix, epoch }: Measurement): [axis: string, label: string][] {
  const place = [['run', run], ...Object.entries(matrix), ['epoch', epoch]] as [string, unknown][];
  return place.flatMap(([axis, value]) => (value === undefined ? [] : [[axis, labelOf(value)]]));
}

function cellOf(measurement?: Measurement): string {
  if (!measurement) return '';
  const { value, std } = measurement;
  return numberText(value) + (std ? ` ± ${numberText(Number(std.toPrecision(2)))}` : '');
}

/** They all have the same axes. */
function gridOf(measurements: readonly Measurement[]): Grid {
  const names = unique(measurements.map(nameOf));
  const points = [...groupBy(measurements, (each) => JSON.stringify(placeOf(each))).values()].map((own) => ({
    place: placeOf(own[0]),
    byName: new Map(own.map((each) => [nameOf(each), each])),
  }));
  const counts = unique(measurements.flatMap(({ count }) => (count > 1 ? count : [])));
  const note = counts.length > 0 ? `Mean ± deviation over ${counts.join(' or ')} seeds.` : undefined;
  const axes = points[0].place.map(([axis]) => axis);
  if (points.length > MOST_COLUMNS || axes.includes('epoch')) {
    const rows = points.map(({ place, byName }) => [
      ...place.map(([, label]) => label),
      ...names.map((name) => cellOf(byName.get(name))),
    ]);
    return { heading: [...axes, ...names], rows, names: axes.length, note };
  }
  const titles = points.map(
    ({ place }) =>
      place.map(([axis, label]) => (axis === 'run' ? label : `${axis}=${label}`)).join(' ') || 'value',
  );
  const rows = names.map((name) => [name, ...points.map(({ byName }) => cellOf(byName.get(name)))]);
  return { heading: ['metric', ...titles], rows, names: 1, note };
}

/** One for each set of axes. */
export function gridsOf(measurements: readonly Measurement[]): Grid[] {
  const axesOf = (each: Measurement): string => JSON.stringify(placeOf(each).map(([axis]) => axis));
  return [...groupBy(measurements, axesOf).values()].map(gridOf);
}

/** A row a number, with all its digits. */
export function asCsv(measurements: readonly Measurement[]): string {
  const axes = unique(measurements.flatMap((each) => placeOf(each).map(([axis]) => axis)));
  const rows = measurements.map((each) => {
    const place = new Map(placeOf(each));
    return [each.node, each.metric, ...axes.map((axis) => place.get(axis)), each.value, each.std, each.count];
  });
  const heading = ['node', 'metric', ...axes, 'value', 'std', 'count'];
  return [heading, ...rows].map(csvLine).join('');
}

export function asMarkdown({ heading, rows, names, note }: Grid): string {
  const escaped = (text: string): string => oneLine(text).replaceAll(/[\\|`*_<>[\]&~$]/g, '\\$&');
  const line = (cells: string[]): string => `| ${cells.join(' | ')} |\n`;
  const rule = heading.map((_, column) => (column < names ? '---' : '---:'));
  const lines = [heading.map(escaped), rule, ...rows.map((row) => row.map(escaped))];
  return lines.map(line).join('') + (note ? `\n${note}\n` : '');
}

const LATEX: Record<string, string> = {
  '\\': '\\textbackslash{}',
  '~': '\\textasciitilde{}',
  '^': '\\textasciicircum{}',
  '<': '\\textless{}',
  '>': '\\textgreater{}',
  '|': '\\textbar{}',
  '[': '{[}',
  '*': '{*}',
  '±': '$\\pm$',
};

/** For the booktabs package. */
export function asLatex({ heading, rows, names, note }: Grid): string {
  const escaped = (text: string): string =>
    oneLine(text).replaceAll(/[\\~^<>|[*±&%$#_{}]/g, (mark) => LATEX[mark] ?? `\\${mark}`);
  const line = (cells: string[]): string => `${cells.map(escaped).join(' & ')} \\\\`;
  const columns = heading.map((_, column) => (column < names ? 'l' : 'r')).join('');
  const body = ['\\toprule', line(heading), '\\midrule', ...rows.map(line), '\\bottomrule'];
  const lines = [...(note ? [`% ${note}`] : []), `\\begin{tabular}{${columns}}`, ...body, '\\end{tabular}'];
  return `${lines.join('\n')}\n`;
}
