// Follows a run's jobs: their journals often, and the scheduler seldom and for all of them at once.
import { join } from 'node:path';
import { remember } from '../../../common/collections.ts';
import { errorMessage, UserError } from '../../../common/errors.ts';
import { readIfPresent } from '../../store/store.ts';
import { hasEnded, listJobs } from './commands.ts';
import { type Entry, journalReader, type StepEntry } from './journal.ts';

const TICK_MS = 250;
const DEFAULT_POLL_SECONDS = 15;
const LOG_LINES = 20;
/** Reasons for waiting that pass by themselves. */
const ORDINARY = /^(None|Priority|Resources|BeginTime|Prolog|Cleaning|.*Nodes required for job are DOWN.*)$/;

export interface WatchedJob {
  id: string;
  folder: string;
  /** The keys that were waited for when it was submitted. */
  asked: readonly string[];
  /** By key: the entries of its journal that have yet to be passed on. */
  unread: Map<string, StepEntry[]>;
  hasProgressed: boolean;

  /** It stopped at the warning that its time was nearly up. */
  isOutOfTime?: boolean;
  /** It did all that it could, and said so. */
  isComplete: boolean;
  isOver: boolean;
  /** The state in which Slurm says that it ended. */
  state?: string;
}

export interface Watch {
  add(id: string, folder: string, asked: readonly string[]): WatchedJob;
  jobs(): WatchedJob[];
  /** Those that are not over. */
  live(): WatchedJob[];
  /** Settles when the jobs have next been looked at. */
  tick(): Promise<void>;
  stop(): void;
}

export function logPath(folder: string): string {
  return join(folder, 'log.txt');
}

export function logExcerpt({ id, folder }: WatchedJob): string {
  const lines = (readIfPresent(logPath(folder)) ?? '').split('\n').filter(Boolean).slice(-LOG_LINES);
  if (lines.length === 0) return `Job ${id} left no log. Every node must see ${folder}.`;
  return [`The log of job ${id}, ${logPath(folder)}, ends:`, ...lines.map((line) => `  ${line}`)].join('\n');
}

export function pollMs(): number {
  const seconds = Number(process.env.PIPE_SLURM_POLL || DEFAULT_POLL_SECONDS);
  if (!(seconds > 0)) throw new UserError('PIPE_SLURM_POLL must be a number of seconds, such as 30.');
  return seconds * 1000;
}

export function createWatch(warn: (message: string) => void): Watch {
  const readers = new Map<WatchedJob, () => Entry[]>();
  const interval = pollMs();
  const live = (): WatchedJob[] => [...readers.keys()].filter(({ isOver }) => !isOver);
  let [polledAt, isPolling] = [performance.now(), false];
  const waiting: (() => void)[] = [];
  let ticker: NodeJS.Timeout | undefined;

  function readJournal(job: WatchedJob): void {
    for (const entry of readers.get(job)?.() ?? []) {
      if (entry.kind === 'notice') warn(entry.message);
      else if (entry.kind === 'ended') {
        job.hasProgressed ||= entry.hasProgressed;
        job.isOutOfTime = entry.isOutOfTime;
        // Slurm may start an interrupted job again, so only it can say that such a one is over.
        if (!entry.isInterrupted) Object.assign(job, { isComplete: true, isOver: true });
      } else {
        job.hasProgressed ||= entry.kind === 'finished' && entry.status === 'ran';

        remember(job.unread, entry.key, () => []).push(entry);
      }
    }
  }

  async function poll(): Promise<void> {
    // A job that is submitted meanwhile is not in the answer.
    const asked = live();
    const listed = new Map((await listJobs()).map((each) => [each.id, each]));
    for (const job of asked) {
      const { state, reason = 'None' } = listed.get(job.id) ?? {};
      if (state === 'PENDING' && !ORDINARY.test(reason))
        warn(`Job ${job.id} is waiting, for the reason ${reason}.`);
      if (state !== undefined && !hasEnded(state)) continue;
      readJournal(job);
      Object.assign(job, { state: job.isOutOfTime ? 'TIMEOUT' : state, isOver: true });
    }
  }

  function look(): void {
    try {
      for (const job of live()) readJournal(job);
    } catch (error) {
      warn(`A job's journal cannot be read: ${errorMessage(error)}`);
    }
    if (!isPolling && live().length > 0 && performance.now() - polledAt >= interval) {
      isPolling = true;
      poll()
        .catch((error) => warn(`Slurm does not answer, and will be asked again: ${errorMessage(error)}`))
        .finally(() => {
          [polledAt, isPolling] = [performance.now(), false];
        });
    }
    for (const wake of waiting.splice(0)) wake();
  }

  return {
    add(id, folder, asked) {
      const flags = { hasProgressed: false, isComplete: false, isOver: false };
      const job: WatchedJob = { id, folder, asked, unread: new Map(), ...flags };
      readers.set(job, journalReader(folder));
      return job;
    },
    jobs: () => [...readers.keys()],
    live,
    tick() {
      ticker ??= setInterval(look, TICK_MS);
      return new Promise((resolve) => waiting.push(resolve));
    },
    stop: () => clearInterval(ticker),
  };
}
