// What a model's frozen layers give for each sample. It only saves time: an entry may go at any moment, and never goes to a remote.
import { keysAmong, type Output, readCheckedJson, writeCheckedJson } from './records.ts';
import { namesIn, pathIn, type Store } from './store.ts';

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
