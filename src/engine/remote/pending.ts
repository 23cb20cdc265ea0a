// The results that a run meant to upload. A mark outlives an outage, a Ctrl-C or a kill, so that a later run makes up for it.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { namesIn, pathIn, readIfPresent, type Store } from '../store/store.ts';
import type { Overwrite } from './remote.ts';

export function markPending(store: Store, key: string, overwrite: Overwrite): void {
  mkdirSync(pathIn(store, 'owed'), { recursive: true });
  writeFileSync(pathIn(store, 'owed', key), overwrite);
}

export function clearPending(store: Store, key: string): void {
  rmSync(pathIn(store, 'owed', key), { force: true });
}

export function pendingUploads(store: Store): [key: string, overwrite: Overwrite][] {
  return namesIn(pathIn(store, 'owed')).map((key) => [
    key,
    readIfPresent(pathIn(store, 'owed', key)) === 'replace' ? 'replace' : 'first',
  ]);
}
