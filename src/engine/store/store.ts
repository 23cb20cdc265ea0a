// The store's folder, its format version, and the one way in which anything gets into it.

import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { type FileHandle, link, open, rename } from 'node:fs/promises';
import { dirname, join, resolve, sep } from 'node:path';
import { errorCode, suppress, UserError } from '../../common/errors.ts';
import { isWithin, upwards } from '../../common/paths.ts';
import { statIfPresent } from '../../common/walk.ts';
import { newOwner } from './owner.ts';

export const FORMAT_VERSION = 2;

/** Plain data, so that a worker process can be handed it. */
export interface Store {
  /** What the user calls the store: `artifacts/`. */
  folder: string;
  /** Names the process on whose behalf things are written. */
  owner: string;
}

type Area =
  | 'blobs'
  | 'records'
  | 'saves'
  | 'features'
  | 'aliases'
  | 'history'
  | 'latest'
  | 'digests'
  | 'downloads'
  | 'parsed'
  | 'memos'
  | 'jobs'
  // Pending uploads.
  | 'owed'
  | 'written'
  | 'locks'
  | 'active'
  | 'scratch'
  | 'format.json'
  | '.gitignore';

const IGNORE_ALL = '*\n';

export function pathIn(store: Pick<Store, 'folder'>, area: Area, ...rest: string[]): string {
  return [store.folder, 'store', area, ...rest].join(sep);
}

/** The nearest folder upwards that has a package.json or .git, and otherwise `start`. */
export function projectFolder(start: string): string {
  const isMarked = (folder: string): boolean =>
    ['package.json', '.git'].some((marker) => existsSync(join(folder, marker)));
  return [...upwards(resolve(start))].find(isMarked) ?? resolve(start);
}

export function defaultStoreFolder(start: string): string {
  return join(projectFolder(start), 'artifacts');
}

export function readIfPresent(path: string): string | undefined {
  return suppress(() => readFileSync(path, 'utf8'), ['ENOENT', 'ENOTDIR']);
}

export function namesIn(folder: string): string[] {
  return statIfPresent(folder)?.isDirectory() ? readdirSync(folder) : [];
}

/** The modification time of a record or a download is its last use, which `pipe gc` goes by. */
export function touch(path: string): void {
  const now = new Date();
  // A read-only store still serves hits.
  suppress(() => utimesSync(path, now, now));
}

/** pipe hides `store/` from git and clears parts of it, so it must not be a folder of the user's by that name. */
function checkNotTheUsers(store: Store): void {
  const folder = join(store.folder, 'store');
  // A run that is just starting has written these, and a user may have put a download in its place.
  const foreign = namesIn(folder).find((name) => !['scratch', 'active', 'locks', 'downloads'].includes(name));
  if (foreign === undefined || readIfPresent(pathIn(store, '.gitignore')) === IGNORE_ALL) return;
  if (['blobs', 'records'].every((name) => namesIn(folder).includes(name))) return;
  throw new UserError(
    `pipe keeps its results in ${folder}, but that holds ${foreign}, which pipe did not write. Give --store another folder.`,
  );
}

/** Nothing if there is no store yet, and NaN if the file is damaged. */
function formatOf(store: Store): number | undefined {
  const text = readIfPresent(pathIn(store, 'format.json'));
  return text === undefined ? undefined : Number(/"format":\s*(\d+)/.exec(text)?.[1]);
}

/** Writes nothing: a store comes to exist when the first thing is put into it. */
export function openStore(folder: string): Store {
  const store = { folder: resolve(folder), owner: newOwner() };
  if (statIfPresent(store.folder)?.isDirectory() === false) {
    throw new UserError(`The store ${folder} is a file. Give --store a folder.`);
  }
  if (!exists(store)) checkNotTheUsers(store);
  const version = formatOf(store) ?? FORMAT_VERSION;
  if (version > FORMAT_VERSION) {
    throw new UserError(
      `The store in ${folder} has format ${version}, and this pipe reads up to ${FORMAT_VERSION}. Upgrade pipe, or use another --store.`,
    );
  }
  if (Number.isNaN(version)) {
    throw new UserError(`${pathIn(store, 'format.json')} is damaged. Delete it, and pipe writes it again.`);
  }
  return store;
}

export function exists(store: Store): boolean {
  return existsSync(pathIn(store, 'format.json'));
}

/** Format 2 only adds to format 1. So this is the whole upgrade, and it comes before anything new is written. */
export async function initialise(store: Store): Promise<void> {
  if ((formatOf(store) ?? 0) >= FORMAT_VERSION) return;
  await writeAtomically(store, pathIn(store, '.gitignore'), IGNORE_ALL);
  await writeAtomically(store, pathIn(store, 'format.json'), `{"format": ${FORMAT_VERSION}}\n`);
}

/** Makes a folder below the store's, and hides it from git. A folder that was there before may be the user's, and stays in sight. */
export function makeIgnoredFolder(store: Store, folder: string): void {
  mkdirSync(store.folder, { recursive: true });
  const firstMade = mkdirSync(folder, { recursive: true });
  const above = [...upwards(folder)].filter((each) => isWithin(store.folder, each));
  if (!firstMade || above.some((each) => readIfPresent(join(each, '.gitignore')) === IGNORE_ALL)) return;
  writeFileSync(join(firstMade, '.gitignore'), IGNORE_ALL);
}

let scratchCount = 0;

/** A fresh path that is cleared away once the store's owner is gone. */
export function scratchPath(store: Store): string {
  const folder = pathIn(store, 'scratch', store.owner);
  mkdirSync(folder, { recursive: true });
  return join(folder, `${process.pid}-${scratchCount++}`);
}

/** Calls `use` with a fresh path, and then removes whatever is left there. */
export async function withScratch<T>(store: Store, use: (path: string) => Promise<T>): Promise<T> {
  const path = scratchPath(store);
  try {
    return await use(path);
  } finally {
    rmSync(path, { recursive: true, force: true });
  }
}

export function lacksHardLinks(error: unknown): boolean {
  return ['EPERM', 'ENOTSUP', 'ENOSYS', 'EMLINK'].includes(errorCode(error) ?? '');
}

/** Makes `source` appear at `target` unless something is there already. */
async function linkIfAbsent(source: string, target: string): Promise<boolean> {
  try {
    await link(source, target);
    return true;
  } catch (error) {
    if (errorCode(error) === 'EEXIST') return false;
    if (!lacksHardLinks(error)) throw error;
    // Losing a race here only means that a step's work is done twice.
    if (existsSync(target)) return false;
    await rename(source, target);
    return true;
  }
}

export interface Staging {
  /** Writes the content, and gives the path at which it belongs. */
  fill(file: FileHandle): Promise<string>;
  /** Leaves an existing file alone. */
  firstWins?: boolean;
  mode?: number;
  /** The caller sees to it that the file reaches the disk. */
  syncsLater?: boolean;
}

/** A reader sees the whole file or none of it, whenever the process dies. False if another writer won. */
export function publish(store: Store, { fill, firstWins, mode, syncsLater }: Staging): Promise<boolean> {
  return withScratch(store, async (staged) => {
    const file = await open(staged, 'w', mode);
    let target: string;
    try {
      target = await fill(file);
      if (!syncsLater) await file.sync();
    } finally {
      await file.close();
    }
    mkdirSync(dirname(target), { recursive: true });
    if (firstWins) return linkIfAbsent(staged, target);
    await rename(staged, target);
    return true;
  });
}

export function writeAtomically(
  store: Store,
  path: string,
  content: string,
  firstWins = false,
): Promise<boolean> {
  return publish(store, { firstWins, fill: (file) => file.writeFile(content).then(() => path) });
}
