// Keeps a run's record in runs/NAME/ID/. Nothing is written until a step starts: a run with nothing to do loads no
// more than this, writes two small files, and links the rest. Failing to keep the record never fails a run.

import { join } from 'node:path';
import type { Listener, RunEvent } from '../../engine/events.ts';
import { toFailure } from '../../engine/failures.ts';
import type { Pipeline, Step } from '../../engine/node-type.ts';
import type { Run } from '../../engine/run.ts';
import { makeIgnoredFolder, type Store } from '../../engine/store/store.ts';
import { failureText, wordsFor } from '../messages.ts';
import type { Archive } from './archive.ts';
import { fileName, replaceFile, storePath } from './folders.ts';
import { type Outcome, type RunInfo, withSteps } from './info.ts';
import { createLog, entryFor } from './log.ts';
import { fingerprintOf, readPointer, reuse } from './pointer.ts';

/** How often the files of a run under way are brought up to date, and how often at least, as a sign of life. */
const [REFRESH_MS, HEARTBEAT_MS] = [1000, 30_000];
/** A large pipeline's files are refreshed less often, so that it takes at most this share of the time. */
const REFRESH_SHARE = 0.02;
const LOG_PROGRESS_MS = 5000;

export interface Recorder {
  folder: string;
  hear: Listener;
  /** True once a step has started. */
  isAwake(): boolean;
  /** Without a run, `ending` says what broke it off. */
  close(ending: Pick<RunInfo, 'state' | 'error'>, run?: Run): Promise<void>;
}

export interface RecorderOptions {
  pipeline: Pipeline;
  store: Store;
  info: RunInfo;
  /** Its log also gets what each key is made of. */
  isDebug?: boolean;
  warn(message: string): void;
  /** The folder now holds a record that can be read. */
  onReadable(): void;
}

export function createRecorder({
  pipeline,
  store,
  info,
  isDebug,
  warn,
  onReadable,
}: RecorderOptions): Recorder {
  const place = join(fileName(info.name ?? info.pipeline), info.id);
  const folder = storePath(store, 'runs', place);
  const steps = new Map<string, Step>();
  const running = new Map<string, Outcome & { loggedAt: number }>();
  let archive: Promise<Archive | undefined> | undefined;
  let timer: NodeJS.Timeout | undefined;
  let [hasWarned, hasNews, hasResults, refreshedAt] = [false, false, false, 0];

  function complain(error: unknown): undefined {
    if (!hasWarned) warn(`This run's record could not be kept whole. ${failureText(toFailure(error))}`);
    hasWarned = true;
    return undefined;
  }
  const log = createLog(join(folder, 'log.jsonl'), isDebug ? 'debug' : 'verbose', complain);
  log.add({ level: 'info', message: 'run started', run: info.id, name: info.name, pipeline: info.file });

  const writeInfo = (now: RunInfo): void =>
    replaceFile(join(folder, 'run.json'), `${JSON.stringify(now, null, 2)}\n`);

  async function openArchive(): Promise<Archive> {
    const { createArchive } = await import('./archive.ts');
    return createArchive({ pipeline, store, info, place, onError: complain });
  }

  function refresh(opened: Archive): void {
    const start = performance.now();
    try {
      const all = [...steps.values()];
      if (hasResults) opened.update(all);
      if (hasNews || start - refreshedAt > HEARTBEAT_MS) {
        const now = withSteps(info, all);
        for (const [id, { loggedAt: _, ...outcome }] of running) now.outcomes[id] = outcome;
        writeInfo(now);
        refreshedAt = start;
      }
    } catch (error) {
      complain(error);
    }
    [hasNews, hasResults] = [false, false];
    const pause = Math.max(REFRESH_MS, (performance.now() - start) / REFRESH_SHARE);
    timer = setTimeout(refresh, pause, opened).unref();
  }

  async function wake(): Promise<Archive> {
    makeIgnoredFolder(store, folder);
    const opened = await openArchive();
    log.open();
    opened.lookAtGit();
    refresh(opened);
    onReadable();
    return opened;
  }

  function hear(event: RunEvent): void {
    hasNews = true;
    if (event.kind === 'started' || event.kind === 'finished') {
      const { id } = event.step;
      steps.set(id, event.step);
      hasResults = true;
      if (event.kind === 'finished') running.delete(id);
      else running.set(id, { status: 'running', ...wordsFor(event.step), loggedAt: performance.now() });
    }
    if (event.kind === 'started') archive ??= wake().catch(complain);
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

  async function keepResults(run: Run): Promise<void> {
    const fingerprint = fingerprintOf(pipeline, run);
    info.fingerprint = fingerprint;
    const pointer = archive ? undefined : readPointer(store, info.pipeline);
    if (pointer?.fingerprint === fingerprint && reuse(store, info.pipeline, pointer, folder)) return;
    const opened = (await archive) ?? (await openArchive());
    for (const message of await opened.finish(run, fingerprint)) warn(message);
  }

  async function close(ending: Pick<RunInfo, 'state' | 'error'>, run?: Run): Promise<void> {
    const opened = await archive;
    clearTimeout(timer);
    const all = run?.steps ?? [...steps.values()];
    makeIgnoredFolder(store, folder);
    if (run) await keepResults(run).catch(complain);
    else opened?.update(all);
    const final = { ...withSteps(info, all), ...ending };
    for (const claim of run?.claims ?? []) log.add({ level: 'info', message: 'claim', ...claim });
    log.add({ level: 'info', message: 'run ended', ...ending, seconds: final.seconds });
    log.close();
    writeInfo(final);
    if (!opened) onReadable();
  }

  return {
    folder,
    hear,
    isAwake: () => !!archive,
    close: (ending, run) => close(ending, run).catch(complain),
  };
}
