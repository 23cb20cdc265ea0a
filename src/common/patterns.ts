// Patterns over weights' names. `*` matches any characters, dots too; nothing else is special.
import * as z from 'zod';
import { UserError } from './errors.ts';
import { closest, listed } from './format.ts';
import { oneOrMany } from './schema.ts';

export const patterns = oneOrMany(z.string().min(1));

export function matches(pattern: string, name: string): boolean {
  const [first, ...pieces] = pattern.split('*');
  if (pieces.length === 0) return name === pattern;
  const last = pieces.pop() as string;
  let at = name.startsWith(first) ? first.length : -1;
  for (const piece of pieces) {
    const found = at < 0 ? -1 : name.indexOf(piece, at);
    at = found < 0 ? -1 : found + piece.length;
  }
  return at >= 0 && name.slice(at).endsWith(last);
}

/** The names that any of the patterns match. A pattern that matches none is an error. */
export function matching(wanted: readonly string[], names: readonly string[]): string[] {
  for (const [index, pattern] of wanted.entries()) {
    if (names.some((name) => matches(pattern, name))) continue;
    const layers = names.flatMap((name) => [...name.matchAll(/\./g)].map((dot) => name.slice(0, dot.index)));
    const layer = closest(pattern.replace(/\.?\*$/, ''), layers);
    const guess = layer === undefined ? closest(pattern, names) : `${layer}.*`;
    const advice = guess === undefined ? '' : ` Did you mean "${guess}"?`;
    throw new UserError(
      `The pattern "${pattern}" matches no weight.${advice} The weights are: ${listed(names)}.`,
      [index],
    );
  }
  return names.filter((name) => wanted.some((pattern) => matches(pattern, name)));
}
