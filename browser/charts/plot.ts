// What a chart is given to draw, and where that goes on the screen.
import { scaleLinear, scaleLog } from 'd3-scale';
import { range } from '../../src/common/collections.ts';
import { clipped, numberText } from '../../src/runs/format.ts';

export type Span = [from: number, to: number];

export interface Axis {
  label?: string;
  isLog?: boolean;
  /** Its ticks are whole numbers. */
  isWhole?: boolean;
  /** Its values are 0, 1, 2 and so on, and stand for these. */
  names?: string[];
  format?(value: number): string;
}

export type Shape = 'line' | 'dot' | 'hollow' | 'ring' | 'cross' | 'square' | 'rule';

/** What the tooltip says of a point. */
export interface Reading {
  place: string;
  value: string;
  notes?: string[];
}

/** A line, or a set of points. A NaN leaves a gap, and a point at ±Infinity is drawn at the chart's edge. */
export interface Trace {
  /** Its own among a chart's traces. */
  id: string;
  label: string;
  colour: string;
  shape: Shape;
  x: readonly number[];
  y: readonly number[];
  /** The values before smoothing, drawn faintly. */
  raw?: readonly number[];
  /** Half the height of a band around the line. */
  spread?: readonly number[];
  emphasis?: 'strong' | 'faint';
  /** It does not stretch the vertical axis, unless all traces say so. */
  mayOverflow?: boolean;
  /** The entries of legends and the rows of tables that stand for it. A click picks the first. */
  keys?: readonly string[];
  read?(index: number): Reading;
}

export interface Mark {
  x: number;
  y: number;
  shape: Shape;
  colour: string;
  /** It is left out where an earlier mark's is in its way. */
  label?: string;
}

/** A dashed vertical line. */
export interface Rule {
  x: number;
  label?: string;
  colour: string;
}

export interface Plot {
  x: Axis;
  y: Axis;
  traces: readonly Trace[];
  marks?: readonly Mark[];
  rules?: readonly Rule[];
}

export interface Scale {
  (value: number): number;
  invert(pixel: number): number;
  domain: Span;
  ticks: { at: number; text: string }[];
}

export interface Frame {
  width: number;
  height: number;
  left: number;
  right: number;
  top: number;
  bottom: number;
  x: Scale;
  y: Scale;
}

/** The width of a letter of a chart's text. No font is measured, so it is generous. */
export const LETTER = 6.6;
const [INSET, ROOM, FAR] = [8, 15, 1e5];
const TICK_SPACING = { x: 62, y: 32 };

function extentOf(lists: readonly (readonly number[])[], { isLog, names }: Axis): Span {
  if (names) return [-0.5, names.length - 0.5];
  let [low, high] = [Infinity, -Infinity];
  for (const values of lists) {
    for (const value of values) {
      if (!Number.isFinite(value) || (isLog && value <= 0)) continue;
      if (value < low) low = value;
      if (value > high) high = value;
    }
  }
  if (low > high) return isLog ? [0.1, 1] : [0, 1];
  if (low < high) return [low, high];
  if (isLog) return [low / 2, low * 2];
  return low === 0 ? [-1, 1] : [low - Math.abs(low), low + Math.abs(low)];
}

function tickText(value: number): string {
  const size = Math.abs(value);
  const isExtreme = size >= 1e7 || (size > 0 && size < 1e-4);
  // A chart that is zoomed far in needs more digits than a table does.
  const rounded = Number(value.toPrecision(10));
  return isExtreme ? rounded.toExponential().replace('+', '') : String(rounded);
}

function logTicks([low, high]: Span, count: number): number[] {
  const decades = Math.log10(high) - Math.log10(low);
  if (decades < 1) return scaleLinear([low, high], []).ticks(count);
  const step = Math.ceil(decades / count);
  // So that 1 is a tick, near which the sound curves of a loss lie.
  const first = step * Math.floor(Math.log10(low) / step);
  const factors = [[1, 2, 5], [1, 3], [1]].find(({ length }) => length * decades <= count + 0.5) ?? [1];
  const powers = range(decades / step + 2).map((index) => first + index * step);
  const values = powers.flatMap((power) => factors.map((factor) => Number(`${factor}e${power}`)));
  return values.filter((value) => value >= low && value <= high);
}

function scaleOf(axis: Axis, domain: Span, pixels: Span, spacing: number): Scale {
  const { isLog, isWhole, names, format = tickText } = axis;
  const scale = (isLog ? scaleLog : scaleLinear)(domain, pixels);
  const length = Math.abs(pixels[1] - pixels[0]);
  const count = Math.max(2, Math.floor(length / spacing));
  const numbers = isLog ? logTicks(domain, count) : scale.ticks(count);
  const letters = Math.max(3, Math.floor(length / (names?.length ?? 1) / LETTER));
  const every = Math.ceil(((names?.length ?? 1) * 4 * LETTER) / length);
  const ticks = names
    ? names.map((name, at) => ({ at, text: clipped(name, letters) })).filter(({ at }) => at % every === 0)
    : numbers.filter((at) => !isWhole || Number.isInteger(at)).map((at) => ({ at, text: format(at) }));
  // Several times as fast as `scale`, and it is called for every point.
  const [start, end] = isLog ? domain.map(Math.log) : domain;
  const slope = (pixels[1] - pixels[0]) / (end - start);
  const position = (value: number): number => {
    if (isLog && value <= 0) return Number.NaN;
    return Math.max(-FAR, Math.min(FAR, pixels[0] + slope * ((isLog ? Math.log(value) : value) - start)));
  };
  const inView = ticks.filter(({ at }) => at >= domain[0] && at <= domain[1]);
  return Object.assign(position, { invert: scale.invert, domain, ticks: inView });
}

/** The heights of a trace between `from` and `to`. Of a line, also those at which it enters and leaves. */
function heightsWithin({ x, shape }: Trace, values: readonly number[], [from, to]: Span): number[] {
  const crossings = (shape === 'line' ? [from, to] : []).flatMap((edge) => {
    const at = x.findIndex((each) => each > edge);
    return at > 0
      ? values[at - 1] + ((values[at] - values[at - 1]) * (edge - x[at - 1])) / (x[at] - x[at - 1])
      : [];
  });
  return [...values.filter((_, at) => x[at] >= from && x[at] <= to), ...crossings];
}

/** The values that the vertical axis must span. */
function heightsOf(traces: readonly Trace[], across: Span): number[][] {
  const calm = traces.filter(({ mayOverflow }) => !mayOverflow);
  return (calm.length > 0 ? calm : traces).flatMap((trace) => {
    const { y, raw, spread } = trace;
    const bounds = spread ? [1, -1].map((sign) => y.map((value, at) => value + sign * spread[at])) : [];
    return [y, ...(raw ? [raw] : []), ...bounds].map((values) => heightsWithin(trace, values, across));
  });
}

/** It leaves room at an edge for a point at infinity, and for the label of a mark that is near it. */
function verticalScale(
  { y: axis, traces, marks = [] }: Plot,
  domain: Span,
  top: number,
  bottom: number,
): Scale {
  const tight = scaleOf(axis, domain, [bottom, top], TICK_SPACING.y);
  const [below, above] = [bottom, top].map((edge, side) => {
    const hasInfinity = traces.some(({ y }) => y.includes(side === 0 ? -Infinity : Infinity));
    const hasLabel = marks.some(({ y, label }) => label && Math.abs(tight(y) - edge) < ROOM + INSET);
    return INSET + (hasInfinity || hasLabel ? ROOM : 0);
  });
  const scale = scaleOf(axis, domain, [bottom - below, top + above], TICK_SPACING.y);
  const position = (value: number): number => {
    if (Math.abs(value) !== Infinity) return scale(value);
    return value > 0 ? top + INSET : bottom - INSET;
  };
  return Object.assign(position, scale);
}

/** `zoom` replaces the extent of the data. The vertical axis fits what is in view. */
export function frameOf(plot: Plot, width: number, height: number, zoom: { x?: Span; y?: Span } = {}): Frame {
  const { traces, rules = [] } = plot;
  const usable = (span: Span | undefined, { isLog }: Axis): Span | undefined =>
    isLog && span && span[0] <= 0 ? undefined : span;
  const places = traces.map(({ x }) => x);
  const across = usable(zoom.x, plot.x) ?? extentOf(places, plot.x);
  const upward = usable(zoom.y, plot.y) ?? extentOf(heightsOf(traces, across), plot.y);
  const [top, bottom] = [rules.some(({ label }) => label) ? 26 : 4, height - 34];
  const y = verticalScale(plot, upward, top, bottom);
  const left = Math.max(4, ...y.ticks.map(({ text }) => text.length)) * LETTER + (plot.y.label ? 24 : 8);
  const right = width - 6;
  const x = scaleOf(plot.x, across, [left + INSET, right - INSET], TICK_SPACING.x);
  return { width, height, left, right, top, bottom, x, y };
}

export function isInside({ left, right, top, bottom }: Frame, x: number, y: number): boolean {
  return x >= left && x <= right && y >= top && y <= bottom;
}

/** The `d` of an SVG path through the points. */
export function pathOf(frame: Frame, xs: readonly number[], ys: readonly number[]): string {
  let [path, command] = ['', 'M'];
  for (const [at, value] of ys.entries()) {
    const [x, y] = [frame.x(xs[at]), Number.isFinite(value) ? frame.y(value) : Number.NaN];
    const isGap = Number.isNaN(x + y);
    // With round caps, `h0` leaves a dot where a point has no neighbour.
    if (!isGap)
      path += `${command}${Math.round(x * 10) / 10} ${Math.round(y * 10) / 10}${command === 'M' ? 'h0' : ''}`;
    command = isGap ? 'M' : 'L';
  }
  return path;
}

/** More digits than a table has, since close curves are told apart by them. */
export function exactText(value: number): string {
  return Number.isSafeInteger(value) || !Number.isFinite(value)
    ? numberText(value)
    : tickText(Number(value.toPrecision(6)));
}

export function axisText({ names, format = exactText }: Axis, value: number): string {
  return names?.[value] ?? format(value);
}

/** What follows a mean. */
export function deviationText(deviation: number): string {
  return ` ± ${exactText(Number(deviation.toPrecision(2)))}`;
}
