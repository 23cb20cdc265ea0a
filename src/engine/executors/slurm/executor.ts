// Gets steps done by Slurm jobs. A job is a run of its own on the same store, and a step is done when its record is there.

import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { remember } from '../../../common/collections.ts';
import { errorMessage } from '../../../common/errors.ts';
import type { Cluster, Context } from '../../context.ts';
import { type Failure, fromFailure } from '../../failures.ts';
import type { PipelineNode } from '../../node-type.ts';
import { Halted, Interrupted } from '../../reasons.ts';
import { readRecord, type StepRecord } from '../../store/records.ts';
import type { Attempt, Executed, Work } from '../../work.ts';
import { cancel, describeEnding, isFault } from './commands.ts';
import { isSubmitted, jobNodeOf } from './job-file.ts';
import { type ClusterSetup, jobStarter, removeJobFolder } from './jobs.ts';
import type { StepEntry } from './journal.ts';
import { createWatch, logExcerpt, type WatchedJob } from './watch.ts';

/** Steps that become ready together are asked of one job. */
const GATHER_MS = 50;
const MOST_IDLE_JOBS = 3;
/** How long a network file system may take to show a record that a job has written. */
const VISIBLE_MS = 90_000;
/** How long a job whose steps are all done gets to end by itself. */
const LEAVE_MS = 5000;
const MOST_TICKS_FOR_JOURNAL = 4;
const DEFAULT_MOST_JOBS = 500;

/** The steps that run in one node's jobs, of which there is one at a time. */
interface JobQueue {
  waiting: Map<Work, Attempt>;
  job?: WatchedJob;
  starting?: Promise<void>;
  /** How many jobs in a row have ended with nothing done. */
  idleJobs: number;
}

/** What a job's journal has shown of one step. */
interface StepState {
  isStarted?: boolean;
  doneAt?: number;
}

const isFailure = (entry: StepEntry): boolean => entry.kind === 'finished' && entry.status === 'failed';

export function slurmCluster(context: Context, setup: ClusterSetup): Cluster {
  const { store, pipeline, emit, warn, signal } = context;
  const watch = createWatch(warn);
  const start = jobStarter(context, setup, watch);
  const submissions = new PQueue({ concurrency: 1 });
  const queues = new Map<string, JobQueue>();
  const knownKeys = new Set<string>();
  const failedJobs = new Set<WatchedJob>();

  function throwIfStopped(): void {
    if (signal.aborted) throw new Interrupted();
    if (context.halted) throw new Halted(context.halted);
  }

  function failJob(job: WatchedJob, cause: Failure | string): Error {
    failedJobs.add(job);
    const failure: Failure = typeof cause === 'string' ? { kind: 'user', message: cause } : cause;
    return fromFailure({ kind: 'inJob', failure, log: logExcerpt(job) });
  }

  function passOn(job: WatchedJob, { step, key }: Work, state: StepState): void {
    for (const entry of job.unread.get(key)?.splice(0) ?? []) {
      if (entry.kind === 'started') {
        state.isStarted = true;
        emit({ kind: 'started', step });
      } else if (entry.kind === 'finished') {
        // That it diverged is a result, and so is in the store.
        const hasDiverged = entry.failure?.kind === 'diverged';
        if (entry.failure && !hasDiverged) throw failJob(job, entry.failure);
        step.resumedAt = entry.resumedAt ?? step.resumedAt;
        step.peakBytes = entry.peakBytes ?? step.peakBytes;
        if (entry.status === 'ran' || (hasDiverged && state.isStarted)) state.doneAt = Date.now();
      } else {
        const { key: _, ...report } = entry;
        emit({ ...report, step });
      }
    }
  }

  const isFailureAwaited = (queue: JobQueue, job: WatchedJob): boolean =>
    failedJobs.has(job) || [...queue.waiting.keys()].some(({ key }) => job.unread.get(key)?.some(isFailure));

  /** Throws unless another job might give the step its result. */
  function checkEnding(queue: JobQueue, job: WatchedJob, { step, key }: Work): void {
    // The failure stopped the job's other steps, as it is about to stop this run's.
    if (!context.keepGoing && isFailureAwaited(queue, job))
      throw new Halted({ kind: 'jobFailed', job: job.id });
    if (job.isComplete && job.asked.includes(key)) {
      const causes = 'Its input files changed meanwhile, or the node sees other ones. Run again.';
      throw failJob(job, `Job ${job.id} ended, and stored no result for ${step.id}. ${causes}`);
    }
    if (job.isComplete) return;
    const ending = `Job ${job.id} ${describeEnding(job.state)}.`;
    if (isFault(job.state)) throw failJob(job, ending);
    if (!job.hasProgressed && job.state === 'TIMEOUT')
      throw failJob(job, `${ending} Raise \`resources.time\`.`);
    if (!job.hasProgressed && queue.idleJobs + 1 >= MOST_IDLE_JOBS)
      throw failJob(job, `${ending} That makes ${MOST_IDLE_JOBS} in a row with nothing done.`);
    warn(`${ending} ${jobNodeOf(step.node)} goes on in another. Ctrl-C stops the run.`);
  }

  async function startJob(queue: JobQueue, node: PipelineNode): Promise<void> {
    if (queue.job && !queue.job.isComplete) queue.idleJobs = queue.job.hasProgressed ? 0 : queue.idleJobs + 1;
    await sleep(GATHER_MS);
    queue.job = await submissions.add(async () => {
      throwIfStopped();
      while (watch.live().length >= (setup.concurrency ?? DEFAULT_MOST_JOBS)) {
        await watch.tick();
        throwIfStopped();
      }
      const waiting = [...queue.waiting];
      return start({
        node,
        asked: waiting.map(([{ key }]) => key),
        again: waiting.flatMap(([{ key }, { commit, accept }]) =>
          commit === 'replace' && accept ? key : [],
        ),
        knows: (key) => knownKeys.has(key),
        throwIfStopped,
      });
    });
  }

  async function resultOf({ key }: Work, { accept }: Attempt): Promise<StepRecord | undefined> {
    const record = readRecord(store, key);
    const willDo = record && (accept ? await accept(record) : record.provenance.run === context.id);
    return willDo ? record : undefined;
  }

  async function waitFor(queue: JobQueue, work: Work, attempt: Attempt): Promise<Executed> {
    const state: StepState = {};
    for (let [mayHaveRecord, ticksWaited] = [true, 0]; ; ) {
      const { job, starting } = queue;
      const wasOver = !job || job.isOver;
      if (job) passOn(job, work, state);
      const record: StepRecord | undefined =
        mayHaveRecord || wasOver || state.doneAt ? await resultOf(work, attempt) : undefined;
      // The job writes the record a moment before the journal's entry, which has the step's memory and where it resumed.
      const awaitsJournal = record && !wasOver && !state.doneAt && ticksWaited++ < MOST_TICKS_FOR_JOURNAL;
      if (record && !awaitsJournal) {
        work.step.seconds = record.provenance.seconds;
        return { record, ran: state.doneAt !== undefined || record.provenance.run === context.id };
      }
      if (signal.aborted || wasOver || !state.isStarted) throwIfStopped();
      if (job !== queue.job) continue;
      if (wasOver && Date.now() - (state.doneAt ?? 0) > VISIBLE_MS) {
        if (job && !starting) checkEnding(queue, job, work);
        queue.starting ??= startJob(queue, pipeline.graph.node(jobNodeOf(work.step.node))).finally(() => {
          queue.starting = undefined;
        });
        await queue.starting;
      } else await watch.tick();
      mayHaveRecord = record !== undefined || !!queue.job?.unread.get(work.key)?.length;
    }
  }

  return {
    note: (key) => void knownKeys.add(key),
    takes: isSubmitted,
    execute(work, attempt) {
      const id = jobNodeOf(work.step.node);
      const queue = remember(queues, id, (): JobQueue => ({ waiting: new Map(), idleJobs: 0 }));
      queue.waiting.set(work, attempt);
      return waitFor(queue, work, attempt).finally(() => queue.waiting.delete(work));
    },
    async close() {
      const deadline = Date.now() + LEAVE_MS;
      while (watch.live().length > 0 && Date.now() < deadline) {
        if (signal.aborted || (context.halted && watch.live().every((job) => !failedJobs.has(job)))) break;
        await watch.tick();
      }
      watch.stop();
      const left = watch.live().map(({ id }) => id);
      await cancel(left).catch((error) =>
        warn(`The jobs ${left.join(', ')} could not be cancelled: ${errorMessage(error)}`),
      );
      for (const job of watch.jobs()) if (job.isComplete && !failedJobs.has(job)) removeJobFolder(job.folder);
    },
  };
}
