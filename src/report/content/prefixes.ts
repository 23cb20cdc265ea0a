// A sweep's copies as a tree along the epochs: they share a branch for as long as their keys are the same.
import { groupBy, sum } from '../../common/collections.ts';
import { pointOf } from '../../runs/records/folders.ts';
import type { View, ViewNode } from '../../runs/view.ts';
import { type Series, type Stop, settingOf, stopOf } from './series.ts';

export interface Branch {
  /** It holds the epochs after `from`, up to `to`. */
  from: number;
  to: number;
  /** How many copies share them. */
  copies: number;
  /** What training them once took. */
  seconds: number;
  branches: Branch[];
  /** There when the branch is one copy's own. */
  leaf?: { label: string; setting: string; colour: string; stop?: Stop };
}

export interface Tree {
  name: string;
  roots: Branch[];
  /** The epochs that the copies have, and how many of them had to be trained. */
  asked: number;
  trained: number;
  savedSeconds: number;
}

function branchesOf(view: View, series: Series, copies: readonly ViewNode[], from = 0): Branch[] {
  const keyAt = (copy: ViewNode, index: number): string =>
    (copy.steps[index]?.made && copy.steps[index].key) || `end of ${copy.id}`;
  return [...groupBy(copies, (copy) => keyAt(copy, from)).values()].map((sharers) => {
    const [first, ...others] = sharers;
    let to = from;
    while (first.steps[to]?.made && others.every((copy) => keyAt(copy, to) === keyAt(first, to))) to++;
    const seconds = sum(first.steps.slice(from, to).map(({ made }) => made?.seconds ?? 0));
    const branch = { from, to, copies: sharers.length, seconds };
    if (others.length > 0) return { ...branch, branches: branchesOf(view, series, sharers, to) };
    const [label, setting, colour] = [pointOf(first.matrix), settingOf(first), series.colourOf(first)];
    return { ...branch, branches: [], leaf: { label, setting, colour, stop: stopOf(view, first) } };
  });
}

function total(branches: readonly Branch[], amountOf: (branch: Branch) => number): number {
  return sum(branches.map((branch) => amountOf(branch) + total(branch.branches, amountOf)));
}

/** Nothing unless some epoch is shared. */
export function treeOf(view: View, series: Series): Tree | undefined {
  const roots = branchesOf(view, series, series.copies);
  const asked = total(roots, ({ from, to, copies }) => (to - from) * copies);
  const trained = total(roots, ({ from, to }) => to - from);
  const savedSeconds = total(roots, ({ seconds, copies }) => seconds * (copies - 1));
  return asked > trained ? { name: series.name, roots, asked, trained, savedSeconds } : undefined;
}
