// Runs one step: takes its locks and a slot, runs it, and stores its record.

import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { filterEntries, mapValues, sum } from '../../common/collections.ts';
import { credentialValues } from '../../common/credentials.ts';
import { Diverged, UserError } from '../../common/errors.ts';
import { counted, listed } from '../../common/format.ts';
import { hashOf } from '../../common/identity.ts';
import { manifest } from '../../common/package.ts';
import type { Context } from '../context.ts';
import type { Demand } from '../executors/local/executor.ts';
import { outputOf, touchedSince } from '../keys/index.ts';
import { hasChangedSince, noteChanges } from '../keys/inferred.ts';
import { offerOf, type Step } from '../node-type.ts';
import { Halted, Interrupted } from '../reasons.ts';
import { settingsFor } from '../resources.ts';
import { pathLock, writeContextOf } from '../restore.ts';
import type { Report, Settings, StepSpec } from '../running-step.ts';
import { blobHolds, LostBlob, writeBlob } from '../store/blobs.ts';
import { clearMarks, GC_LOCK } from '../store/locks.ts';
import { type Result, readRecord, removeSave, type StepRecord, writeRecord } from '../store/records.ts';
import { blobsAmong } from '../store/trees.ts';
import { clearPath, linkTarget, noteWritten, restoreLink } from '../user-files.ts';
import type { Attempt, Executed, FileInput, Work } from '../work.ts';

const SIGNAL_LAG_MS = 500;
/** A shorter text turns up in a large file by chance. */
const SHORTEST_SEARCHED = 6;

function onReport({ emit, syncLater, evictor }: Context, { step, key }: Work, report: Report): void {
  if (report.kind === 'resumed') step.resumedAt = report.at;
  else if (report.kind === 'unsynced') syncLater(report.digests);
  else if (report.kind === 'saved') evictor.noteSave(key, report.outputs);
  else if (report.kind === 'memory') step.peakBytes = report.peakBytes;
  else emit(report.kind === 'notice' ? report : { ...report, step });
}

function settingsOf({ settings, chooseGpu, warn }: Context, { step, action }: Work): Settings {
  const own = settingsFor(step.node, settings);
  // What the CPU computed, it verifies and rebuilds too.
  if (!chooseGpu || !action.workload || step.record?.provenance?.runtime === own.runtime) return own;
  const runtime = chooseGpu(action.workload(), warn);
  return runtime ? { ...own, runtime, roundsAlike: false, cpuRuntime: own.runtime } : own;
}

function recordOf(
  { id, name }: Context,
  { step, action, ingredients }: Work,
  { runtime, threads }: Settings,
  result: Result,
): StepRecord {
  const provenance = {
    step: step.id,
    run: id,
    name,
    pipe: manifest.version,
    ...(step.node.type.runsIn === 'compute' ? { runtime, threads } : {}),
    machine: hostname(),
    finishedAt: new Date().toISOString(),
    seconds: step.seconds,
  };
  // The state before an epoch that diverged is not superseded by it.
  const continues = result.diverged ? undefined : action.continues?.key;
  return { ...result, ingredients, provenance, continues, kept: action.kept };
}

function changeOfRuntime({ id, record }: Step, now: Settings): string | undefined {
  const { runtime, threads = now.threads } = record?.provenance ?? {};
  if (!runtime || (runtime === now.runtime && (now.roundsAlike || threads === now.threads))) return undefined;
  return (
    `${id} was trained on ${runtime} with ${counted(threads, 'thread')}, and training resumes on ${now.runtime} with ${counted(now.threads, 'thread')}. ` +
    'They round differently, so its last digits may match an unbroken run on neither.'
  );
}

/** Clears the paths that the step writes, and afterwards leaves each the link that it was, or no link. */
async function withOutputs(
  context: Context,
  { step, action }: Work,
  run: () => Promise<Result>,
): Promise<Result> {
  const writeContext = writeContextOf(context);
  const outputs = Object.entries(action.writes ?? {}).map(([name, path]) => ({
    name,
    path,
    link: linkTarget(path),
  }));
  for (const { path } of outputs) await clearPath(writeContext, path, { writer: step.node });
  let result: Result | undefined;
  try {
    result = await run();
    return result;
  } finally {
    for (const { name, path, link } of outputs) {
      await restoreLink(writeContext, path, link, result?.outputs[name]);
      if (result && !result.diverged) noteWritten(context.store, path, result.outputs[name]);
    }
  }
}

/** A script may write its token into a config or a log. Only pipe's own code writes models and data sets. */
async function holdsCredential({ store }: Context, { node }: Step, { outputs }: Result): Promise<boolean> {
  const texts = credentialValues().filter((text) => text.length >= SHORTEST_SEARCHED);
  if (texts.length === 0 || ['model', 'data'].includes(offerOf(node))) return false;
  for (const digest of blobsAmong(store, outputs)) if (await blobHolds(store, digest, texts)) return true;
  return false;
}

function touchedNotice({ id, node, inferred = [] }: Step, touched: readonly FileInput[]): string {
  const names = touched.map(({ link }) => link.text);
  const isUnlisted = names.some((name) => inferred.includes(name));
  const option = node.type.runsIn === 'program' ? 'logs' : 'outputs';
  const advice = isUnlisted ? ` If the command itself writes there, list that under \`${option}\`.` : '';
  return `${listed(names)} changed while ${id} ran, so its result is not cached. The next run repeats it.${advice}`;
}

/** An epoch has diverged if it says so, or if the `loss` that it reports is not finite. */
async function orDiverged({ node }: Step, running: Promise<Result>): Promise<Result> {
  try {
    const result = await running;
    const { loss = 0 } = result.metrics;
    if (node.series !== node.id || Number.isFinite(loss)) return result;
    throw new Diverged(`The loss is ${loss}, so training has diverged.`);
  } catch (error) {
    if (error instanceof Diverged) return { outputs: {}, metrics: {}, diverged: error.message };
    throw error;
  }
}

async function runStep(
  context: Context,
  work: Work,
  settings: Settings,
  { commit }: Attempt,
): Promise<StepRecord> {
  const { step, action, key, files } = work;
  const { store } = context;
  const spec: StepSpec = {
    type: step.node.type.type,
    key,
    options: action.options,
    details: action.details,
    inputs: mapValues(action.inputs ?? {}, outputOf),
    files: mapValues(files, ({ link }) => link.absolute),
    settings,
    store,
    plugins: context.pipeline.plugins?.code,
    storedWhole: Object.keys(filterEntries(readRecord(store, key)?.outputs ?? {}, ({ inParts }) => !inParts)),
  };
  context.emit({ kind: 'started', step });
  const message = action.continues && changeOfRuntime(action.continues, spec.settings);
  if (message) context.warn(message);
  const [start, startedAt] = [performance.now(), Date.now()];
  let result: Result;
  try {
    result = await withOutputs(context, work, () =>
      orDiverged(
        step,
        context.executor.run(step.node, spec, (report) => onReport(context, work, report)),
      ),
    );
  } catch (error) {
    // A command that fails has still written its log.
    await touchedSince(context, work, startedAt);
    if (!context.scope || error instanceof Halted || error instanceof LostBlob) throw error;
    // Slurm signals a job's processes one by one, so a step may die just before the job hears that it is cancelled.
    await sleep(SIGNAL_LAG_MS);
    throw context.signal.aborted ? new Interrupted() : error;
  } finally {
    step.seconds = Math.round(performance.now() - start) / 1000;
  }

  const touched = await touchedSince(context, work, startedAt);
  const record = recordOf(context, work, settings, result);
  if (await holdsCredential(context, step, result)) record.isPrivate = true;
  if (touched.length > 0) {
    context.warn(touchedNotice(step, touched));
    // It may have read what was there for only a moment.
    await context.executor.release(step.node);
  }
  if (touched.length > 0 || commit === 'discard') return record;
  // Listings are kept so that a later run can name the file that changed.
  for (const file of Object.values(files)) {
    if (file.output.folder) await writeBlob(store, JSON.stringify(await file.listing()));
  }
  const stored = await writeRecord(store, key, record, commit === 'replace');
  removeSave(store, key);
  return stored;
}

/** Evaluations come first, and then the next epoch, so that a series is seen through before another begins. */
function priorityOf({ step: { node }, action }: Work): number {
  if (node.series !== undefined && node.series !== node.id) return 2;
  return action.continues ? 1 : 0;
}

/** A script often saves its model after its loop. Unless that is noted, the next run takes the file for a new input. */
async function noteLastChanges(context: Context, work: Work, stoppedAt: number): Promise<void> {
  // Without a note, a file only counts as edited.
  const touched = await noteChanges(context, work, stoppedAt).catch(() => []);
  const names = touched.filter(({ link }) => hasChangedSince(link, stoppedAt)).map(({ link }) => link.text);
  if (names.length === 0) return;
  context.warn(
    `${listed(names)} changed as the trainer of ${work.step.node.name} ended, so the next run trains again. If the trainer itself writes there, list that under \`logs\`.`,
  );
}

/**
 * A program goes on only from its own last epoch, and only while the files that it read at its start are the same.
 * `pipe verify --rerun` starts one for each epoch, which shows whatever it keeps in memory and not in its state.
 */
function programOf(context: Context, work: Work): Demand['program'] {
  const { step, action, key, ingredients } = work;
  if (step.node.type.runsIn !== 'program') return undefined;
  const before = context.mode === 'rerun' ? undefined : action.continues?.key;
  const after = (epochKey: string): string => hashOf([epochKey, ingredients.files]);
  return {
    key,
    follows: before && after(before),
    leaves: after(key),
    isUrgent: step.reason?.kind === 'lostOutput',
    afterEnd: (stoppedAt) => noteLastChanges(context, work, stoppedAt),
  };
}

function demandOf(context: Context, work: Work, { cpuRuntime }: Settings): Demand {
  const { inputs = {}, memory } = work.action;
  const inputBytes = sum(Object.values(inputs).map((input) => outputOf(input).size));
  const leavesGpus = !!context.chooseGpu && !cpuRuntime;
  return { priority: priorityOf(work), inputBytes, memory, leavesGpus, program: programOf(context, work) };
}

async function executeHere(context: Context, work: Work, attempt: Attempt): Promise<Executed> {
  const { step, action, key } = work;
  if (context.scope?.has(step.node.id) === false) throw new Halted({ kind: 'otherJob' });
  const names = [key, ...Object.values(action.writes ?? {}).map(pathLock)];
  const settings = settingsOf(context, work);

  async function tryOnce(): Promise<Executed | undefined> {
    if (context.halted) throw new Halted(context.halted);
    const locks = await context.locks();
    await locks.untilFree([GC_LOCK], context.signal);
    const release = locks.tryLock(names);
    if (!release) return undefined;
    try {
      const theirs = attempt.accept && readRecord(context.store, key);
      if (theirs && (await attempt.accept?.(theirs))) return { record: theirs, ran: false };
      await context.evictor.makeRoom(work);
      if (context.signal.aborted) throw new Interrupted();
      const record = await runStep(context, work, settings, attempt);
      if (record.diverged && !isTrial(step)) haltFor(context, step);
      return { record, ran: true };
    } finally {
      clearMarks(context.store, key);
      release();
    }
  }

  /** Halts before the slot is freed, or the next step in the queue would already have started. */
  function haltAndThrow(error: unknown): never {
    if (!(error instanceof LostBlob || error instanceof Halted)) haltFor(context, step);
    throw error;
  }

  // The slot is given up while another run holds the lock, so that other steps can go on.
  for (let told = false; ; told = true) {
    const executed = await context.executor.inSlot(step.node, demandOf(context, work, settings), () =>
      tryOnce().catch(haltAndThrow),
    );
    if (executed) return executed;
    if (!told) context.emit({ kind: 'waiting', step });
    await (await context.locks()).untilFree(names, context.signal);
  }
}

export function execute(context: Context, work: Work, attempt: Attempt): Promise<Executed> {
  const { cluster, evictor } = context;
  return evictor.holding(work, async () => {
    const refusal = await context.checkFit?.(work.step);
    if (refusal) {
      // Of a sweep's copies, only the first says so.
      if (context.halted) throw new Halted(context.halted);
      haltFor(context, work.step);
      throw new UserError(refusal);
    }
    return cluster?.takes(work.step.node)
      ? cluster.execute(work, attempt)
      : executeHere(context, work, attempt);
  });
}

/** In a sweep, a training that diverges is a result like any other. Outside one, it fails the run. */
export function isTrial({ node }: Step): boolean {
  return Object.keys(node.matrix).length > 0;
}

export function haltFor(context: Context, failed: Step): void {
  if (!context.keepGoing) context.halted ??= { kind: 'stepFailed', step: failed.id };
}
