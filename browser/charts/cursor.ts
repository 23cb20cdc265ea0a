// The point of a chart that the reader asks about, and what the tooltip says of it.
import { range } from '../../src/common/collections.ts';
import type { Tip } from '../tooltip.tsx';
import { axisText, type Frame, isInside, type Plot, type Reading, type Trace } from './plot.ts';

/** Among more lines than `MOST_LINES`, a point's neighbours say little. */
const [MOST_ROWS, MOST_LINES] = [8, 16];

export interface Point {
  trace: Trace;
  index: number;
}

function least<Item>(items: readonly Item[], measure: (item: Item) => number): Item | undefined {
  let [best, smallest] = [undefined as Item | undefined, Infinity];
  for (const item of items) {
    const size = measure(item);
    if (size < smallest) [best, smallest] = [item, size];
  }
  return best;
}

export function pixelsOf(frame: Frame, { trace, index }: Point): [x: number, y: number] {
  return [frame.x(trace.x[index]), frame.y(trace.y[index])];
}

/** Its points that are in view. */
export function pointsOf(frame: Frame, trace: Trace): Point[] {
  const points = range(trace.x.length).map((index) => ({ trace, index }));
  return points.filter((point) => isInside(frame, ...pixelsOf(frame, point)));
}

/** `points` has a list for each trace. Of a line, only the point that is nearest across counts. */
export function nearest(frame: Frame, points: readonly Point[][], x: number, y: number): Point | undefined {
  const value = frame.x.invert(x);
  const candidates = points.flatMap((own) =>
    own[0]?.trace.shape === 'line'
      ? (least(own, ({ trace, index }) => Math.abs(trace.x[index] - value)) ?? [])
      : own,
  );
  // Of points that coincide, the one that is drawn on top wins.
  return least(candidates.toReversed(), (point) => {
    const [across, down] = pixelsOf(frame, point);
    return Math.hypot(across - x, down - y) - (point.trace.emphasis === 'strong' ? 2 : 0);
  });
}

/** The points of all lines at the same place across, from the highest down. Points that are no lines' come from left to right. */
function beside(points: readonly Point[][], { trace, index }: Point): Point[] {
  const here = points.flatMap((own) => own.filter((each) => each.trace.x[each.index] === trace.x[index]));
  return here.sort((a, b) => b.trace.y[b.index] - a.trace.y[a.index]);
}

const isSame = (a: Point, b: Point): boolean => a.trace === b.trace && a.index === b.index;

/** Where a key leads from a point. Nothing if it is not one of the arrows, Home or End. */
export function moved(frame: Frame, points: readonly Point[][], from: Point, key: string): Point | undefined {
  const across = (a: Point, b: Point): number => a.trace.x[a.index] - b.trace.x[b.index];
  const isLine = from.trace.shape === 'line';
  const along = isLine
    ? points.flat().filter(({ trace }) => trace === from.trace)
    : points.flat().sort(across);
  const at = along.findIndex((point) => isSame(point, from));
  const sideways = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: along.length - 1 }[key];
  if (sideways !== undefined) return along[sideways] ?? from;
  const step = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (step === undefined) return undefined;
  const column = isLine
    ? points.flatMap((own) => nearest(frame, [own], ...pixelsOf(frame, from)) ?? [])
    : points.flat();
  column.sort((a, b) => pixelsOf(frame, a)[1] - pixelsOf(frame, b)[1]);
  return column[column.findIndex((point) => isSame(point, from)) + step] ?? from;
}

function readingOf({ x, y }: Plot, { trace, index }: Point): Reading {
  const place = [x.label, axisText(x, trace.x[index])].filter(Boolean).join(' ');
  return trace.read?.(index) ?? { place, value: axisText(y, trace.y[index]) };
}

/** It lists the other lines at that place too, or those that are nearest. */
export function tipOf(plot: Plot, points: readonly Point[][], point: Point, title: string): Tip {
  const all =
    point.trace.shape === 'line' && plot.traces.length <= MOST_LINES ? beside(points, point) : [point];
  const at = all.findIndex((each) => isSame(each, point));
  const first = Math.max(0, Math.min(at - MOST_ROWS / 2, all.length - MOST_ROWS));
  const rows = all.slice(first, first + MOST_ROWS).map((each) => ({
    label: each.trace.label || title,
    colour: each.trace.colour,
    value: readingOf(plot, each).value,
    isStrong: isSame(each, point),
  }));
  const { place, notes = [] } = readingOf(plot, point);
  return {
    title: place,
    rows,
    notes: all.length > rows.length ? [`and ${all.length - rows.length} more`, ...notes] : notes,
  };
}
