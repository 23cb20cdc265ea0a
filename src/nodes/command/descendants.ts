// A launcher such as torchrun gives each worker a process group of its own, which a signal to the launcher's does not reach.
// Once the launcher is dead, nothing says whose they were, so they are looked for while it lives. Only Linux lists them.
import { readdirSync, readFileSync } from 'node:fs';
import { suppress } from '../../common/errors.ts';
import { watch } from '../../engine/executors/reaper.ts';

const [FIRST_LOOK_MS, MOST_MS_BETWEEN_LOOKS] = [250, 5000];

function allProcesses(): { pid: number; parent: number; group: number }[] {
  const pids = (suppress(() => readdirSync('/proc')) ?? []).filter((name) => /^\d+$/.test(name));
  return pids.flatMap((pid) => {
    const stat = suppress(() => readFileSync(`/proc/${pid}/stat`, 'utf8'));
    if (!stat) return [];
    // The program's name, in brackets, may hold anything.
    const [, parent, group] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return { pid: Number(pid), parent: Number(parent), group: Number(group) };
  });
}

export interface Descendants {
  /** Looks again, and gives the other process groups that descend from the first. */
  groups(): number[];
  close(): void;
}

export function followDescendants(first: number): Descendants {
  const unwatch = new Map<number, () => void>();

  function groups(): number[] {
    const all = allProcesses();
    const family = new Set(all.filter(({ group }) => group === first || unwatch.has(group)));
    for (const { pid } of family) for (const each of all) if (each.parent === pid) family.add(each);
    const found = new Set([...family].map(({ group }) => group));
    found.delete(first);
    // The number of a group that has ended may be given to somebody else's.
    for (const [group, forget] of unwatch) if (!found.has(group) && unwatch.delete(group)) forget();
    for (const group of found) if (!unwatch.has(group)) unwatch.set(group, watch(-group));
    return [...found];
  }

  let timer: NodeJS.Timeout;
  function lookIn(ms: number): void {
    timer = setTimeout(() => {
      groups();
      lookIn(Math.min(1.5 * ms, MOST_MS_BETWEEN_LOOKS));
    }, ms);
  }
  lookIn(FIRST_LOOK_MS);

  return {
    groups,
    close() {
      clearTimeout(timer);
      for (const forget of unwatch.values()) forget();
      unwatch.clear();
    },
  };
}
