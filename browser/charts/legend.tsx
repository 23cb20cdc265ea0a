// Legends: of the marks in a chart, and of curves that can be picked, hidden and isolated.
import { isolate, type Picks, pointed, pointingAt, togglePicked } from '../picks.ts';
import { Sign } from './drawing.tsx';
import type { Shape } from './plot.ts';

export interface Entry {
  label: string;
  shape?: Shape;
  colour?: string;
}

export function Key({ entries }: { entries: readonly Entry[] }) {
  if (entries.length === 0) return null;
  return (
    <ul class="legend">
      {entries.map(({ label, shape, colour = 'var(--text)' }) => (
        <li key={label}>
          {shape && (
            <svg width="14" height="14" aria-hidden="true">
              <Sign shape={shape} colour={colour} x={7} y={7} />
            </svg>
          )}
          {label}
        </li>
      ))}
    </ul>
  );
}

interface CurveProps {
  /** The key of its curves. */
  name: string;
  colour: string;
  isShown: boolean;
  onToggle(key: string): void;
}

/** The box that shows or hides a curve, in the curve's colour. */
export function Swatch({ name, colour, isShown, onToggle }: CurveProps) {
  return (
    <input
      type="checkbox"
      class="swatch"
      style={{ '--colour': colour }}
      aria-label={`Show ${name}`}
      title="Show or hide"
      checked={isShown}
      onChange={() => onToggle(name)}
    />
  );
}

export function Only({ name }: { name: string }) {
  return (
    <button type="button" class="tool only" aria-label={`Show only ${name}`} onClick={() => isolate(name)}>
      only
    </button>
  );
}

export interface Setting {
  name: string;
  label: string;
  colour: string;
  /** Such as `winner`. */
  badge?: string;
}

export function Chip({ setting: { name, label, colour, badge }, picks }: { setting: Setting; picks: Picks }) {
  const isLit = pointed.use((keys) => !!keys?.includes(name));
  return (
    <li class={isLit ? 'chip lit' : 'chip'} {...pointingAt(name)}>
      <Swatch name={name} colour={colour} isShown={picks.isShown([name])} onToggle={picks.toggleShown} />
      <button
        type="button"
        class="name"
        title="Pick it out"
        aria-pressed={picks.isPicked([name])}
        onClick={() => togglePicked(name)}
      >
        {label}
      </button>
      {badge && <span class="state winner">{badge}</span>}
      <Only name={name} />
    </li>
  );
}
