// The part of a chart that is in view, kept in the address.
import { useMemo } from 'preact/hooks';
import { setSettings, useSetting } from '../address.ts';
import type { Span } from './plot.ts';

export interface Zoom {
  x?: Span;
  y?: Span;
}

function parsed(text: string): Span | undefined {
  const [from, to] = text.split(',').map(Number);
  return Number.isFinite(from + to) && from < to ? [from, to] : undefined;
}

/** With no more digits than tell its ends apart well. */
function written(span?: Span): string | undefined {
  if (!span) return undefined;
  const digits = Math.ceil(Math.log10(Math.max(...span.map(Math.abs)) / (span[1] - span[0]))) + 3;
  return digits <= 15 ? span.map((end) => Number(end.toPrecision(Math.max(3, digits)))).join() : undefined;
}

/** Charts with the same `group` zoom together along the bottom. */
export function useZoom(id: string, group = id): [Zoom, (zoom: Zoom) => void] {
  const [[x], [y]] = [useSetting(`x.${group}`), useSetting(`y.${id}`)];
  const zoom = useMemo(() => ({ x: parsed(x), y: parsed(y) }), [x, y]);
  return [zoom, (next) => setSettings({ [`x.${group}`]: written(next.x), [`y.${id}`]: written(next.y) })];
}
