// For a regression: what was predicted against what is true. A perfect model's points lie on the diagonal.
import { useMemo } from 'preact/hooks';
import { grouped } from '../../src/common/format.ts';
import { Chart } from '../charts/chart.tsx';
import { exactText, type Plot } from '../charts/plot.ts';

type Points = readonly (readonly [wanted: number, predicted: number])[];

const LEGEND = [{ shape: 'line', colour: 'var(--muted)', label: 'exactly right' }] as const;

function plotOf(points: Points): Plot {
  const [x, y] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const ends = points.length > 0 ? [Math.min(...x), Math.max(...x)] : [];
  const read = (at: number) => ({ place: `true ${exactText(x[at])}`, value: exactText(y[at]) });
  return {
    x: { label: 'true' },
    y: { label: 'predicted' },
    traces: [
      { ...LEGEND[0], id: 'diagonal', x: ends, y: ends },
      { id: 'samples', label: 'predicted', colour: 'var(--accent)', shape: 'hollow', x, y, read },
    ],
  };
}

interface PredictedProps {
  id: string;
  /** Which of several. */
  output?: number;
  points: Points;
  samples: number;
}

export function Predicted({ id, output, points, samples }: PredictedProps) {
  const plot = useMemo(() => plotOf(points), [points]);
  const notes = [
    output !== undefined && `output ${output}`,
    points.length < samples && `${points.length} of ${grouped(samples)} samples`,
  ];
  const rows = () => [['true', 'predicted'], ...points.map((point) => [...point])];
  return (
    <Chart
      id={id}
      title="predicted against true"
      note={notes.filter(Boolean).join(' · ')}
      plot={plot}
      legend={LEGEND}
      showsLegend
      rows={rows}
    />
  );
}
