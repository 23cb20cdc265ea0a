// A chart's picture: its axes, traces, marks and rules.
import type { ComponentChildren } from 'preact';
import { clipped } from '../../src/runs/format.ts';
import {
  type Frame,
  isInside,
  LETTER,
  type Mark,
  type Plot,
  pathOf,
  type Rule,
  type Shape,
  type Trace,
} from './plot.ts';

/** With more lines than this they are drawn thin, and without dots. */
export const CROWD = 12;

interface SymbolProps {
  shape: Shape;
  colour: string;
  x: number;
  y: number;
}

/** Also for legends, where a line and a rule are short strokes. */
export function Sign({ shape, colour, x, y }: SymbolProps) {
  const stroked = { fill: 'none', stroke: colour, 'stroke-width': 1.6, 'stroke-linecap': 'round' } as const;
  if (shape === 'dot') return <circle cx={x} cy={y} r="3.4" fill={colour} />;
  if (shape === 'hollow') return <circle cx={x} cy={y} r="3" {...stroked} stroke-width="1.3" />;
  if (shape === 'ring') return <circle cx={x} cy={y} r="6" {...stroked} />;
  if (shape === 'square') return <rect x={x - 3} y={y - 3} width="6" height="6" fill={colour} />;
  if (shape === 'cross') return <path d={`M${x - 4} ${y - 4}l8 8m0-8l-8 8`} {...stroked} />;
  if (shape === 'rule') return <path d={`M${x} ${y - 6}v12`} {...stroked} stroke-dasharray="2 3" />;
  return <path d={`M${x - 6} ${y}h12`} {...stroked} stroke-width="2.5" />;
}

function bandOf(frame: Frame, { x, y, spread = [] }: Trace): string {
  const known = [...spread.keys()].filter((at) => Number.isFinite(y[at] + spread[at]));
  const floor = frame.y.domain[0];
  const heights = [
    ...known.map((at) => y[at] + spread[at]),
    ...known.toReversed().map((at) => Math.max(floor, y[at] - spread[at])),
  ];
  return pathOf(
    frame,
    [...known, ...known.toReversed()].map((at) => x[at]),
    heights,
  );
}

interface TraceProps {
  frame: Frame;
  trace: Trace;
  isCrowded?: boolean;
}

export function TraceDrawing({ frame, trace, isCrowded }: TraceProps) {
  const { label, colour, shape, x, y, raw, spread, emphasis } = trace;
  const isThin = isCrowded && emphasis !== 'strong';
  const opacity = emphasis === 'faint' ? 0.16 : isThin && shape === 'line' ? 0.5 : 1;
  const pixels = () =>
    x
      .map((value, at) => [frame.x(value), frame.y(y[at])])
      .filter(([across, down]) => isInside(frame, across, down));
  if (shape !== 'line') {
    return (
      <g data-trace={label} fill-opacity={opacity * 0.85} stroke-opacity={opacity}>
        {pixels().map(([across, down]) => (
          <Sign shape={shape} colour={colour} x={across} y={down} />
        ))}
      </g>
    );
  }
  const dots = isThin || raw ? [] : pixels();
  const hasRoom = dots.length * 12 < frame.right - frame.left;
  return (
    <g data-trace={label} stroke={colour} stroke-opacity={opacity}>
      {spread && <path d={bandOf(frame, trace)} stroke="none" fill={colour} fill-opacity={0.14 * opacity} />}
      {raw && !isThin && <path d={pathOf(frame, x, raw)} stroke-opacity={0.22 * opacity} />}
      <path
        d={pathOf(frame, x, y)}
        stroke-width={x.length === 1 ? 5 : emphasis === 'strong' ? 2.4 : isThin ? 1 : 1.6}
      />
      {hasRoom && (
        <path d={dots.map(([across, down]) => `M${across} ${down}h0`).join('')} stroke-width="4.4" />
      )}
    </g>
  );
}

function Axes({ frame, plot }: { frame: Frame; plot: Plot }) {
  const { x, y, left, right, top, bottom, height } = frame;
  return (
    <g class="axes">
      <path class="grid" d={y.ticks.map(({ at }) => `M${left} ${y(at)}H${right}`).join('')} />
      <path
        class="edge"
        d={`M${left} ${bottom}H${right}${x.ticks.map(({ at }) => `M${x(at)} ${bottom}v4`).join('')}`}
      />
      <g class="y" text-anchor="end">
        {y.ticks.map(({ at, text }) => (
          <text x={left - 6} y={y(at) + 3.5}>
            {text}
          </text>
        ))}
      </g>
      <g class="x" text-anchor="middle">
        {x.ticks.map(({ at, text }) => (
          <text x={x(at)} y={bottom + 16}>
            {text}
          </text>
        ))}
      </g>
      <text x={(left + right) / 2} y={height - 3} text-anchor="middle">
        {plot.x.label}
      </text>
      <text transform={`translate(10 ${(top + bottom) / 2}) rotate(-90)`} text-anchor="middle">
        {plot.y.label}
      </text>
    </g>
  );
}

interface Label {
  text: string;
  x: number;
  /** The heights that it may take, the best first. */
  heights: number[];
  colour?: string;
}

/** Each label takes the first of its heights that is free, and is left out if none is. */
function Labels({ frame, labels }: { frame: Frame; labels: Label[] }) {
  const taken: { from: number; to: number; y: number; text: string }[] = [];
  return labels.map(({ text: whole, x, heights, colour }) => {
    const text = clipped(whole, Math.floor((frame.right - frame.left) / LETTER));
    const width = text.length * LETTER * 0.9;
    const from = Math.max(frame.left, Math.min(x, frame.right - width));
    const rivals = taken.filter((other) => other.from < from + width + 4 && from < other.to + 4);
    const y = heights.find((height) => rivals.every((other) => Math.abs(other.y - height) >= 11));
    if (y === undefined || rivals.some((other) => other.text === text)) return undefined;
    taken.push({ from, to: from + width, y, text });
    return (
      <text class="label" x={from} y={y} style={{ fill: colour }}>
        {text}
      </text>
    );
  });
}

function markLabel(frame: Frame, { x, y, label = '' }: Mark): Label {
  const down = frame.y(y);
  const heights = [down - 11, down + 19].filter(
    (height) => height > frame.top + 8 && height < frame.bottom - 2,
  );
  return { text: label, x: frame.x(x) - (label.length * LETTER * 0.9) / 2, heights, colour: 'var(--text)' };
}

function ruleLabel(frame: Frame, { x, label }: Rule): Label {
  return { text: label, x: frame.x(x) - 3, heights: [frame.top - 4, frame.top - 16] };
}

export function Drawing({ frame, plot, title }: { frame: Frame; plot: Plot; title: string }) {
  const { width, height, left, right, top, bottom } = frame;
  const rules = (plot.rules ?? []).filter(({ x }) => isInside(frame, frame.x(x), top));
  const marks = (plot.marks ?? []).filter(({ x, y }) => isInside(frame, frame.x(x), frame.y(y)));
  const rankOf = ({ emphasis }: Trace): number => (emphasis ? { faint: -1, strong: 1 }[emphasis] : 0);
  const traces = plot.traces.toSorted((a, b) => rankOf(a) - rankOf(b));
  const labels = [
    ...marks.filter(({ label }) => label).map((mark) => markLabel(frame, mark)),
    ...rules.map((rule) => ruleLabel(frame, rule)),
  ];
  return (
    <svg class="drawing" width={width} height={height} role="img" aria-label={title}>
      <Axes frame={frame} plot={plot} />
      {rules.map(({ x, colour }) => (
        <path class="rule" d={`M${frame.x(x)} ${top}V${bottom}`} stroke={colour} />
      ))}
      <Clipped frame={frame}>
        {traces.map((trace) => (
          <TraceDrawing key={trace.id} frame={frame} trace={trace} isCrowded={traces.length > CROWD} />
        ))}
      </Clipped>
      <g class="marks">
        {marks.map(({ x, y, shape, colour }) => (
          <Sign shape={shape} colour={colour} x={frame.x(x)} y={frame.y(y)} />
        ))}
      </g>
      <Labels frame={frame} labels={labels} />
      {traces.length === 0 && (
        <text x={(left + right) / 2} y={(top + bottom) / 2} text-anchor="middle">
          Nothing is shown
        </text>
      )}
    </svg>
  );
}

/** Cuts off what lies beyond the axes. */
export function Clipped({
  frame: { left, right, top, bottom },
  children,
}: {
  frame: Frame;
  children: ComponentChildren;
}) {
  const [width, height] = [Math.max(0, right - left), bottom - top];
  return (
    <svg
      x={left}
      y={top}
      width={width}
      height={height}
      viewBox={`${left} ${top} ${width} ${height}`}
      aria-hidden="true"
    >
      <g fill="none" stroke-linecap="round" stroke-linejoin="round">
        {children}
      </g>
    </svg>
  );
}
