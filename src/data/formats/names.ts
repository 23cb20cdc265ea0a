// The order of classes, categories and files. None of it depends on the locale.
import * as z from 'zod';
import { compareText, unique } from '../../common/collections.ts';
import { either } from '../../common/schema.ts';

/** YAML reads 1 as a number and true as a truth, but here they are names. */
export const className = either<string>((value) =>
  typeof value === 'string' ? z.string() : z.union([z.number(), z.boolean()]).transform(String),
);

/** By value if all are numbers, and otherwise as text. */
export function sortedNames(names: Iterable<string>): string[] {
  const sorted = unique(names).sort(compareText);
  return sorted.every((name) => Number.isFinite(Number(name)))
    ? sorted.sort((a, b) => Number(a) - Number(b))
    : sorted;
}

/** In the order that a file gives for them, and otherwise sorted. */
export function inGivenOrder(names: Iterable<string>, order: readonly string[] = []): string[] {
  const present = new Set(names);
  return unique([...order.filter((name) => present.has(name)), ...sortedNames(present)]);
}

/** As people order files: `frame9` before `frame10`, whatever the letter case. */
export function naturalOrder<Item>(items: readonly Item[], nameOf: (item: Item) => string): Item[] {
  const keyOf = (name: string): string =>
    name
      .toLowerCase()
      .replaceAll(/0*(\d+)/g, (_, digits) => `0${String.fromCharCode(digits.length)}${digits}`)
      .replaceAll('/', '\0');
  return items
    .map((item) => ({ item, name: nameOf(item), key: keyOf(nameOf(item)) }))
    .sort((a, b) => compareText(a.key, b.key) || compareText(a.name, b.name))
    .map(({ item }) => item);
}

export function looseName(name: string): string {
  return name.toLowerCase().replace(/\.$/, '');
}

export function warnOfNearDuplicates(
  names: readonly string[],
  holder: string,
  warn: (message: string) => void,
): void {
  const seen = new Map<string, string>();
  for (const name of names) {
    const key = looseName(name);
    const earlier = seen.get(key);
    if (earlier !== undefined) {
      warn(
        `${holder} both "${earlier}" and "${name}". They count as two; if they are one, spell them alike.`,
      );
      return;
    }
    seen.set(key, name);
  }
}
