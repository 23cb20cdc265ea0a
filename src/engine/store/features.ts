// What a model's frozen layers give for each sample. It only saves time: an entry may go at any moment, and never goes to a remote.
import { openSync } from 'node:fs';
import { suppress } from '../../common/errors.ts';
import { blobPath, type Content, checkedBlobPath, unlessLost, writeBlob } from './blobs.ts';
import { openLocks, withLock } from './locks.ts';
import { newOwner } from './owner.ts';
import { keysAmong, type Output, readCheckedJson, writeCheckedJson } from './records.ts';
import { namesIn, pathIn, type Store, touch } from './store.ts';

/** The file's modification time is the entry's last use. */
export function featuresPath(store: Store, key: string): string {
  return pathIn(store, 'features', `${key}.json`);
}

export function allFeatures(store: Store): string[] {
  return keysAmong(namesIn(pathIn(store, 'features')));
}

export function readFeatures(store: Store, key: string): Record<string, Output> | undefined {
  return readCheckedJson(featuresPath(store, key));
}

export function writeFeatures(store: Store, key: string, outputs: Record<string, Output>): Promise<void> {
  return writeCheckedJson(store, featuresPath(store, key), outputs);
}

function openIfSound(store: Store, key: string): number | undefined {
  const { values } = readFeatures(store, key) ?? {};
  const path = values && unlessLost(() => checkedBlobPath(store, values.digest));
  touch(featuresPath(store, key));
  return path ? suppress(() => openSync(path, 'r'), ['ENOENT']) : undefined;
}

/**
 * Opens an entry's file, and first makes it if it is missing or damaged. An open file can be read even after its eviction.
 * Steps that want the same entry wait for the first.
 */
export async function openFeatures(
  store: Store,
  key: string,
  make: () => Content,
  signal: AbortSignal,
): Promise<number> {
  const found = openIfSound(store, key);
  if (found !== undefined) return found;
  // In the worker's own name, so that the lock is free if only the worker dies.
  const own = { ...store, owner: newOwner() };
  const locks = await openLocks(own);
  async function openOrMake(): Promise<number> {
    const theirs = openIfSound(own, key);
    if (theirs !== undefined) return theirs;
    const values = await writeBlob(own, make());
    const file = openSync(blobPath(own, values.digest), 'r');
    await writeFeatures(own, key, { values });
    return file;
  }
  return withLock(locks, `features-${key}`, openOrMake, signal).finally(locks.close);
}
