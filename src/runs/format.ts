// How numbers, times and epochs are worded, in the terminal and on the page alike.
import { inline, listed } from '../common/format.ts';
import type { Verdict } from '../engine/claims.ts';

export function numberText(value: number): string {
  if (Number.isSafeInteger(value) || !Number.isFinite(value)) return String(value);
  const rounded = Number(value.toPrecision(4));
  // Every huge number is whole, such as the loss of a trial that blows up.
  return Math.abs(value) < 1e-4 || Number.isInteger(value) ? rounded.toExponential() : String(rounded);
}

export function changeText(change: number): string {
  return (change > 0 ? '+' : '') + numberText(change);
}

/** One side of a difference between runs. */
export function sideText(value: unknown): string {
  return value === null ? '–' : inline(value).replace(/^((?:folder:)?sha256:.{12}).*/, '$1');
}

/** One side of a difference in a claim's verdict. */
export function verdictText(holds: unknown): string {
  if (holds === null) return 'not checked';
  return holds ? 'holds' : 'false';
}

export function timeText(iso: string): string {
  return `${iso.slice(0, 16).replace('T', ' ')} UTC`;
}

export function secondsText(seconds: number): string {
  if (seconds < 60) return `${seconds.toFixed(seconds < 1 ? 2 : 1)}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes}m ${Math.floor(seconds % 60)}s`
    : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** `train@1…3`, for neighbouring steps of one node. */
export function spanText(steps: readonly { id: string; epoch?: number }[]): string {
  return steps.length > 1 ? `${steps[0].id}…${steps[steps.length - 1].epoch}` : steps[0].id;
}

/** The values to show for a claim: where it has a `mean(…)` or the like, that result and not each of its terms. */
export function claimValues(values: Record<string, number>): Record<string, number> {
  const reductions = Object.entries(values).filter(([name]) => /\)(\[.*\])?$/.test(name));
  return reductions.length > 0 ? Object.fromEntries(reductions) : values;
}

/** `epochs 4 and 6`, or for more than two `epochs 4 to 9`. */
export function epochsText(epochs: readonly number[]): string {
  if (epochs.length === 1) return `epoch ${epochs[0]}`;
  return `epochs ${epochs[0]} ${epochs.length > 2 ? 'to' : 'and'} ${epochs.at(-1)}`;
}

/** What a claim had to do without, and whether its copies ended at different epochs. */
export function leftOutText({ diverged, stopped, epochs }: Partial<Verdict>): string[] {
  return [
    ...(epochs ? [`mixes ${epochsText(epochs)}`] : []),
    ...(diverged ? [`diverged: ${listed(diverged, 3)}`] : []),
    ...(stopped ? [`${stopped.length} stopped`] : []),
  ];
}

/** A user's text on one line, with nothing in it that a terminal would obey. */
export function oneLine(text: string): string {
  return text.replaceAll(/\p{Cc}+/gu, ' ');
}

export function clipped(text: string, longest: number): string {
  return text.length > longest ? `${text.slice(0, longest - 1)}…` : text;
}
