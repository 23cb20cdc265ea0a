// The confusion matrix. Cells are shaded by their share of the true class, so that a rare class shows as well as a common one.
import { useMemo } from 'preact/hooks';
import { grouped } from '../../src/common/format.ts';
import type { Scored } from '../../src/report/content/mistakes.ts';
import { type Grid, Heatmap } from '../charts/heatmap.tsx';
import { percent } from './percent.ts';

type Matrix = NonNullable<Scored['confusion']>;

const LEGEND = [
  { shape: 'square', colour: 'var(--accent)', label: 'right' },
  { shape: 'square', colour: 'var(--bad)', label: 'wrong' },
] as const;

function gridOf({ names, counts, totals }: Matrix): Grid {
  const shareOf = (row: number, column: number): number => counts[row][column] / totals[row] || 0;
  return {
    rowNames: names,
    columnNames: names,
    rowLabel: 'true',
    columnLabel: 'predicted',
    rowHeight: Math.max(15, Math.min(44, Math.floor(280 / names.length))),
    cell: (row, column) => ({
      // Most mistakes are a few per cent of their class, and would otherwise all look alike.
      shade: row === column ? shareOf(row, column) : Math.sqrt(shareOf(row, column)),
      colour: LEGEND[+(row !== column)].colour,
      text: counts[row][column] > 0 ? String(counts[row][column]) : '',
    }),
    tip: (row, column) => ({
      title:
        row === column ? `${names[row]}, predicted rightly` : `${names[row]}, taken for ${names[column]}`,
      rows: [
        { label: 'count', value: grouped(counts[row][column]), isStrong: true },
        { label: `of all ${grouped(totals[row])} of its class`, value: percent(shareOf(row, column)) },
      ],
    }),
  };
}

export function Confusion({ confusion, classCount }: { confusion: Matrix; classCount: number }) {
  const { names, counts } = confusion;
  const grid = useMemo(() => gridOf(confusion), [confusion]);
  const note =
    names.length < classCount
      ? `the ${names.length} most confused of ${grouped(classCount)} classes`
      : undefined;
  const rows = () => [['true \\ predicted', ...names], ...counts.map((row, at) => [names[at], ...row])];
  return <Heatmap title="confusion matrix" note={note} grid={grid} legend={LEGEND} showsLegend rows={rows} />;
}
