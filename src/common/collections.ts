export function mapValues<In, Out>(
  record: Readonly<Record<string, In>>,
  transform: (value: In, name: string) => Out,
): Record<string, Out> {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, transform(value, name)]));
}

export function filterEntries<Value>(
  record: Readonly<Record<string, Value>>,
  keep: (value: Value, name: string) => boolean,
): Record<string, Value> {
  return Object.fromEntries(Object.entries(record).filter(([name, value]) => keep(value, name)));
}

interface MapLike<Key, Value> {
  has(key: Key): boolean;
  get(key: Key): Value | undefined;
  set(key: Key, value: Value): unknown;
}

/** The value under `key`, made and stored on first use. */
export function remember<Key, Value>(map: MapLike<Key, Value>, key: Key, make: () => Value): Value {
  if (!map.has(key)) map.set(key, make());
  return map.get(key) as Value;
}

/** As Map.groupBy, which Node 20 lacks. */
export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) remember(groups, keyOf(item), () => []).push(item);
  return groups;
}

export function range(length: number): number[] {
  // Several times as fast as `Array.from`, and it is called for every batch.
  const numbers: number[] = Array(length > 0 ? Math.floor(length) : 0);
  for (let index = 0; index < numbers.length; index++) numbers[index] = index;
  return numbers;
}

export function sum(values: Iterable<number>): number {
  let total = 0;
  for (const value of values) total += value;
  return total;
}

export function mean(values: readonly number[]): number {
  return sum(values) / values.length;
}

/** As `mean`, but equal numbers give that number, where their sum might round to another. */
export function meanOfRepeats(values: readonly number[]): number {
  return unique(values).length === 1 ? values[0] : mean(values);
}

/** Over n − 1. */
export function sampleDeviation(values: readonly number[], centre = mean(values)): number {
  return Math.sqrt(sum(values.map((value) => (value - centre) ** 2)) / (values.length - 1));
}

export function unique<T>(values: Iterable<T>): T[] {
  return [...new Set(values)];
}

export function chunks<T>(values: readonly T[], size: number): T[][] {
  return range(Math.ceil(values.length / size)).map((index) =>
    values.slice(index * size, (index + 1) * size),
  );
}

/** Orders text by its code units, the same in every locale. */
export function compareText(a: string, b: string): number {
  if (a === b) return 0;
  return a < b ? -1 : 1;
}

/** As Promise.all, but a failure is reported only once all have settled, so that none goes on behind the caller's back. */
export async function allOf<T>(promises: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}
