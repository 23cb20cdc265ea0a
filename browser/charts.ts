// Draws one chart with Observable Plot. Plot writes labels as text, never as markup.
import { dot, gridY, line, type Markish, plot, pointer, ruleX, text, tip } from '@observablehq/plot';
import type { Chart, Line, Point } from '../src/report/html/chart.ts';
import { numberText } from '../src/runs/format.ts';

const HEIGHT = 190;
/** With more lines than this they are drawn thin, and without dots. */
const CROWD = 12;

interface Datum {
  x: number;
  y: number;
  owner: Line;
}

export function drawChart({ title, lines, unfreezes, isFine }: Chart, width: number): Element {
  const dataOf = (pick: (owner: Line) => (Point | undefined)[]): Datum[] =>
    lines.flatMap((owner) =>
      pick(owner).flatMap((point) => (point ? { x: point[0], y: point[1], owner } : [])),
    );
  const data = dataOf(({ points }) => points);
  const isCrowded = lines.length > CROWD;
  const at = { x: 'x', y: 'y' };
  const colour = ({ owner }: Datum): string => owner.colour;
  const last = Math.ceil(data.reduce((most, { x }) => Math.max(most, x), 1));
  const first = isFine || last === 1 || data.some(({ x }) => x === 0) ? 0 : 1;
  // Plot would otherwise put ticks between epochs.
  const ticks = Math.min(last - first, Math.floor(width / 60));
  const isFlat = data.every(({ y }) => y === data[0].y);

  const describe = ({ x, y, owner }: Datum): string =>
    [
      owner.label,
      `epoch ${numberText(x)}: ${numberText(y)}`,
      x === owner.best?.[0] && 'best epoch',
      x === owner.stop?.[0] && 'early stop',
    ]
      .filter(Boolean)
      .join('\n');
  // Neighbouring labels take turns on two lines.
  const labels = [0, 1].map((turn) =>
    text(
      unfreezes.filter((_, index) => index % 2 === turn),
      {
        ...{ x: 'epoch', text: 'text', fill: 'var(--muted)', stroke: 'var(--card)' },
        ...{ frameAnchor: 'top', textAnchor: 'start', dx: 4, dy: turn * 11 - 12 },
      },
    ),
  );
  const marks: Markish[] = [
    gridY({ ticks: 4, strokeOpacity: 0.1 }),
    ruleX(unfreezes, {
      x: 'epoch',
      stroke: 'var(--muted)',
      strokeDasharray: '3 3',
      insetTop: -12,
      ariaDescription: 'unfreezes',
    }),
    line(data, {
      ...at,
      z: ({ owner }: Datum) => owner.label,
      stroke: colour,
      strokeWidth: isCrowded ? 1 : 1.6,
      strokeOpacity: isCrowded ? 0.6 : 1,
    }),
    !isFine && (last === 1 || (!isCrowded && last <= 40)) ? dot(data, { ...at, fill: colour, r: 2.2 }) : null,
    dot(
      dataOf(({ best }) => [best]),
      {
        ...at,
        stroke: isCrowded ? colour : 'currentColor',
        r: isCrowded ? 3 : 5.5,
        ariaDescription: 'best epochs',
      },
    ),
    dot(
      dataOf(({ stop }) => [stop]),
      {
        ...at,
        stroke: 'var(--bad)',
        symbol: 'times',
        r: isCrowded ? 3 : 5,
        strokeWidth: 2,
        ariaDescription: 'early stops',
      },
    ),
    ...labels,
    tip(data, pointer({ ...at, title: describe, fill: 'var(--card)', stroke: 'var(--line)' })),
  ];
  return plot({
    ...{
      width,
      height: HEIGHT,
      marginLeft: 48,
      marginRight: 12,
      marginTop: 16,
      marginBottom: 32,
      ariaLabel: title,
    },
    x: { label: 'epoch', labelArrow: 'none', domain: [first, last], ticks, tickFormat: 'd', insetLeft: 6 },
    y: {
      label: null,
      ticks: 4,
      nice: 4,
      tickSize: 0,
      tickFormat: numberText,
      ...(isFlat && data[0].y > 0 && { domain: [0, 2 * data[0].y] }),
    },
    color: { type: 'identity' },
    marks,
  });
}
