// A YAML value that remembers where each of its parts was written. Trees are never changed in place.
import type { OptionPath } from '../../common/errors.ts';
import type { Template } from '../../common/links.ts';
import { problemAt, type Span } from '../../common/source.ts';

export interface Scalar {
  kind: 'scalar';
  span: Span;
  value: string | number | boolean | null | Template;
  /** The text before its params were filled in, if it had any. */
  raw?: string;
  /** How it would be typed, for a value that pipe computed. */
  text?: string;
  /** It was typed on the command line, and can be read as text or as what YAML makes of it: see `spelling.ts`. */
  isTyped?: boolean;
}

export interface List {
  kind: 'list';
  span: Span;
  items: readonly Tree[];
}

export interface Entry {
  key: Span;
  value: Tree;
}

export interface TreeMap {
  kind: 'map';
  span: Span;
  entries: ReadonlyMap<string, Entry>;
}

export type Tree = Scalar | List | TreeMap;

export function emptyMap(span: Span): TreeMap {
  return { kind: 'map', span, entries: new Map() };
}

function isNull(tree: Tree): boolean {
  return tree.kind === 'scalar' && tree.value === null;
}

export function child(tree: Tree | undefined, name: string | number): Tree | undefined {
  if (tree?.kind === 'map') return tree.entries.get(String(name))?.value;
  return tree?.kind === 'list' ? tree.items[Number(name)] : undefined;
}

/** The child, unless it is `null`, which counts as left out. */
export function givenChild(tree: Tree, name: string): Tree | undefined {
  const value = child(tree, name);
  return value && !isNull(value) ? value : undefined;
}

export function givenEntries(map: TreeMap): [string, Entry][] {
  return [...map.entries].filter(([, { value }]) => !isNull(value));
}

export function childrenOf(tree: List | TreeMap): readonly Tree[] {
  return tree.kind === 'list' ? tree.items : [...tree.entries.values()].map(({ value }) => value);
}

/** A copy with each child replaced. An item's name is its position. */
export function mapChildren(tree: List | TreeMap, change: (child: Tree, name: string) => Tree): Tree {
  if (tree.kind === 'list') return { ...tree, items: tree.items.map((item, at) => change(item, `${at}`)) };
  const entries = new Map<string, Entry>();
  for (const [name, { key, value }] of tree.entries) entries.set(name, { key, value: change(value, name) });
  return { ...tree, entries };
}

export function withEntry(map: TreeMap, name: string, entry: Entry): TreeMap {
  return { ...map, entries: new Map(map.entries).set(name, entry) };
}

export function without(map: TreeMap, ...names: string[]): TreeMap {
  return { ...map, entries: new Map([...map.entries].filter(([name]) => !names.includes(name))) };
}

export function expectMap(tree: Tree, what: string): TreeMap {
  if (tree.kind !== 'map') throw problemAt(tree.span, `${what} must be a map: one \`name: value\` a line.`);
  return tree;
}

/** An option set to `null` counts as left out. That is how an override takes one away. */
export function toPlain(tree: Tree): unknown {
  if (tree.kind === 'scalar') return tree.value;
  if (tree.kind === 'list') return tree.items.map(toPlain);
  return Object.fromEntries(givenEntries(tree).map(([name, { value }]) => [name, toPlain(value)]));
}

/** The part at `path`, or the nearest one that was written. Shorthands, which skip a level, are seen through. */
export function nearest(root: Entry, path: OptionPath): Entry {
  let found = root;
  for (const segment of path) {
    const { value } = found;
    const item = child(value, segment);
    if (item)
      found = (value.kind === 'map' && value.entries.get(String(segment))) || { key: item.span, value: item };
  }
  return found;
}

/** Where to point for a value. One that takes several lines is pointed at by its name. */
export function spanOf({ key, value }: Entry): Span {
  const { source, start, end } = value.span;
  return source.text.slice(start, end).includes('\n') ? key : value.span;
}

/** A component's bare name, as the map that it stands for. */
export function asComponent(name: Scalar): TreeMap {
  return withEntry(emptyMap(name.span), 'type', { key: name.span, value: name });
}

/** Maps are merged name by name. Anything else in `over` replaces what `base` has. */
export function deepMerge(base: Tree | undefined, over: Tree): Tree {
  if (over.kind !== 'map') return over;
  const isBareName = base?.kind === 'scalar' && typeof base.value === 'string' && /^\w+$/.test(base.value);
  const under = isBareName && !over.entries.has('type') ? asComponent(base) : base;
  if (under?.kind !== 'map') return over;
  const entries = new Map(under.entries);
  for (const [name, { key, value }] of over.entries) {
    entries.set(name, { key, value: deepMerge(entries.get(name)?.value, value) });
  }
  return { ...over, entries };
}
