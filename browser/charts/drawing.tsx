// A chart's picture: its axes, traces, marks and rules.

import type { ComponentChildren } from 'preact';
import type { Label } from './labels.ts';
import { markLabels, ruleLabels } from './labels.ts';
import { type Frame, isInside, type Plot, pathOf, type Shape, type Trace } from './plot.ts';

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
  /** How many traces the chart has. */
  among?: number;
}

export function TraceDrawing({ frame, trace, among = 1 }: TraceProps) {
  const { label, colour, shape, x, y, raw, spread, emphasis } = trace;
  const isThin = among > CROWD && emphasis !== 'strong';
  const clarity = isThin && shape === 'line' ? Math.max(0.4, 1 - among / 250) : 1;
  const opacity = emphasis === 'faint' ? 0.2 * clarity : clarity;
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
  const dots = among > CROWD || raw ? [] : pixels();
  const hasRoom = dots.length * 12 < frame.right - frame.left;
  return (
    <g data-trace={label} stroke={colour} stroke-opacity={opacity}>
      {spread && <path d={bandOf(frame, trace)} stroke="none" fill={colour} fill-opacity={0.14 * opacity} />}
      {among > CROWD && emphasis === 'strong' && (
        <path d={pathOf(frame, x, y)} stroke="var(--text)" stroke-width="3.8" />
      )}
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

function Labels({ labels, kind }: { labels: (Label | undefined)[]; kind: string }) {
  return labels.map(
    (label) =>
      label && (
        <text class={kind} x={label.x} y={label.y}>
          {label.text}
        </text>
      ),
  );
}

export function Drawing({ frame, plot, title }: { frame: Frame; plot: Plot; title: string }) {
  const { width, height, left, right, top, bottom } = frame;
  const rules = (plot.rules ?? []).filter(({ x }) => isInside(frame, frame.x(x), top));
  const marks = (plot.marks ?? []).filter(({ x, y }) => isInside(frame, frame.x(x), frame.y(y)));
  const rankOf = ({ emphasis }: Trace): number => (emphasis ? { faint: -1, strong: 1 }[emphasis] : 0);
  const traces = plot.traces.toSorted((a, b) => rankOf(a) - rankOf(b));
  const [flags, captions] = [ruleLabels(frame, rules), markLabels(frame, marks)];
  return (
    <svg class="drawing" width={width} height={height} role="img" aria-label={title}>
      <Axes frame={frame} plot={plot} />
      {rules.map(({ x, colour }, at) => (
        <path class="rule" d={`M${frame.x(x)} ${bottom}V${(flags[at]?.y ?? top + 8) - 8}`} stroke={colour} />
      ))}
      <Clipped frame={frame}>
        {traces.map((trace) => (
          <TraceDrawing key={trace.id} frame={frame} trace={trace} among={traces.length} />
        ))}
      </Clipped>
      <g class="marks">
        {marks.map(({ x, y, shape, colour }) => (
          <Sign shape={shape} colour={colour} x={frame.x(x)} y={frame.y(y)} />
        ))}
      </g>
      <Labels labels={flags} kind="label" />
      <Labels labels={captions} kind="label plain" />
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
