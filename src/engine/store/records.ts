// The store's second map: key → what that step gave. Also the saves of unfinished epochs.
import { rmSync } from 'node:fs';
import { type Digest, digestOf } from '../../common/identity.ts';
import { fromJson, toJson } from '../../common/json.ts';
import type { Blob } from './blobs.ts';
import { initialise, namesIn, pathIn, readIfPresent, type Store, writeAtomically } from './store.ts';

export interface Output extends Blob {
  /** For a copy of it that needs a file name: `.json`. */
  extension?: string;
  executable?: boolean;
  /** The blob is a listing of a folder, whose files are blobs too. */
  folder?: boolean;
  /** The blob is a listing of the file's parts, which are blobs too. `size` is the whole file's. */
  inParts?: boolean;
}

export interface Result {
  outputs: Record<string, Output>;
  metrics: Record<string, number>;
  /** Small JSON that planning needs, such as the size of a data set. */
  facts?: unknown;
  /** How training diverged. Such a result has no outputs and no metrics. */
  diverged?: string;
}

/** All that a key is made of. Kept in the record so that a later run can say what changed. */
export interface Ingredients {
  type: string;
  version: number | string;
  options: unknown;
  inputs: Record<string, Digest>;
  /** A file's digest, or `folder:` and the digest of a folder's listing. */
  files: Record<string, string>;
}

export function fileIngredient({ digest, folder }: Output): string {
  return folder ? `folder:${digest}` : digest;
}

export function listingDigest(ingredient: string): Digest | undefined {
  return ingredient.startsWith('folder:') ? ingredient.slice('folder:'.length) : undefined;
}

export interface Provenance {
  step: string;
  run: string;
  name?: string;
  pipe: string;
  runtime?: string;
  threads?: number;
  machine: string;
  finishedAt: string;
  seconds: number;
}

export interface StepRecord extends Result {
  ingredients: Ingredients;
  provenance: Provenance;
  /** The key of the epoch before. */
  continues?: string;
  kept?: boolean;
  /** An output holds a credential, so it is never uploaded. */
  isPrivate?: boolean;
}

/** JSON with a checksum, in which NaN and the infinities survive. */
export function toCheckedJson(value: unknown): string {
  const text = toJson(value);
  return `{"check":"${digestOf(text)}","content":${text}}\n`;
}

/** Nothing if the checksum is wrong. */
export function fromCheckedJson<Content>(json: string): Content | undefined {
  const [prefix = '', check] = /^\{"check":"([^"]*)","content":/.exec(json) ?? [];
  const text = json.slice(prefix.length, -'}\n'.length);
  if (digestOf(text) !== check) return undefined;
  return fromJson(text);
}

/** A damaged file counts as absent. */
export function readCheckedJson<Content>(path: string, onDamage?: () => void): Content | undefined {
  const text = readIfPresent(path);
  if (text === undefined) return undefined;
  const content = fromCheckedJson<Content>(text);
  if (content === undefined) onDamage?.();
  return content;
}

export async function writeCheckedJson(store: Store, path: string, value: unknown): Promise<void> {
  await initialise(store);
  await writeAtomically(store, path, toCheckedJson(value));
}

export function recordPath(store: Store, key: string): string {
  return pathIn(store, 'records', key.slice(0, 2), `${key.slice(2)}.json`);
}

export function keysAmong(names: readonly string[]): string[] {
  return names.flatMap((name) => /^([0-9a-f]{64})\.json$/.exec(name)?.[1] ?? []);
}

export function allKeys(store: Store): string[] {
  return namesIn(pathIn(store, 'records')).flatMap((prefix) =>
    keysAmong(namesIn(pathIn(store, 'records', prefix)).map((name) => prefix + name)),
  );
}

export function readRecord(store: Store, key: string, onDamage?: () => void): StepRecord | undefined {
  return readCheckedJson(recordPath(store, key), onDamage);
}

/** The first record for a key wins, unless `replace`. Gives the one that is now in the store. */
export async function writeRecord(
  store: Store,
  key: string,
  record: StepRecord,
  replace: boolean,
): Promise<StepRecord> {
  const path = recordPath(store, key);
  if (await writeAtomically(store, path, toCheckedJson(record), !replace)) return record;
  return readRecord(store, key) ?? writeRecord(store, key, record, true);
}

export function savePath(store: Store, key: string): string {
  return pathIn(store, 'saves', `${key}.json`);
}

export function allSaves(store: Store): string[] {
  return keysAmong(namesIn(pathIn(store, 'saves')));
}

export function readSave(store: Store, key: string, onDamage?: () => void): Result['outputs'] | undefined {
  return readCheckedJson(savePath(store, key), onDamage);
}

export async function writeSave(store: Store, key: string, outputs: Record<string, Output>): Promise<void> {
  await writeCheckedJson(store, savePath(store, key), outputs);
}

export function removeSave(store: Store, key: string): void {
  rmSync(savePath(store, key), { force: true });
}
