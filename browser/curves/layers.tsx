// Which layers train in which epoch.
import { useMemo } from 'preact/hooks';
import type { Layers as Schedule } from '../../src/report/content/layers.ts';
import { type Grid, Heatmap } from '../charts/heatmap.tsx';

const LEGEND = [
  { shape: 'square', colour: 'var(--accent)', label: 'trains' },
  { shape: 'square', colour: 'var(--line)', label: 'frozen' },
] as const;

function gridOf({ rows }: Schedule): Grid {
  return {
    rowNames: rows.map(({ name }) => name),
    columnNames: rows[0].trains.map((_, at) => String(at + 1)),
    columnLabel: 'epoch',
    rowHeight: Math.max(12, Math.min(28, Math.floor(160 / rows.length))),
    cell: (row, column) => ({ shade: rows[row].trains[column] ? 0.7 : 0 }),
    tip: (row, column) => ({
      title: `epoch ${column + 1}`,
      rows: [
        { label: rows[row].name, value: rows[row].trains[column] ? 'trains' : 'frozen', isStrong: true },
      ],
    }),
  };
}

export function Layers({ schedule }: { schedule: Schedule }) {
  const grid = useMemo(() => gridOf(schedule), [schedule]);
  const rows = () => [
    ['layer', 'epoch', 'trains'],
    ...schedule.rows.flatMap(({ name, trains }) => trains.map((each, at) => [name, at + 1, each])),
  ];
  return <Heatmap title="layers" note={schedule.label} grid={grid} legend={LEGEND} showsLegend rows={rows} />;
}
