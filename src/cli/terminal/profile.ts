// The tables of `pipe run --profile`.
import { sum } from '../../common/collections.ts';
import type { RunEvent } from '../../engine/events.ts';
import { type Painter, table } from './text.ts';

const MOST_ROWS = 20;

export type ProfileEvent = Extract<RunEvent, { kind: 'profile' }>;
type Totals = Map<string, number>;

function tableOf(heading: string, totals: Totals, paint: Painter): string {
  const sorted = [...totals].sort((a, b) => b[1] - a[1]);
  const rest = sum(sorted.splice(MOST_ROWS).map(([, seconds]) => seconds));
  const whole = sum(totals.values());
  const rows = [...sorted, ...(rest > 0 ? [['the rest', rest] as const] : [])].map(([name, seconds]) => [
    name,
    seconds.toFixed(2).padStart(7),
    `${((100 * seconds) / whole).toFixed(1)}%`.padStart(6),
  ]);
  return `\n${table([[heading, 'seconds', ' share'].map((text) => paint('bold', text)), ...rows])}`;
}

function addTo(totals: Totals, prefix: string, more: Record<string, number>): void {
  for (const [name, seconds] of Object.entries(more))
    totals.set(prefix + name, (totals.get(prefix + name) ?? 0) + seconds);
}

export function profileText(events: readonly ProfileEvent[], paint: Painter): string {
  const [phases, operators]: Totals[] = [new Map(), new Map()];
  for (const event of events) {
    addTo(phases, `${event.step.node.name}: `, event.phases);
    addTo(operators, '', event.operators);
  }
  if (phases.size === 0) return '\nNo model step ran, so there is nothing to profile. Add --force NODE.\n';
  return tableOf('phase', phases, paint) + (operators.size > 0 ? tableOf('operator', operators, paint) : '');
}
