// One metric of a set of tracks, as a chart draws it, says it and saves it.

import { groupBy, unique } from '../../src/common/collections.ts';
import { grouped, listed } from '../../src/common/format.ts';
import type { Points, Track } from '../../src/report/content/curves.ts';
import { secondsText } from '../../src/runs/format.ts';
import { CROWD } from '../charts/drawing.tsx';
import {
  type Axis,
  deviationText,
  exactText,
  type Mark,
  type Plot,
  type Reading,
  type Trace,
} from '../charts/plot.ts';
import { isBroken } from '../stops.ts';
import { type Along, type Mean, meanOf, needsLog, placesOf, smoothed } from './numbers.ts';
import { type Unfreeze, unfreezeRules } from './unfreezes.ts';

/** Beyond this many lines, a mark is labelled only on those that are picked. */
const MOST_LABELLED = 4;

const AXES: Record<Along, Axis> = {
  epochs: { label: 'epoch', isWhole: true },
  updates: { label: 'update', isWhole: true },
  time: {
    label: 'time trained',
    format: (seconds) => (seconds < 60 ? `${Number(seconds.toPrecision(6))}s` : secondsText(seconds)),
  },
};

export interface Look {
  along: Along;
  /** From 0, which is none, to below 1. */
  smoothing: number;
  /** The seeds and folds of a setting are drawn as one line. */
  isMean: boolean;
  emphasisOf(track: Track): Trace['emphasis'];
}

/** One line: a track, or the mean of several. */
interface Line {
  label: string;
  tracks: Track[];
  points: Points;
  mean?: Mean;
}

function linesOf(tracks: readonly Track[], metric: string, { along, isMean }: Look): Line[] {
  const having = tracks.filter(({ metrics }) => metric in metrics);
  const groups = groupBy(having, (track) => (isMean ? track.repeatOf : undefined) ?? track);
  return [...groups.values()].map((own) => {
    const [first] = own;
    const mean = own.length > 1 ? meanOf(own, metric) : undefined;
    const fine = along !== 'epochs' && first.fine?.metrics[metric] ? first.fine : undefined;
    return {
      label: mean ? first.repeatOf || 'mean' : first.label,
      tracks: own,
      points: mean ?? fine ?? first,
      mean,
    };
  });
}

/** What happened to a track in an epoch. */
function eventsOf({ epochs, bests, unfreezes, stop }: Track, epoch: number): string[] {
  return [
    ...unfreezes
      .filter((each) => each.epoch === epoch)
      .map(({ layers }) => `The first epoch to train ${listed(layers, 4)}`),
    ...bests.filter((best) => best.epoch === epoch).map(({ metric }) => `The best epoch by ${metric}`),
    ...(stop && epoch === epochs.at(-1)
      ? [`It ${stop.text.replace(/^stopped(?! early)/, 'was stopped')}`]
      : []),
  ];
}

function readingOf({ tracks, points, mean }: Line, metric: string, index: number, drawn: number): Reading {
  const [track] = tracks;
  const [epoch, update, value] = [
    Math.ceil(points.epochs[index]),
    points.updates?.[index],
    points.metrics[metric][index],
  ];
  const isFine = points === track.fine;
  const first = index > 0 ? (points.updates?.[index - 1] ?? 0) + 1 : undefined;
  const isStretch = isFine && first !== undefined && first !== update && !metric.endsWith('.lr');
  const updates = isStretch
    ? `updates ${grouped(first)} to ${grouped(update ?? 0)}`
    : `update ${grouped(Math.round(update ?? 0))}`;
  const place = [`epoch ${epoch}`, Number.isFinite(update) && updates, secondsText(points.seconds[index])];
  const deviation = mean && mean.counts[index] > 1 ? deviationText(mean.deviations[index]) : '';
  const notes = [
    drawn !== value && Number.isFinite(value) && `Smoothed: ${exactText(drawn)}`,
    isFine && `The whole of epoch ${epoch}: ${exactText(track.metrics[metric][track.epochs.indexOf(epoch)])}`,
    ...(mean ? [`The mean of ${mean.counts[index]} of ${tracks.length} copies`] : eventsOf(track, epoch)),
  ];
  return {
    place: place.filter(Boolean).join(' · '),
    value: exactText(value) + deviation,
    notes: notes.flatMap((note) => note || []),
  };
}

function traceOf(line: Line, metric: string, { along, smoothing, emphasisOf }: Look): Trace {
  const { label, tracks, points, mean } = line;
  const values = points.metrics[metric].map((value) => (Number.isFinite(value) ? value : Number.NaN));
  const y = smoothing > 0 ? smoothed(values, smoothing) : values;
  return {
    id: `${tracks[0].setting} ${label}`,
    label,
    colour: tracks[0].colour,
    shape: 'line',
    x: placesOf(points, along),
    y,
    raw: smoothing > 0 ? values : undefined,
    spread: mean?.deviations,
    emphasis: emphasisOf(tracks[0]),
    mayOverflow: tracks.some(({ stop }) => stop?.kind === 'diverged'),
    keys: unique(tracks.flatMap(({ keys }) => keys)),
    read: (index) => readingOf(line, metric, index, y[index]),
  };
}

function marksOf(
  { tracks: [track], points, mean }: Line,
  trace: Trace,
  metric: string,
  lineCount: number,
): Mark[] {
  const { x, y, colour, emphasis } = trace;
  if (mean || emphasis === 'faint') return [];
  const isStrong = emphasis === 'strong';
  const bests = lineCount > CROWD && !isStrong ? [] : track.bests.filter((best) => best.metric === metric);
  const marks = bests.map(({ epoch }): Mark => {
    const at = points.epochs.indexOf(epoch);
    const label = isStrong || lineCount <= MOST_LABELLED ? `best: epoch ${epoch}` : undefined;
    return { x: x[at], y: y[at], shape: 'ring', colour: lineCount > 1 ? colour : 'var(--text)', label };
  });
  const last = y.findLastIndex(Number.isFinite);
  if (isBroken(track.stop?.kind))
    marks.push({ x: x[last], y: y[last], shape: 'cross', colour: 'var(--bad)' });
  else if (track.stop && (lineCount <= 4 * CROWD || isStrong))
    marks.push({ x: x[last], y: y[last], shape: 'square', colour });
  return marks;
}

export function plotOf(
  tracks: readonly Track[],
  metric: string,
  look: Look,
  unfreezes: readonly Unfreeze[],
): Plot {
  const lines = linesOf(tracks, metric, look);
  const traces = lines.map((line) => traceOf(line, metric, look));
  // The rules of the lesser charts go by the labels of the others.
  const isPlain = /\.(lr|gradNorm)$/.test(metric);
  const strongFirst = [...traces.keys()].sort(
    (a, b) => Number(!traces[a].emphasis) - Number(!traces[b].emphasis),
  );
  return {
    x: AXES[look.along],
    y: { isLog: needsLog(traces.filter(({ mayOverflow }) => !mayOverflow).map(({ raw, y }) => raw ?? y)) },
    traces,
    marks: strongFirst.flatMap((at) => marksOf(lines[at], traces[at], metric, lines.length)),
    rules: unfreezeRules(unfreezes, look.along).map((rule) =>
      isPlain ? { ...rule, label: undefined } : rule,
    ),
  };
}

/** The points that are drawn, with all their digits and with no smoothing. */
export function rowsOf(tracks: readonly Track[], metric: string, look: Look): unknown[][] {
  const lines = linesOf(tracks, metric, look);
  const ofMeans = lines.some(({ mean }) => mean) ? ['std', 'count'] : [];
  const rows = lines.flatMap(({ label, points: { epochs, updates, seconds, metrics }, mean }) =>
    epochs.map((epoch, at) => {
      const count = mean?.counts[at] ?? 1;
      const more = ofMeans.length > 0 ? [count > 1 ? mean?.deviations[at] : undefined, count] : [];
      return [label, epoch, updates?.[at], seconds[at], metrics[metric][at], ...more];
    }),
  );
  return [['curve', 'epoch', 'update', 'seconds', metric, ...ofMeans], ...rows];
}
