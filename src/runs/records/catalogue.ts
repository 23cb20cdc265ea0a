// Finds the runs that a store has records of.
import { join } from 'node:path';
import { compareText, unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { statIfPresent } from '../../common/walk.ts';
import { isRunning } from '../../engine/store/owner.ts';
import { namesIn, readIfPresent, type Store } from '../../engine/store/store.ts';
import { storePath } from './folders.ts';
import type { RunInfo } from './info.ts';

const RUN_ID = /^\d{8}-\d{6}-[0-9a-f]{4}$/;
/** A run on another machine can only be judged by its heartbeat. */
const SILENCE_MS = 120_000;

export interface KeptRun extends RunInfo {
  folder: string;
}

/** Nothing if it is damaged, or not there yet. */
export function readRun(folder: string): KeptRun | undefined {
  const path = join(folder, 'run.json');
  const isSilent = (): boolean => Date.now() - (statIfPresent(path)?.mtimeMs ?? 0) > SILENCE_MS;
  const read = (): KeptRun => ({ ...JSON.parse(readIfPresent(path) ?? ''), folder });
  try {
    const run = read();
    if (!run.outcomes || !run.startedAt) return undefined;
    if (run.state !== 'running' || (isRunning(run.owner) ?? !isSilent())) return run;
    // It may have ended well between the two looks.
    const last = read();
    return last.state === 'running' ? { ...last, state: 'killed' } : last;
  } catch {
    return undefined;
  }
}

export function runFolders(store: Store): string[] {
  return namesIn(storePath(store, 'runs')).flatMap((name) =>
    namesIn(storePath(store, 'runs', name))
      .filter((id) => RUN_ID.test(id))
      .map((id) => storePath(store, 'runs', name, id)),
  );
}

/** The newest first. */
export function allRuns(store: Store): KeptRun[] {
  return runFolders(store)
    .flatMap((folder) => readRun(folder) ?? [])
    .sort((a, b) => compareText(b.startedAt, a.startedAt));
}

/** By its name, whose newest run is meant, or by its id or either end of that. */
export function findRun(runs: readonly KeptRun[], text: string): KeptRun | undefined {
  const named = runs.find(({ id, name }) => name === text || id === text);
  if (named || text.length < 4) return named;
  const matches = runs.filter(({ id }) => id.startsWith(text) || id.endsWith(`-${text}`));
  if (matches.length <= 1) return matches[0];
  throw new UserError(
    `"${text}" fits several runs: ${listed(
      matches.map(({ id }) => id),
      4,
    )}. Give more of the id.`,
  );
}

export function runNames(runs: readonly KeptRun[]): string[] {
  return unique(runs.flatMap(({ name }) => name ?? []));
}
