// Gets steps done by Slurm jobs. A job is a run of its own on the same store, and a step is done when its record is there.

import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { remember } from '../../../common/collections.ts';
import { errorMessage } from '../../../common/errors.ts';
import type { Cluster, Context } from '../../context.ts';
import { type Failure, fromFailure } from '../../failures.ts';
import type { PipelineNode } from '../../node-type.ts';
import { Halted, Interrupted } from '../../reasons.ts';
import type { RemoteOptions } from '../../remote/remote.ts';
import { readSealedOrNothing, recordPath, type StepRecord } from '../../store/records.ts';
import type { Attempt, Executed, Work } from '../../work.ts';
import { cancel, describeEnding, isFault } from './commands.ts';
import { headOf, isSubmitted } from './job-file.ts';
import { type ClusterOptions, jobStarter, removeJobFolder } from './jobs.ts';
import type { StepEntry } from './journal.ts';
import { createWatch, logExcerpt, type WatchedJob } from './watch.ts';

/** Steps that become ready together are asked of one job. */
const GATHER_MS = 50;
const MOST_IDLE_JOBS = 3;
/** How long a network file system may take to show a record that a job has written. */
const VISIBLE_MS = 90_000;
/** How long a job whose steps are all done gets to end by itself. */
const LEAVE_MS = 5000;
const MOST_TICKS_TO_SAY = 4;
const DEFAULT_MOST_JOBS = 500;

/** The steps of one head node, which have one job at a time. */
interface JobQueue {
  waiting: Map<Work, Attempt>;
  job?: WatchedJob;
  starting?: Promise<void>;
  /** How many jobs in a row have ended with nothing done. */
  idleJobs: number;
}

/** What a job has said of one step. */
interface Heard {
  isStarted?: boolean;
  doneAt?: number;
}

const isFailure = (entry: StepEntry): boolean => entry.kind === 'finished' && entry.status === 'failed';

export interface ClusterSetup extends ClusterOptions {
  remote?: RemoteOptions;
  concurrency?: number;
}

export function slurmCluster(context: Context, setup: ClusterSetup): Cluster {
  const { store, pipeline, emit, signal } = context;
  const warn = (message: string): void => emit({ kind: 'notice', message });
  const watch = createWatch(warn);
  const start = jobStarter(context, setup, setup.remote, watch);
  const submissions = new PQueue({ concurrency: 1 });
  const queues = new Map<string, JobQueue>();
  const seen = new Set<string>();
  const blamed = new Set<WatchedJob>();
  const liveJobs = (): WatchedJob[] => watch.jobs().filter(({ isOver }) => !isOver);

  function throwIfStopped(): void {
    if (signal.aborted) throw new Interrupted();
    if (context.halted) throw new Halted(context.halted);
  }

  function blame(job: WatchedJob, cause: Failure | string): Error {
    blamed.add(job);
    const failure: Failure = typeof cause === 'string' ? { kind: 'user', message: cause } : cause;
    return fromFailure({ kind: 'inJob', failure, log: logExcerpt(job) });
  }

  function passOn(job: WatchedJob, { step, key }: Work, heard: Heard): void {
    for (const entry of job.unheard.get(key)?.splice(0) ?? []) {
      if (entry.kind === 'started') {
        heard.isStarted = true;
        emit({ kind: 'started', step });
      } else if (entry.kind === 'finished') {
        if (entry.failure) throw blame(job, entry.failure);
        step.resumedAt = entry.resumedAt ?? step.resumedAt;
        step.peakBytes = entry.peakBytes ?? step.peakBytes;
        if (entry.status === 'ran') heard.doneAt = Date.now();
      } else {
        const { key: _, ...report } = entry;
        emit({ ...report, step });
      }
    }
  }

  const isFailureAwaited = (queue: JobQueue, job: WatchedJob): boolean =>
    blamed.has(job) || [...queue.waiting.keys()].some(({ key }) => job.unheard.get(key)?.some(isFailure));

  /** Throws unless another job might give the step its result. */
  function checkEnding(queue: JobQueue, job: WatchedJob, { step, key }: Work): void {
    // The failure stopped the job's other steps, as it is about to stop this run's.
    if (!context.keepGoing && isFailureAwaited(queue, job))
      throw new Halted({ kind: 'jobFailed', job: job.id });
    if (job.isComplete && job.asked.includes(key)) {
      const causes = 'Its input files changed meanwhile, or the node sees other ones. Run again.';
      throw blame(job, `Job ${job.id} ended, and stored no result for ${step.id}. ${causes}`);
    }
    if (job.isComplete) return;
    const ending = `Job ${job.id} ${describeEnding(job.state)}.`;
    if (isFault(job.state)) throw blame(job, ending);
    if (!job.hasProgressed && job.state === 'TIMEOUT')
      throw blame(job, `${ending} Raise \`resources.time\`.`);
    if (!job.hasProgressed && queue.idleJobs + 1 >= MOST_IDLE_JOBS)
      throw blame(job, `${ending} That makes ${MOST_IDLE_JOBS} in a row with nothing done.`);
    warn(`${ending} ${headOf(step.node)} goes on in another. Ctrl-C stops the run.`);
  }

  async function startJob(queue: JobQueue, head: PipelineNode): Promise<void> {
    if (queue.job && !queue.job.isComplete) queue.idleJobs = queue.job.hasProgressed ? 0 : queue.idleJobs + 1;
    await sleep(GATHER_MS);
    queue.job = await submissions.add(async () => {
      for (throwIfStopped(); liveJobs().length >= (setup.concurrency ?? DEFAULT_MOST_JOBS); throwIfStopped())
        await watch.tick();
      const waiting = [...queue.waiting];
      return start({
        head,
        asked: waiting.map(([{ key }]) => key),
        again: waiting.flatMap(([{ key }, { commit, accept }]) =>
          commit === 'replace' && accept ? key : [],
        ),
        knows: (key) => seen.has(key),
        throwIfStopped,
      });
    });
  }

  async function resultOf({ key }: Work, { accept }: Attempt): Promise<StepRecord | undefined> {
    const record = readSealedOrNothing<StepRecord>(recordPath(store, key));
    const willDo = record && (accept ? await accept(record) : record.provenance.run === context.id);
    return willDo ? record : undefined;
  }

  async function waitFor(queue: JobQueue, work: Work, attempt: Attempt): Promise<Executed> {
    const heard: Heard = {};
    for (let [isNews, ticksWaited] = [true, 0]; ; ) {
      const { job, starting } = queue;
      const wasOver = !job || job.isOver;
      if (job) passOn(job, work, heard);
      const record: StepRecord | undefined =
        isNews || wasOver || heard.doneAt ? await resultOf(work, attempt) : undefined;
      // The job writes the record a moment before it says so, and what it says is wanted too.
      const isAboutToSay = record && !wasOver && !heard.doneAt && ticksWaited++ < MOST_TICKS_TO_SAY;
      if (record && !isAboutToSay) {
        work.step.seconds = record.provenance.seconds;
        return { record, ran: heard.doneAt !== undefined || record.provenance.run === context.id };
      }
      if (signal.aborted || wasOver || !heard.isStarted) throwIfStopped();
      if (job !== queue.job) continue;
      if (wasOver && Date.now() - (heard.doneAt ?? 0) > VISIBLE_MS) {
        if (job && !starting) checkEnding(queue, job, work);
        queue.starting ??= startJob(queue, pipeline.graph.node(headOf(work.step.node))).finally(() => {
          queue.starting = undefined;
        });
        await queue.starting;
      } else await watch.tick();
      isNews = record !== undefined || !!queue.job?.unheard.get(work.key)?.length;
    }
  }

  return {
    note: (key) => void seen.add(key),
    takes: isSubmitted,
    execute(work, attempt) {
      const queue = remember(
        queues,
        headOf(work.step.node),
        (): JobQueue => ({ waiting: new Map(), idleJobs: 0 }),
      );
      queue.waiting.set(work, attempt);
      return waitFor(queue, work, attempt).finally(() => queue.waiting.delete(work));
    },
    async close() {
      for (
        const start = Date.now();
        liveJobs().length > 0 && Date.now() - start < LEAVE_MS;
        await watch.tick()
      )
        if (signal.aborted || (context.halted && liveJobs().every((job) => !blamed.has(job)))) break;
      watch.stop();
      const left = liveJobs().map(({ id }) => id);
      await cancel(left).catch((error) =>
        warn(`The jobs ${left.join(', ')} could not be cancelled: ${errorMessage(error)}`),
      );
      for (const job of watch.jobs()) if (job.isComplete && !blamed.has(job)) removeJobFolder(job.folder);
    },
  };
}
