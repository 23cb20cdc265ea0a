// How the copies of a swept node are named and picked.
import { filterEntries, groupBy, unique } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { inline, listed, suggestion } from '../common/format.ts';
import type { Reference } from '../common/links.ts';

/** A copy's value on each axis that reaches it, in the order of the axes' names. */
export type Matrix = Record<string, unknown>;

export interface Copy {
  id: string;
  name: string;
  matrix: Matrix;
  /** The values that a random search drew for its `trial`, by axis. */
  drawn?: Matrix;
}

/** How a trial can end short of its result, without that being a failure. */
export type Ending = 'diverged' | 'stopped';

/** Along these axes one setting is repeated, so results are averaged over them. */
export const REPEATS: readonly string[] = ['fold', 'seed'];

export function withoutRepeats(matrix: Matrix): Matrix {
  return filterEntries(matrix, (_, axis) => !REPEATS.includes(axis));
}

/** All that a sweep sets in a copy. */
export function settingsOf({ matrix, drawn }: Pick<Copy, 'matrix' | 'drawn'>): Matrix {
  return drawn ? { ...matrix, ...drawn } : matrix;
}

/** The axes along which successive halving ranks a node's copies. */
export function rankedAxes({ name, matrix }: Copy, over?: readonly string[]): string[] {
  const axes = Object.keys(matrix);
  return over?.map((axis) => axisNamed(axis, name, axes)) ?? axes.filter((axis) => !REPEATS.includes(axis));
}

export function labelOf(value: unknown): string {
  return typeof value === 'object' ? inline(value).replaceAll(', ', ',') : String(value);
}

export function idOf(name: string, matrix: Matrix): string {
  const fixed = Object.entries(matrix).map(([axis, value]) => `${axis}=${labelOf(value)}`);
  return fixed.length > 0 ? `${name}[${fixed.join(',')}]` : name;
}

/** True unless the two differ on an axis that both have. */
export function agree(a: Matrix, b: Matrix): boolean {
  return Object.keys(a).every((axis) => !Object.hasOwn(b, axis) || labelOf(a[axis]) === labelOf(b[axis]));
}

/** The axis that `name` means. `lr` may stand for `optimizer.lr`. */
export function axisNamed(name: string, node: string, axes: readonly string[]): string {
  const matches = axes.includes(name) ? [name] : axes.filter((axis) => axis.endsWith(`.${name}`));
  if (matches.length === 1) return matches[0];
  const advice = axes.length > 0 ? suggestion(name, axes) : 'It is not swept.';
  const drawn = axes.includes('trial') ? ' All that is drawn at random is the one axis `trial`.' : '';
  throw new UserError(`${node} has no axis "${name}". ${advice}${drawn}`);
}

function hasValue(value: unknown, text: string): boolean {
  if (typeof value === 'number') return value === Number(text);
  return labelOf(value) === text.replaceAll(/, +/g, ',') || value === text;
}

/** The copies that a reference's selector leaves, and the axes that it fixes. */
export function selectedCopies<Each extends Copy>(
  { name, selector }: Reference,
  copies: readonly Each[],
): { matches: Each[]; fixedAxes: string[] } {
  let matches = [...copies];
  const fixedAxes = Object.entries(selector).map(([wanted, text]) => {
    const axis = axisNamed(wanted, name, unique(matches.flatMap(({ matrix }) => Object.keys(matrix))));
    const swept = matches.filter(({ matrix }) => axis in matrix);
    // `007` means the copy of that name, if there is one, and otherwise 7.
    matches = swept.filter(({ matrix }) => matrix[axis] === text);
    if (matches.length === 0) matches = swept.filter(({ matrix }) => hasValue(matrix[axis], text));
    if (matches.length > 0) return axis;
    const values = unique(swept.map(({ matrix }) => labelOf(matrix[axis])));
    throw new UserError(`${name} has no copy with ${axis}=${text}. Its values are: ${listed(values)}.`);
  });
  return { matches, fixedAxes };
}

/** Gives all copies of the node with a name, and throws a UserError for an unknown one. */
export type CopiesOf<Each> = (name: string) => readonly Each[];

export function copiesByName<Each extends { name: string }>(nodes: readonly Each[]): CopiesOf<Each> {
  const byName = groupBy(nodes, ({ name }) => name);
  return (name) => {
    const copies = byName.get(name);
    if (!copies) throw new UserError(`There is no node "${name}". ${suggestion(name, [...byName.keys()])}`);
    return copies;
  };
}
