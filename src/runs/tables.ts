// Measurements laid out as tables, and those written as CSV, Markdown or LaTeX.

import { groupBy, unique } from '../common/collections.ts';
import { csvLine } from '../common/csv.ts';
import { labelOf, settingsOf } from '../expressions/axes.ts';
import { epochsText, numberText, oneLine } from './format.ts';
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

function placeOf({ run, model, epoch, ...copy }: Measurement): [axis: string, label: string][] {
  const settings = Object.entries(settingsOf(copy));
  const place: [string, unknown][] = [['run', run], ...settings, ['model', model], ['epoch', epoch]];
  return place.flatMap(([axis, value]) => (value === undefined ? [] : [[axis, labelOf(value)]]));
}

/** Those of any of the measurements, in the order of `placeOf`. */
export function axesOf(measurements: readonly Measurement[]): string[] {
  const having = (field: 'run' | 'model' | 'epoch'): string[] =>
    measurements.some((each) => each[field] !== undefined) ? [field] : [];
  const swept = measurements.flatMap((each) => Object.keys(settingsOf(each)));
  return unique([...having('run'), ...swept, ...having('model'), ...having('epoch')]);
}

/** `digits` is how many follow the decimal point. */
export function cellOf(measurement?: Measurement, digits?: number): string {
  if (!measurement?.count) return '';
  const { value, std } = measurement;
  if (digits !== undefined) return value.toFixed(digits) + (std ? ` ± ${std.toFixed(digits)}` : '');
  return numberText(value) + (std ? ` ± ${numberText(Number(std.toPrecision(2)))}` : '');
}

function repeatsText(measurements: readonly Measurement[]): string {
  const repeats = unique(measurements.flatMap(({ over = [] }) => over.map((axis) => `${axis}s`)));
  return repeats.length > 1 ? 'seeds and folds' : repeats[0];
}

/** What the means among them are over. */
export function noteOf(measurements: readonly Measurement[]): string | undefined {
  const counts = unique(measurements.flatMap(({ count }) => (count > 1 ? count : [])));
  if (counts.length === 0) return undefined;
  return `Mean ± deviation over ${counts.join(' or ')} ${repeatsText(measurements)}.`;
}

function endingText(measurement: Measurement): string[] {
  const { count, epochs, missing, diverged, stopped, stoppedAfter } = measurement;
  const after = stoppedAfter === undefined ? '' : ` after epoch ${stoppedAfter}`;
  const part = count > 0 || stopped ? `${diverged} ` : '';
  const all = count + (missing ?? 0) + (diverged ?? 0);
  return [
    stopped && `stopped${after}`,
    diverged && `${part}diverged`,
    missing && count && `only ${count} of ${all} ${repeatsText([measurement])}`,
    epochs && `mixes ${epochsText(epochs)}`,
  ].flatMap((text) => text || []);
}

/** How the copies at one point of a sweep ended, unless they all ran to the same end. */
export function statusOf(measurements: readonly Measurement[]): string {
  const texts = unique(measurements.flatMap(endingText));
  // A node that has no epochs does not know when its trial was stopped.
  return texts.filter((text) => !texts.some((other) => other.startsWith(`${text} `))).join(', ');
}

/** Only the models of past runs, which always get a row each, may differ in their axes. */
export function gridOf(measurements: readonly Measurement[], digits?: number): Grid {
  const names = unique(measurements.map(nameOf));
  // Counts, such as of updates, get no decimals.
  const hasFractions = new Set(measurements.filter(({ value, std }) => value % 1 || std).map(nameOf));
  const cell = (name: string, measurement?: Measurement): string =>
    cellOf(measurement, hasFractions.has(name) ? digits : undefined);
  const points = [...groupBy(measurements, (each) => JSON.stringify(placeOf(each))).values()].map((own) => ({
    place: placeOf(own[0]),
    status: statusOf(own),
    byName: new Map(own.map((each) => [nameOf(each), each])),
  }));
  const note = noteOf(measurements);
  const hasStatus = points.some(({ status }) => status);
  const axes = axesOf(measurements);
  const { model, drawn } = measurements[0];
  if (points.length > MOST_COLUMNS || axes.includes('epoch') || model || drawn) {
    const rows = points.map(({ place, status, byName }) => [
      ...axes.map((axis) => place.find(([name]) => name === axis)?.[1] ?? ''),
      ...(hasStatus ? [status] : []),
      ...names.map((name) => cell(name, byName.get(name))),
    ]);
    const labels = hasStatus ? [...axes, 'status'] : axes;
    return { heading: [...labels, ...names], rows, names: labels.length, note };
  }
  const titles = points.map(
    ({ place }) =>
      place.map(([axis, label]) => (axis === 'run' ? label : `${axis}=${label}`)).join(' ') || 'value',
  );
  const rows = names.map((name) => [name, ...points.map(({ byName }) => cell(name, byName.get(name)))]);
  if (hasStatus) rows.push(['status', ...points.map(({ status }) => status)]);
  return { heading: ['metric', ...titles], rows, names: 1, note };
}

/** Those with the same axes share a table. */
export function byAxes(measurements: readonly Measurement[]): Measurement[][] {
  return [...groupBy(measurements, (each) => JSON.stringify(axesOf([each]))).values()];
}

export function gridsOf(measurements: readonly Measurement[], digits?: number): Grid[] {
  return byAxes(measurements).map((own) => gridOf(own, digits));
}

/** A row a number, with all its digits. */
export function asCsv(measurements: readonly Measurement[]): string {
  const axes = axesOf(measurements);
  const endings = (['diverged', 'stopped', 'missing'] as const).filter((ending) =>
    measurements.some((each) => each[ending]),
  );
  const mixed = measurements.some(({ epochs }) => epochs) ? ['epochs'] : [];
  const rows = measurements.map((each) => {
    const place = new Map(placeOf(each));
    return [
      each.node,
      each.metric,
      ...axes.map((axis) => place.get(axis)),
      each.value,
      each.std,
      each.count,
      ...endings.map((ending) => each[ending] ?? 0),
      ...mixed.map(() => each.epochs?.join(' ')),
    ];
  });
  const heading = ['node', 'metric', ...axes, 'value', 'std', 'count', ...endings, ...mixed];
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
