// The locks that a process holds in a store, and its pins: the digests that `pipe gc` must spare.
// Locks only save work. A dead owner's locks are free at once, and a live owner's never expire.
import { appendFileSync, linkSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode, suppress } from '../../common/errors.ts';
import { statIfPresent } from '../../common/walk.ts';
import { isOwner, isRunning } from './owner.ts';
import { initialise, lacksHardLinks, namesIn, pathIn, readIfPresent, type Store, touch } from './store.ts';

/** An owner on another machine can only be judged by its heartbeat. */
const HEARTBEAT_MS = 10_000;
const SILENCE_MS = 120_000;
const POLL_MS = 50;

export interface Locks {
  /** Takes all of the locks or none. Gives the way to release them. */
  tryLock(names: readonly string[]): (() => void) | undefined;
  untilFree(names: readonly string[], signal?: AbortSignal): Promise<void>;
  /** Registers digests and keys as in use. */
  pin(names: readonly string[]): void;
  close(): void;
}

function isAlive(store: Store, owner: string): boolean {
  const running = isRunning(owner);
  if (running !== undefined) return running;
  const heartbeat =
    statIfPresent(pathIn(store, 'active', owner)) ?? statIfPresent(pathIn(store, 'scratch', owner));
  return heartbeat !== undefined && Date.now() - heartbeat.mtimeMs < SILENCE_MS;
}

export function removeScratch(store: Store): void {
  rmSync(pathIn(store, 'scratch', store.owner), { recursive: true, force: true });
}

/** Clears away what dead processes left. */
function clearAbandoned(store: Store): void {
  for (const area of ['scratch', 'active'] as const) {
    for (const name of namesIn(pathIn(store, area))) {
      const [owner] = name.split('.');
      if (isOwner(owner) && !isAlive(store, owner))
        rmSync(pathIn(store, area, name), { recursive: true, force: true });
    }
  }
  for (const name of namesIn(pathIn(store, 'locks'))) freeIfAbandoned(store, name);
}

/** Creates the lock with its owner's name in it, in one step where the file system has hard links. */
function createLock(store: Store, name: string): boolean {
  const path = pathIn(store, 'locks', name);
  try {
    try {
      linkSync(pathIn(store, 'active', store.owner), path);
    } catch (error) {
      // The marker is gone if another machine took this process for dead.
      if (!lacksHardLinks(error) && errorCode(error) !== 'ENOENT') throw error;
      writeFileSync(path, store.owner, { flag: 'wx' });
    }
    return true;
  } catch (error) {
    if (errorCode(error) === 'EEXIST') return false;
    throw error;
  }
}

/** True if the lock is free now. */
function freeIfAbandoned(store: Store, name: string): boolean {
  const path = pathIn(store, 'locks', name);
  const owner = readIfPresent(path);
  if (owner === undefined) return true;
  // A lock with no whole name in it is being written, or its writing failed.
  const isHeld = isOwner(owner)
    ? isAlive(store, owner)
    : Math.abs(Date.now() - (statIfPresent(path)?.mtimeMs ?? 0)) < 1000;
  if (isHeld) return false;
  // Only one process may clear it. A second one could otherwise clear the lock that the first has just taken.
  const turn = `${name}.clearing`;
  if (!(freeIfAbandoned(store, turn) && createLock(store, turn))) return false;
  if (readIfPresent(path) === owner) rmSync(path, { force: true });
  rmSync(pathIn(store, 'locks', turn), { force: true });
  return true;
}

export async function openLocks(store: Store): Promise<Locks> {
  await initialise(store);
  const marker = pathIn(store, 'active', store.owner);
  for (const area of ['active', 'locks'] as const) mkdirSync(pathIn(store, area), { recursive: true });
  writeFileSync(marker, store.owner);
  writeFileSync(`${marker}.pins`, `${statIfPresent(marker)?.mtimeMs}\n`);
  clearAbandoned(store);

  // If a beat fails, another machine at worst repeats some work.
  const heartbeat = setInterval(() => touch(marker), HEARTBEAT_MS).unref();

  return {
    tryLock(names) {
      const held: string[] = [];
      const release = (): void => {
        for (const name of held.splice(0)) rmSync(pathIn(store, 'locks', name), { force: true });
      };
      try {
        for (const name of names.toSorted()) {
          if (!createLock(store, name) && !(freeIfAbandoned(store, name) && createLock(store, name)))
            return undefined;
          held.push(name);
        }
        return release;
      } finally {
        if (held.length < names.length) release();
      }
    },
    async untilFree(names, signal) {
      while (!signal?.aborted && !names.every((name) => freeIfAbandoned(store, name))) await sleep(POLL_MS);
    },
    pin(names) {
      if (names.length > 0) appendFileSync(`${marker}.pins`, `${names.join('\n')}\n`);
    },
    close() {
      clearInterval(heartbeat);
      for (const path of [`${marker}.pins`, marker]) rmSync(path, { force: true });
      removeScratch(store);
    },
  };
}

/** Held by `pipe gc`. A run pins what it needs and then waits for this, so one of the two always sees the other. */
export const GC_LOCK = 'gc';

/** Waits for a lock, and holds it while `work` runs. `signal` ends only the wait. */
export async function withLock<T>(
  locks: Locks,
  name: string,
  work: () => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  for (;;) {
    const release = locks.tryLock([name]);
    if (release) return work().finally(release);
    signal?.throwIfAborted();
    await locks.untilFree([name], signal);
  }
}

/** The extensions of the files by which a running step tells eviction what to spare. */
const [WRITING, READING] = ['.writing', '.reading'];

function mark(store: Store, name: string, text: string): void {
  mkdirSync(pathIn(store, 'scratch', store.owner), { recursive: true });
  appendFileSync(pathIn(store, 'scratch', store.owner, name), text);
}

/** The paths of the marks of one kind, in any run. */
function liveMarks(store: Store, extension: string): string[] {
  const owners = namesIn(pathIn(store, 'scratch')).filter((name) => isOwner(name) && isAlive(store, name));
  return owners.flatMap((owner) =>
    (suppress(() => namesIn(pathIn(store, 'scratch', owner)), ['ENOENT']) ?? [])
      .filter((name) => name.endsWith(extension))
      .map((name) => pathIn(store, 'scratch', owner, name)),
  );
}

/** Says that a step is storing blobs to which no record or save refers yet. */
export function markWriting(store: Store, key: string): void {
  mark(store, key + WRITING, '');
}

/** Says that a step has these entries of features open, whose removal would therefore free nothing. */
export function markReading(store: Store, key: string, features: readonly string[]): void {
  mark(store, key + READING, `${features.join('\n')}\n`);
}

export function clearMarks(store: Store, key: string): void {
  for (const extension of [WRITING, READING])
    rmSync(pathIn(store, 'scratch', store.owner, key + extension), { force: true });
}

/** When the first of the steps that are storing blobs now, in any run, began to. */
export function writingSince(store: Store): number {
  return Math.min(...liveMarks(store, WRITING).flatMap((path) => statIfPresent(path)?.mtimeMs ?? []));
}

/** The keys of the features that steps have open now, in any run. */
export function featuresBeingRead(store: Store): Set<string> {
  return new Set(liveMarks(store, READING).flatMap((path) => readIfPresent(path)?.split('\n') ?? []));
}

/** What the other running processes have pinned, and when the first of them began. */
export function inUse(store: Store): { pinned: Set<string>; since: number } {
  const lists = namesIn(pathIn(store, 'active'))
    .filter((name) => !name.includes('.') && name !== store.owner && isAlive(store, name))
    .map((owner) => (readIfPresent(pathIn(store, 'active', `${owner}.pins`)) ?? '').split('\n'));
  const starts = lists.map(([start]) => Number(start) || Date.now() - 1000);
  return { pinned: new Set(lists.flat()), since: Math.min(...starts) };
}
