// Finds the runs that a store has records of.

import { join } from 'node:path';
import { compareText } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { closest, listed } from '../../common/format.ts';
import { statIfPresent } from '../../common/walk.ts';
import { hasEnded } from '../../engine/node-type.ts';
import { isRunning } from '../../engine/store/owner.ts';
import { namesIn, type Store } from '../../engine/store/store.ts';
import { readJson, storePath } from './folders.ts';
import type { RunInfo } from './info.ts';

const RUN_ID = /^\d{8}-\d{6}-[0-9a-f]{4}$/;
/** A run on another machine can only be judged by its heartbeat. */
const SILENCE_MS = 120_000;

export interface RecordedRun extends RunInfo {
  folder: string;
}

/** Nothing if it is damaged, or not there yet. */
export function readRun(folder: string): RecordedRun | undefined {
  const path = join(folder, 'run.json');
  const info = readJson<RunInfo>(path);
  if (!info?.outcomes || !info.startedAt || typeof info.owner !== 'string') return undefined;
  const hasHeartbeat = (): boolean => Date.now() - (statIfPresent(path)?.mtimeMs ?? 0) <= SILENCE_MS;
  if (info.state !== 'running' || (isRunning(info.owner) ?? hasHeartbeat())) return { ...info, folder };
  // Its process is gone, but it may have ended normally since the file was read.
  const last = readJson<RunInfo>(path);
  return last && { ...last, folder, state: last.state === 'running' ? 'killed' : last.state };
}

/** The newest first. */
export function allRuns(store: Store): RecordedRun[] {
  const folders = namesIn(storePath(store, 'runs')).map((name) => storePath(store, 'runs', name));
  return folders
    .flatMap((folder) => namesIn(folder).map((id) => RUN_ID.test(id) && readRun(join(folder, id))))
    .filter((run) => !!run)
    .sort((a, b) => compareText(b.startedAt, a.startedAt));
}

/** `text` is a name, which means the newest run of that name, or an id, or the start or the end of an id. */
export function findRun(runs: readonly RecordedRun[], text: string): RecordedRun | undefined {
  const named = runs.find(({ id, name }) => name === text || id === text);
  if (named || text.length < 4) return named;
  const matches = runs.filter(({ id }) => id.startsWith(text) || id.endsWith(`-${text}`));
  if (matches.length <= 1) return matches[0];
  const ids = matches.map(({ id }) => id);
  throw new UserError(`"${text}" fits several runs: ${listed(ids, 4)}. Give more of the id.`);
}

export function lastRun(store: Store, runs = allRuns(store)): RecordedRun {
  if (runs.length > 0) return runs[0];
  throw new UserError(`There is no run in ${store.folder}. Run a pipeline first, or give --store.`);
}

export function runCalled(text: string | undefined, store: Store, alsoNot = ''): RecordedRun {
  const runs = allRuns(store);
  const run = text === undefined ? lastRun(store, runs) : findRun(runs, text);
  if (run) return run;
  const match = closest(
    text ?? '',
    runs.flatMap(({ name }) => name ?? []),
  );
  const advice = match ? `Did you mean "${match}"?` : '`pipe runs` lists the runs.';
  throw new UserError(`There is no run "${text}" in ${store.folder}${alsoNot}. ${advice}`);
}

/** False for a run whose steps were all cached, or belong to trials that had ended before it. */
export function didWork({ outcomes }: RunInfo): boolean {
  return Object.values(outcomes).some((outcome) => !hasEnded(outcome) || !!outcome.seconds);
}
