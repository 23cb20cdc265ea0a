// Keeps a run's record in runs/NAME/ID/. Nothing is written until a step starts: a run with nothing to do loads no
// more than this, writes a few small files, and links the rest. Failing to keep the record never fails a run.

import { join } from 'node:path';
import type { Listener, RunEvent } from '../../engine/events.ts';
import { toFailure } from '../../engine/failures.ts';
import type { Pipeline, Step } from '../../engine/node-type.ts';
import type { Run } from '../../engine/run.ts';
import { makeIgnoredFolder, type Store } from '../../engine/store/store.ts';
import { failureText, wordsFor } from '../messages.ts';
import { storePath, writeJson } from './folders.ts';
import { isGitDirty, type Outcome, type RunInfo, runPath, withSteps } from './info.ts';
import { fingerprintOf, reuseResultFiles } from './last-results.ts';
import { createLog, entryFor } from './log.ts';
import type { ResultFiles } from './result-files.ts';
import { writeSource } from './source.ts';

/** How often the files are brought up to date during a run. With no change, run.json is still written as a heartbeat. */
const [REFRESH_MS, HEARTBEAT_MS] = [1000, 30_000];
/** A large pipeline's files are refreshed less often, so that it takes at most this share of the time. */
const REFRESH_SHARE = 0.02;
const LOG_PROGRESS_MS = 5000;

export interface Recorder {
  folder: string;
  onEvent: Listener;
  hasStepStarted(): boolean;
  /** There is no `run` if an error broke it off. */
  close(ending: Pick<RunInfo, 'state' | 'error'>, run?: Run): Promise<void>;
}

interface RecorderOptions {
  /** Its log also gets what each key is made of. */
  isDebug?: boolean;
  warn(message: string): void;
  /** The folder now holds a record that can be read. */
  onReadable(): void;
}

export function createRecorder(
  pipeline: Pipeline,
  store: Store,
  info: RunInfo,
  options: RecorderOptions,
): Recorder {
  const { isDebug, warn, onReadable } = options;
  const folder = storePath(store, 'runs', runPath(info));
  const steps = new Map<string, Step>();
  const running = new Map<string, Outcome & { loggedAt: number }>();
  let resultFiles: Promise<ResultFiles | undefined> | undefined;
  let timer: NodeJS.Timeout | undefined;
  let [hasWarned, hasEvents, hasResults, refreshedAt] = [false, false, false, 0];

  function warnOnce(error: unknown): undefined {
    if (!hasWarned) warn(`This run's record could not be kept whole. ${failureText(toFailure(error))}`);
    hasWarned = true;
    return undefined;
  }
  const log = createLog(join(folder, 'log.jsonl'), isDebug ? 'debug' : 'verbose', warnOnce);
  log.add({ level: 'info', message: 'run started', run: info.id, name: info.name, pipeline: info.file });

  async function openResultFiles(): Promise<ResultFiles> {
    const { createResultFiles } = await import('./result-files.ts');
    return createResultFiles(pipeline, store, info, warnOnce);
  }

  function refresh(files: ResultFiles): void {
    const start = performance.now();
    try {
      const all = [...steps.values()];
      if (hasResults) files.update(all);
      if (hasEvents || start - refreshedAt > HEARTBEAT_MS) {
        const now = withSteps(info, pipeline, all);
        for (const [id, { loggedAt: _, ...outcome }] of running) now.outcomes[id] = outcome;
        writeJson(join(folder, 'run.json'), now);
        refreshedAt = start;
      }
    } catch (error) {
      warnOnce(error);
    }
    [hasEvents, hasResults] = [false, false];
    const pause = Math.max(REFRESH_MS, (performance.now() - start) / REFRESH_SHARE);
    timer = setTimeout(refresh, pause, files).unref();
  }

  async function startWriting(): Promise<ResultFiles> {
    makeIgnoredFolder(store, folder);
    writeSource(store, pipeline, folder);
    const files = await openResultFiles();
    log.open();
    if (info.git) info.git.dirty = isGitDirty(pipeline.folder);
    refresh(files);
    onReadable();
    return files;
  }

  function onEvent(event: RunEvent): void {
    hasEvents = true;
    if (event.kind === 'started' || event.kind === 'finished') {
      const { id } = event.step;
      steps.set(id, event.step);
      hasResults = true;
      if (event.kind === 'finished') running.delete(id);
      else running.set(id, { status: 'running', ...wordsFor(event.step), loggedAt: performance.now() });
    }
    if (event.kind === 'started') resultFiles ??= startWriting().catch(warnOnce);
    const current = event.kind === 'progress' && running.get(event.step.id);
    if (current) {
      current.progress = event.progress;
      if (!event.progress.logged && performance.now() - current.loggedAt < LOG_PROGRESS_MS) return;
      current.loggedAt = performance.now();
    }
    if (event.kind !== 'download' || event.isOver) log.add(entryFor(event));
    if (event.kind === 'finished' && event.step.record) {
      const { id: step, key, record } = event.step;
      log.add({ level: 'debug', message: 'key', step, key, ingredients: record.ingredients });
    }
  }

  async function writeResults(run: Run): Promise<void> {
    info.fingerprint = fingerprintOf(pipeline, run);
    if (!resultFiles && reuseResultFiles(store, info, folder)) return;
    const files = (await resultFiles) ?? (await openResultFiles());
    for (const message of await files.finish(run, info.fingerprint)) warn(message);
  }

  async function close(ending: Pick<RunInfo, 'state' | 'error'>, run?: Run): Promise<void> {
    const files = await resultFiles;
    clearTimeout(timer);
    const all = run?.steps ?? [...steps.values()];
    makeIgnoredFolder(store, folder);
    if (!resultFiles) writeSource(store, pipeline, folder);
    if (run) await writeResults(run).catch(warnOnce);
    else files?.update(all);
    const final = { ...withSteps(info, pipeline, all), ...ending };
    for (const claim of run?.claims ?? []) log.add({ level: 'info', message: 'claim', ...claim });
    log.add({ level: 'info', message: 'run ended', ...ending, seconds: final.seconds });
    log.close();
    writeJson(join(folder, 'run.json'), final);
    if (!files) onReadable();
  }

  return {
    folder,
    onEvent,
    hasStepStarted: () => !!resultFiles,
    close: (ending, run) => close(ending, run).catch(warnOnce),
  };
}
