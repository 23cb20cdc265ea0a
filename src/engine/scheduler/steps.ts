// Gives a step its result: from the store if it is there, and otherwise by running it.
// A record is a hit without its blobs. A lost blob is rebuilt only when something needs it.

import { remember, unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { type Digest, sameValue } from '../../common/identity.ts';
import { withSpan } from '../../common/source.ts';
import type { Context } from '../context.ts';
import { fromFailure, toFailure } from '../failures.ts';
import { reasonToRun } from '../keys/changes.ts';
import { outputOf, prepare } from '../keys/index.ts';
import { hasEnded, type Input, isDone, type Revision, type Step, type StepRequest } from '../node-type.ts';
import { Halted, type Reason } from '../reasons.ts';
import type { RecordedStep } from '../recorded.ts';
import { restorerFor } from '../restore.ts';
import { blobState, LostBlob, readBlob, removeBlob, requireBlobs } from '../store/blobs.ts';
import { type Result, readRecord, recordPath, type StepRecord } from '../store/records.ts';
import { touch } from '../store/store.ts';
import { blobsOf } from '../store/trees.ts';
import type { Attempt, Work } from '../work.ts';
import { execute, haltFor, isTrial } from './execute.ts';
import { fetchLost, fetchRecord, outputWith } from './fetching.ts';
import { findRecord, lostFromRun, recall } from './recall.ts';

/** Each rebuild mends one input. More than this means that something keeps destroying blobs. */
const MOST_REBUILDS = 200;

export interface Resolver {
  /** Never rejects: what happened is in the step. `absentUrl` is a download that it needs and the store lacks. */
  resolve(step: Step, request: StepRequest, writers: readonly Step[], absentUrl?: string): Promise<Step>;
  recall(step: Step, recorded: RecordedStep, revise: Revision): Promise<Step>;
  fail(step: Step, error: unknown): Step;
  record(key: string): Promise<StepRecord | undefined>;
  read(input: Input): Promise<Uint8Array | undefined>;
}

function resultOf({ outputs, metrics, facts, diverged }: Result): Result {
  return { outputs, metrics, facts, diverged };
}

/** `ran` holds, by key, the steps that this run has executed. It outlives a replan. */
export function createResolver(context: Context, ran: Map<string, Step>): Resolver {
  const { store, mode, remote } = context;
  const runsSteps = mode === 'run' || mode === 'rerun';
  const works = new Map<Step, Work>();
  const firstWithKey = new Map<string, Promise<Step>>();
  const rebuilds = new Map<string, Promise<void>>();

  function finish(step: Step, status: Step['status'], reason = step.reason): Step {
    Object.assign(step, { status, reason });
    if (reason?.kind !== 'replan') context.emit({ kind: 'finished', step });
    return step;
  }

  function fail(step: Step, error: unknown): Step {
    step.record = undefined;
    if (error instanceof Halted) {
      if (error.halt.kind === 'interrupted') context.halted ??= { kind: 'interrupted' };
      return finish(step, 'skipped', error.halt);
    }
    step.failure = toFailure(
      error instanceof UserError && error.option ? withSpan(error, step.node.locate) : error,
    );
    haltFor(context, step);
    return finish(step, 'failed');
  }

  function adopt({ step, key }: Work, record: StepRecord): void {
    step.record = record;
    context.use([key, ...Object.values(record.outputs).map(({ digest }) => digest)]);
  }

  function diverge(step: Step, message: string, wasCached: boolean): Step {
    step.record = undefined;
    step.failure = { kind: 'diverged', message, wasCached };
    if (isTrial(step)) return finish(step, 'diverged');
    haltFor(context, step);
    return finish(step, 'failed');
  }

  /** The parts that this run has just written may be on their way to the disk. Only a result that is to be kept waits for them. */
  function blobsToCheck({ action }: Work, input: Input): Digest[] {
    const output = outputOf(input);
    const isJustWritten = ran.has(input.step.key as string) && !action.kept;
    return output.inParts && !isJustWritten ? blobsOf(store, output) : [output.digest];
  }

  function checkMayRun({ step: { id, node }, outdated }: Work, why: Reason): void {
    if (!context.mayTrain && node.series === node.id) throw new Halted({ kind: 'untrained', step: id, why });
    if (outdated.length === 0) return;
    throw new UserError(
      `${id} has to run, and the past run read other bytes in ${listed(unique(outdated))}. Restore that, or add --current-files.`,
    );
  }

  /** Runs the step, first rebuilding any input that turns out to be lost. */
  async function compute(work: Work, attempt: Attempt): Promise<{ record: StepRecord; ran: boolean }> {
    const inputs = Object.values(work.action.inputs ?? {});
    // Its mid-epoch save, if it has one, is needed now.
    context.use([work.key]);
    for (let tries = 0; ; tries++) {
      try {
        await context.locks();
        await requireBlobs(store, unique(inputs.flatMap((input) => blobsToCheck(work, input))));
        const executed = await execute(context, work, attempt);
        if (executed.ran) ran.set(work.key, work.step);
        // A result that was not cached, since its inputs changed as it ran, is not shared either.
        const stored = remote && executed.ran ? lookUp(work) : undefined;
        if (stored)
          await remote?.upload(work.key, stored, attempt.commit === 'replace' ? 'replace' : 'first');
        return executed;
      } catch (error) {
        if (!(error instanceof LostBlob) || tries >= MOST_REBUILDS) throw error;
        const source = inputs.find((input) => blobsOf(store, outputOf(input)).includes(error.digest));
        if (!source) throw error;
        await recover(source.step, error);
      }
    }
  }

  async function rebuildOnce(work: Work, loss: LostBlob): Promise<void> {
    const { step } = work;
    const stored = step.record as StepRecord;
    const [name] = outputWith(context, stored, loss);
    const reason: Reason = { kind: 'lostOutput', output: String(name), how: loss.how };
    checkMayRun(work, reason);
    if (loss.how === 'damaged') {
      context.warn(`The stored output ${name} of ${step.id} is damaged, so it is rebuilt.`);
      removeBlob(store, loss.digest);
    }
    step.reason = reason;
    const accept = async (theirs: StepRecord): Promise<boolean> =>
      !sameValue(resultOf(theirs), resultOf(stored)) || (await blobState(store, loss.digest)) === 'sound';
    const rebuilt = await compute(work, { commit: mode === 'rerun' ? 'discard' : 'replace', accept });
    adopt(work, rebuilt.record);
    if (rebuilt.ran) finish(step, 'ran');
    if (sameValue(resultOf(rebuilt.record), resultOf(stored))) return;
    if (mode === 'rerun')
      throw new UserError(`${step.id}, which it needs, came out differently when it was rebuilt.`);
    const message = `${step.id} came out differently when it was rebuilt. Its record is replaced, and the steps after it follow.`;
    context.warn(message);
    context.halted ??= { kind: 'replan' };
    throw new Halted({ kind: 'replan' });
  }

  /** A tensor may have been handed on by many steps. Only the first that had it need run again. */
  function makerOf(step: Step, loss: LostBlob): Step {
    const hasPart = ({ record }: Step): boolean =>
      !!record && !!outputWith(context, record, loss)[1]?.inParts;
    if (!hasPart(step)) return step;
    const lineage = new Set([step]);
    for (const each of lineage)
      for (const input of Object.values(works.get(each)?.action.inputs ?? {})) lineage.add(input.step);
    // A step comes after its inputs in `works`.
    return [...works.keys()].find((each) => lineage.has(each) && hasPart(each)) ?? step;
  }

  /** Gets a lost blob back, from the remote or by running its step. False if this run may do neither. */
  async function recover(step: Step, loss: LostBlob): Promise<boolean> {
    if (remote && mode !== 'status' && (await fetchLost(context, step.record as StepRecord, loss)))
      return true;
    if (!runsSteps) return false;
    if (step.node.recorded) throw lostFromRun(context, step, step.node.recorded, loss);
    const work = works.get(makerOf(step, loss)) as Work;
    await remember(rebuilds, work.key, () =>
      rebuildOnce(work, loss).finally(() => rebuilds.delete(work.key)),
    );
    return true;
  }

  function lookUp({ step, key }: Work): StepRecord | undefined {
    return readRecord(store, key, () => {
      step.reason = { kind: 'damagedRecord' };
    });
  }

  async function rerun(work: Work, stored: StepRecord): Promise<Step> {
    work.step.reason = { kind: 'compared' };
    const { record } = await compute(work, { commit: 'discard' });
    const outputs = Object.keys({ ...stored.outputs, ...record.outputs }).filter(
      (name) => stored.outputs[name]?.digest !== record.outputs[name]?.digest,
    );
    const isSame = sameValue([stored.metrics, stored.diverged], [record.metrics, record.diverged]);
    if (outputs.length === 0 && isSame) return restore(work, 'ran');
    work.step.failure = { kind: 'differs', outputs, before: stored.metrics, after: record.metrics };
    if (stored.diverged) return fail(work.step, fromFailure(work.step.failure));
    return restore(work, 'failed');
  }

  async function restore(work: Work, status: Step['status']): Promise<Step> {
    const { step, action } = work;
    if (step.record?.diverged) return diverge(step, step.record.diverged, status === 'cached');
    for (let tries = 0; ; tries++) {
      try {
        await action.restore?.(step.record as StepRecord, restorerFor(context, step));
        return step.status === 'ran' ? step : finish(step, status);
      } catch (error) {
        if (!(error instanceof LostBlob) || tries >= MOST_REBUILDS) throw error;
        if (await recover(step, error)) continue;
        if (mode === 'status' && (await remote?.has(error.digest))) return finish(step, status);
        step.record = undefined;
        return finish(step, 'stale', { kind: 'unrestorable' });
      }
    }
  }

  async function obtain(work: Work): Promise<Step> {
    const { step, key } = work;
    const earlier = ran.get(key);
    const wasAsked = !earlier && (context.forced.has(step.node.id) || context.forced.has(key));
    const stored = lookUp(work) ?? (remote && !wasAsked ? await fetchRecord(context, key) : undefined);
    // One of this run's jobs got there first.
    const isOwn = !earlier && stored?.provenance.run === context.id;
    const isForced = wasAsked && (!isOwn || !context.scope || context.forced.has(key));
    if (stored && !isForced && !(isOwn && context.cluster)) {
      adopt(work, stored);
      if (mode === 'rerun') return rerun(work, stored);
      if (mode === 'run') touch(recordPath(store, key));
      if (earlier?.id !== step.id) return restore(work, 'cached');
      const { reason, seconds, resumedAt } = earlier;
      Object.assign(step, { status: 'ran', reason, seconds, resumedAt });
      return restore(work, 'ran');
    }
    step.reason ??= stored && isForced ? { kind: 'forced' } : await reasonToRun(context, work);
    if (mode !== 'run') return finish(step, 'stale');
    checkMayRun(work, step.reason);
    const executed = await compute(
      work,
      isForced ? { commit: 'replace' } : { commit: 'first', accept: async () => true },
    );
    adopt(work, executed.record);
    if (!executed.ran) step.reason = undefined;
    return restore(work, executed.ran ? 'ran' : 'cached');
  }

  /** Of the steps that share a key, the first does the work. */
  async function share(work: Work, first: Step): Promise<Step> {
    if (first.status === 'stale') return finish(work.step, 'stale', first.reason);
    // A job for one trial of a search also plans the others, but runs only its own steps.
    if (first.reason?.kind === 'otherJob') return obtain(work);
    const diverged = first.failure?.kind === 'diverged' ? first.failure.message : undefined;
    if (!isDone(first) && !diverged) return waitOn(work.step, first);
    if (context.forced.has(work.step.node.id) && !ran.has(work.key)) return obtain(work);
    if (!isDone(first)) return diverge(work.step, diverged as string, true);
    adopt(work, first.record);
    return restore(work, 'cached');
  }

  function waitOn(step: Step, blocker: Step): Step {
    if (blocker.reason?.kind === 'replan') return finish(step, 'skipped', blocker.reason);
    if (hasEnded(blocker))
      return finish(step, blocker.status, { kind: 'blocked', step: blocker.id, by: blocker.status });
    const by = blocker.status === 'failed' ? 'failure' : blocker.status === 'skipped' ? 'skip' : 'staleness';
    const status = by === 'staleness' ? 'unknown' : 'skipped';
    return finish(step, status, { kind: 'blocked', step: blocker.id, by });
  }

  return {
    fail,
    record: (key) => findRecord(context, key),
    recall: (step, recorded, revise) =>
      recall(context, step, recorded, revise).then(
        () => finish(step, 'cached'),
        (error) => fail(step, error),
      ),
    async resolve(step, request, writers, absentUrl) {
      try {
        const needs = [...(request.needs ?? []), ...writers];
        if (request.stop) return finish(step, 'stopped', request.stop);
        const blocker = needs.find(hasEnded) ?? needs.find((need) => !isDone(need));
        if (blocker) return waitOn(step, blocker);
        if (absentUrl) return finish(step, 'stale', { kind: 'download', url: absentUrl });
        const action = await request.action();
        const work =
          action && (await context.executor.keepingWarm(step.node, prepare(context, step, action, needs)));
        if (!work && runsSteps) throw new UserError('A file or a model that it needs is not there.', []);
        if (!work) return finish(step, 'unknown', { kind: 'unrestored' });
        Object.assign(step, { key: work.key, action });
        works.set(step, work);
        context.cluster?.note(work.key);
        const first = firstWithKey.get(work.key);
        if (first) return await share(work, await first);
        return await remember(firstWithKey, work.key, () =>
          context.executor.keepingWarm(step.node, obtain(work)).catch((error) => fail(step, error)),
        );
      } catch (error) {
        return fail(step, error);
      }
    },
    async read(input) {
      try {
        return readBlob(store, outputOf(input).digest);
      } catch (error) {
        if (!(error instanceof LostBlob)) throw error;
        if (await recover(input.step, error)) return readBlob(store, outputOf(input).digest);
        return mode === 'status' ? remote?.read(error.digest) : undefined;
      }
    },
  };
}
