// Small pieces of English that messages share.
import { distance } from 'fastest-levenshtein';

const MOST_LISTED = 12;

export function listed(names: readonly string[], most = MOST_LISTED): string {
  const shown = names.slice(0, most).join(', ');
  return names.length > most ? `${shown} and ${names.length - most} more` : shown;
}

/** With commas between the thousands. Not by toLocaleString, whose first call takes a tenth of a no-op run. */
export function grouped(count: number): string {
  return String(count).replace(/^\d+/, (whole) => whole.replaceAll(/\B(?=(\d{3})+$)/g, ','));
}

export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${grouped(count)} ${count === 1 ? noun : plural}`;
}

/** The candidate that `name` is most likely a slip for. */
export function closest(name: string, candidates: Iterable<string>): string | undefined {
  const simplify = (text: string): string => text.toLowerCase().replaceAll(/[-_ ]/g, '');
  const lettersOf = (text: string): string => [...text].sort().join('');
  const wanted = simplify(name);
  let best: string | undefined;
  let bestDistance = Math.max(wanted.length > 3 ? 2 : 1, Math.floor(wanted.length / 3)) + 1;
  for (const candidate of candidates) {
    const simple = simplify(candidate);
    const isPrefix = wanted.length > 2 && simple.startsWith(wanted);
    // Two letters in the wrong order are one slip, not two.
    const isSwap = lettersOf(simple) === lettersOf(wanted) && distance(wanted, simple) === 2;
    const apart = isSwap ? 1 : Math.min(distance(wanted, simple), isPrefix ? 2 : Number.POSITIVE_INFINITY);
    if (apart < bestDistance) [best, bestDistance] = [candidate, apart];
  }
  return best;
}

/** A sentence that helps with an unknown name: the likely one, or else all of them. */
export function suggestion(name: string, candidates: readonly string[]): string {
  const match = closest(name, candidates);
  if (match !== undefined) return `Did you mean "${match}"?`;
  return candidates.length > 0 ? `Choose from: ${listed(candidates, 24)}.` : 'There are none.';
}

/** A value as a user would write it in YAML's inline form. */
export function inline(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inline).join(', ')}]`;
  if (typeof value !== 'object' || value === null) return String(value);
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${entries.map(([name, item]) => `${name}: ${inline(item)}`).join(', ')}}`;
}

export function shapeText(shape: readonly number[]): string {
  return `[${shape.join(', ')}]`;
}

export function bytesText(bytes: number): string {
  const units = ['B', 'kB', 'MB', 'GB', 'TB'];
  const power = Math.min(units.length - 1, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${units[power]}`;
}
