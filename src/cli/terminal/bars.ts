// One running step or download as a line of the live view. What matters least goes first when the terminal is narrow.
import { oneLine, secondsText } from '../../runs/format.ts';
import { type Painter, widthOf } from './text.ts';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const SPIN_MS = 100;

export interface Reading {
  at: number;
  done: number;
  total?: number;
  samples?: number;
  unit?: string;
  /** `12/188`, or a size. */
  amount: string;
  values?: string[];
}

export interface Running {
  label: string;
  startedAt: number;
  printedAt: number;
  first?: Reading;
  latest?: Reading;
}

function rateText(rate: number): string {
  return rate >= 1000 ? `${(rate / 1000).toFixed(1)}k` : rate.toFixed(rate < 10 ? 1 : 0);
}

/** From the first report on, since what came before it was compiling, or the work of an earlier run. */
export function paceOf({ first, latest }: Running): { speed?: string; left?: string } {
  if (!first || !latest || latest.done <= first.done || latest.at <= first.at) return {};
  const seconds = (latest.at - first.at) / 1000;
  const { total, done, samples, unit = 'samples' } = latest;
  const left = total && (seconds / (done - first.done)) * (total - done);
  return {
    speed: samples ? `${rateText((samples - (first.samples ?? 0)) / seconds)} ${unit}/s` : undefined,
    left: left === undefined ? undefined : `${left < 59 ? `${Math.ceil(left)}s` : secondsText(left)} left`,
  };
}

export function barLine(entry: Running, now: number, columns: number, paint: Painter): string {
  const { latest, startedAt } = entry;
  const label = oneLine(entry.label).slice(0, Math.max(1, columns - 3));
  const head = `${paint('cyan', SPINNER[Math.floor(now / SPIN_MS) % SPINNER.length])} ${paint('bold', label)}`;
  const width = columns >= 110 ? 20 : 10;
  const filled = Math.round(width * Math.min(1, (latest?.done ?? 0) / (latest?.total || 1)));
  const bar = latest?.total && paint('cyan', '━'.repeat(filled)) + paint('dim', '─'.repeat(width - filled));
  const { speed, left } = paceOf(entry);
  const [loss, rate, ...others] = latest?.values ?? [];
  const amount = latest?.amount ?? paint('dim', `${Math.floor((now - startedAt) / 1000)}s`);
  const shown = new Set([head, bar, amount, loss, rate, ...others, speed, left].filter(Boolean));
  const leastImportantFirst = [...others.toReversed(), latest?.total && amount, rate, speed, loss, left, bar];
  for (const piece of [...leastImportantFirst, amount])
    if (widthOf([...shown].join('  ')) >= columns) shown.delete(piece);
  return [...shown].join('  ');
}
