// One axis of a sweep against the score, with a point for each trial.

import { unique } from '../../src/common/collections.ts';
import type { Row, Table } from '../../src/report/content/sweeps.ts';
import type { Entry } from '../charts/legend.tsx';
import { type Axis, deviationText, exactText, type Plot, type Shape, type Trace } from '../charts/plot.ts';
import { needsLog } from '../curves/numbers.ts';
import type { Picks } from '../picks.ts';
import { isBroken } from '../stops.ts';
import type { Badges } from './badges.ts';
import { hasFinished } from './rows.ts';

/** An axis with up to this many numbers gets a place for each, as a grid's does. */
const MOST_PLACES = 5;

function shapeOf(row: Row): Shape {
  if (isBroken(row.state)) return 'cross';
  return hasFinished(row) ? 'dot' : 'hollow';
}

function axisOf({ columns, rows }: Table, at: number): Axis {
  const cells = rows.map((row) => row.cells[at]).sort((a, b) => (a.value ?? 0) - (b.value ?? 0));
  const [label, names] = [columns[at].name, unique(cells.map(({ text }) => text))];
  if (names.length <= MOST_PLACES || cells.some(({ value }) => value === undefined)) return { label, names };
  const [low, high] = [Number(cells[0].value), Number(cells.at(-1)?.value)];
  return {
    label,
    isLog: low > 0 && high > 30 * low,
    isWhole: cells.every(({ value }) => Number.isInteger(value)),
  };
}

/** The axes that are worth a chart. A trial's number, a seed and a fold explain nothing. */
export function chartedAxes({ columns, rows }: Table): number[] {
  return [...columns.keys()].filter((at) => {
    const { name, kind } = columns[at];
    return (
      kind === 'axis' &&
      !['trial', 'seed', 'fold'].includes(name) &&
      rows.some(({ cells }) => cells[at].text !== rows[0].cells[at].text)
    );
  });
}

interface Shown {
  rows: readonly Row[];
  score: number;
  picks: Picks;
  badges: Badges;
}

export function scatterOf(table: Table, axis: number, { rows, score, picks, badges }: Shown): Plot {
  const x = axisOf(table, axis);
  const { name, better } = table.columns[score];
  const labelOf = ({ cells }: Row): string =>
    table.columns
      .flatMap((column, at) => (column.kind === 'axis' ? `${column.name}=${cells[at].text}` : []))
      .join();
  const traces = rows.map((row): Trace => {
    const [{ text, value: setting = Number.NaN }, { value = Number.NaN, std }] = [
      row.cells[axis],
      row.cells[score],
    ];
    // A trial that broke off with no score lies at the worse edge.
    const y = Number.isNaN(value) && isBroken(row.state) ? (better === 'max' ? -Infinity : Infinity) : value;
    const shown = Number.isFinite(y) ? exactText(y) + (std ? deviationText(std) : '') : 'none';
    return {
      id: row.key,
      label: labelOf(row),
      colour: isBroken(row.state) ? 'var(--bad)' : (row.colour ?? 'var(--accent)'),
      shape: shapeOf(row),
      x: [x.names?.indexOf(text) ?? setting],
      y: [y],
      keys: [row.key],
      emphasis: picks.hasPicks ? (picks.isPicked([row.key]) ? 'strong' : 'faint') : undefined,
      read: () => ({
        place: name,
        value: shown,
        notes: [badges.get(row.key), row.note || (row.state !== 'done' && row.state)].flatMap(
          (note) => note || [],
        ),
      }),
    };
  });
  const marks = rows.flatMap((row, at) => {
    const label = badges.get(row.key);
    return label
      ? { x: traces[at].x[0], y: traces[at].y[0], shape: 'ring' as const, colour: 'var(--text)', label }
      : [];
  });
  return { x, y: { isLog: needsLog(traces.map(({ y }) => y)) }, traces, marks };
}

export function scatterLegend(rows: readonly Row[]): Entry[] {
  return (['dot', 'hollow', 'cross'] as const).flatMap((shape) => {
    const states = unique(rows.filter((row) => shapeOf(row) === shape).map(({ state }) => state));
    const [label, colour] = [
      shape === 'dot' ? 'finished' : states.join(' or '),
      shape === 'cross' ? 'var(--bad)' : 'var(--muted)',
    ];
    return states.length > 0 ? { shape, colour, label } : [];
  });
}
