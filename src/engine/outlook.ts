// Whether what the nodes forecast will fit on the store's disk.

import { groupBy, sum } from '../common/collections.ts';
import { bytesText } from '../common/format.ts';
import { type NodeForecast, totalOf } from './forecast.ts';
import type { Bytes } from './node-type.ts';
import { diskOf } from './store/disk.ts';
import { sizeOfBlobs, statBlobs } from './store/entries.ts';
import { evict } from './store/evict.ts';
import { readSave } from './store/records.ts';
import type { Store } from './store/store.ts';
import { blobsAmong } from './store/trees.ts';

export interface Outlook {
  freeBytes?: number;
  /** Null if that depends on how the run goes. */
  fits: boolean | null;
  warning?: string;
}

/** After any other reason to run, such as a lost record, the later steps may well turn out to be cached. */
const NEW_WORK = ['new', 'newEpoch', 'changed'];

function lasting(bytes: Bytes = {}, optimizerShare = 1): number {
  return totalOf({ ...bytes, features: 0, optimizer: (bytes.optimizer ?? 0) * optimizerShare });
}

/** Under a budget, a series needs only the optimizer state that it reads and the one that it writes. */
function mostNeeded(forecasts: readonly NodeForecast[], hasBudget: boolean): number {
  const share = ({ pending }: NodeForecast): number => (hasBudget ? Math.min(1, 2 / pending.length) : 1);
  const features = forecasts.reduce((most, { forecast }) => Math.max(most, forecast?.featuresAtOnce ?? 0), 0);
  return features + sum(forecasts.map((node) => lasting(node.forecast?.bytes, share(node))));
}

/** Copies that start with the same step may share all of their steps, so only the largest of them counts. */
function leastNeeded(forecasts: readonly NodeForecast[], hasBudget: boolean): number {
  const starting = forecasts.filter(({ pending: [first] }) => NEW_WORK.includes(first.reason?.kind ?? ''));
  const groups = [...groupBy(starting, ({ pending: [first] }) => first.key).values()];
  const certain = ({ forecast }: NodeForecast): number => lasting(forecast?.certain, hasBudget ? 0 : 1);
  const together = sum(groups.map((copies) => Math.max(...copies.map(certain))));
  // A node's features may be gone before the other nodes store anything.
  const alone = starting.map((node) => certain(node) + (node.forecast?.certain?.features ?? 0));
  return alone.reduce((most, bytes) => Math.max(most, bytes), together);
}

/** What the run may evict, and the saves that go as their epochs end. */
function reclaimable(store: Store, forecasts: readonly NodeForecast[], budget?: number): number {
  const keys = forecasts.flatMap(({ pending: [{ key }] }) => key || []);
  const saved = keys.flatMap((key) => blobsAmong(store, readSave(store, key)));
  const savedBytes = sizeOfBlobs(statBlobs(store, saved));
  const { freedBytes } = evict(store, {
    shortfall: Number.POSITIVE_INFINITY,
    budget,
    dryRun: true,
  });
  return freedBytes + savedBytes;
}

function advice(forecasts: readonly NodeForecast[], hasBudget: boolean): string {
  const general =
    'Free some space (see `pipe du` and `pipe gc`), train fewer epochs, or give --store a folder on another disk.';
  const withBudget = mostNeeded(forecasts, true);
  if (hasBudget || withBudget >= mostNeeded(forecasts, false)) return general;
  return `${general} With --store-budget, old optimizer states are evicted, and the run needs at most ${bytesText(withBudget)}.`;
}

/** Whether they fit even if nothing is evicted. It does not read the store. */
export function fitsFreeSpace(store: Store, forecasts: readonly NodeForecast[], budget?: number): boolean {
  return mostNeeded(forecasts, budget !== undefined) <= (diskOf(store)?.free ?? Number.POSITIVE_INFINITY);
}

export function outlookOf(store: Store, forecasts: readonly NodeForecast[], budget?: number): Outlook {
  const freeBytes = diskOf(store)?.free;
  const hasBudget = budget !== undefined;
  const most = mostNeeded(forecasts, hasBudget);
  if (freeBytes === undefined || most <= freeBytes) return { freeBytes, fits: true };
  const room = freeBytes + reclaimable(store, forecasts, budget);
  if (most <= room) return { freeBytes, fits: true };

  const least = leastNeeded(forecasts, hasBudget);
  const fits = least > room ? false : null;
  const need =
    fits === false
      ? `cannot fit: it needs at least ${bytesText(least)}`
      : `may not fit: it needs up to ${bytesText(most)}`;
  const warning = `The run ${need}, and the store's disk has room for ${bytesText(room)}. ${advice(forecasts, hasBudget)}`;
  return { freeBytes, fits, warning };
}
