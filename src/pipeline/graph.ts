/**
 * Puts each item after those that it depends on, and otherwise keeps the given order.
 * It does not recurse, so that a chain of any length fits.
 */
export function inDependencyOrder<Item>(
  items: Iterable<Item>,
  dependenciesOf: (item: Item) => readonly Item[],
  onCycle: (cycle: Item[]) => Error,
): Item[] {
  const ordered = new Set<Item>();
  const open = new Set<Item>();
  for (const root of items) {
    const trail: { item: Item; rest: Iterator<Item> }[] = [];
    const enter = (item: Item): void => {
      if (open.has(item)) throw onCycle([...open].slice([...open].indexOf(item)));
      if (ordered.has(item)) return;
      open.add(item);
      trail.push({ item, rest: dependenciesOf(item).values() });
    };
    enter(root);
    for (let top = trail.at(-1); top; top = trail.at(-1)) {
      const next = top.rest.next();
      if (!next.done) {
        enter(next.value);
        continue;
      }
      open.delete(top.item);
      ordered.add(top.item);
      trail.pop();
    }
  }
  return [...ordered];
}

export function cycleMessage(names: readonly string[]): string {
  const shown = names.length > 12 ? [...names.slice(0, 6), '…', ...names.slice(-3)] : names;
  return `These nodes form a cycle, each needing the next: ${[...shown, names[0]].join(' → ')}. Remove one of the references.`;
}
