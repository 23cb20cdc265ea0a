// Shares a sequence of jobs with other threads, if they turn out to be dear. Any thread gives the same for a job, so
// this one never waits for another: it does a later job meanwhile, or the same one. A thread that fails only stops helping.
import { constants, setPriority } from 'node:os';
import {
  MessageChannel,
  type MessagePort,
  receiveMessageOnPort,
  Worker,
  workerData,
} from 'node:worker_threads';
import { suppress } from './errors.ts';

export interface Threads {
  /** A module that calls `serveJobs`. */
  script: string;
  /** Plain data, from which a thread learns how to do the jobs. */
  setup: unknown;
  most: number;
}

export interface Jobs<Job, Result> {
  count: number;
  next(): Job;
  /** It may be called for a job before its turn, and more than once. */
  work(job: Job): Result;
  bytesOf(result: Result): number;
}

export interface Results<Job, Result> {
  /** The next job and its result. A job's error is thrown here, in its turn. */
  next(): [Job, Result];
  close(): void;
}

/** Whether another thread would pay is asked each time that this one has spent so long on jobs. */
const REVIEW_MS = 100;
/** It pays if a job takes longer than handing it over, if jobs are a share of all the time, and if enough are left. */
const LEAST = { jobMs: 1.5, share: 0.03, leftMs: 500 };

const JOBS_FOR_EACH = 2;
const MOST_BYTES_AHEAD = 2 ** 27;

interface Entry<Job, Result> {
  job: Job;
  result?: Result;
}

interface Thread<Job, Result> {
  port: MessagePort;
  isReady: boolean;
  /** The jobs that it has yet to answer, in order. */
  given: Entry<Job, Result>[];
}

function startThread<Job, Result>({ script, setup }: Threads): Thread<Job, Result> {
  const { port1: port, port2 } = new MessageChannel();
  const worker = new Worker(script, {
    execArgv: [],
    workerData: { setup, port: port2 },
    transferList: [port2],
  });
  worker.on('error', () => undefined).unref();
  return { port, isReady: false, given: [] };
}

/** A thread's first message says that it is ready. Each later one answers a job, with no result if that failed. */
function collect<Job, Result>(thread: Thread<Job, Result>): void {
  for (let answer = receiveMessageOnPort(thread.port); answer; answer = receiveMessageOnPort(thread.port)) {
    const entry = thread.given.shift();
    if (entry) entry.result ??= answer.message;
    thread.isReady = true;
  }
}

export function resultsOf<Job, Result>(jobs: Jobs<Job, Result>, allowed?: Threads): Results<Job, Result> {
  const threads: Thread<Job, Result>[] = [];
  const ahead: Entry<Job, Result>[] = [];
  let left = jobs.count;
  let mostAhead = 0;
  let spent = { since: performance.now(), ms: 0, jobs: 0 };

  function takeJob(): Entry<Job, Result> {
    left--;
    ahead.push({ job: jobs.next() });
    return ahead[ahead.length - 1];
  }

  const hasRoom = (): boolean => left > 0 && ahead.length < mostAhead;

  function review(result: Result): void {
    const jobMs = spent.ms / spent.jobs;
    const share = spent.ms / (performance.now() - spent.since);
    spent = { since: performance.now(), ms: 0, jobs: 0 };
    const fitting = Math.max(2, Math.floor(MOST_BYTES_AHEAD / jobs.bytesOf(result)));
    if (!allowed || threads.length >= Math.min(allowed.most, fitting - 1)) return;
    if (jobMs < LEAST.jobMs || share < LEAST.share || left * jobMs < LEAST.leftMs) return;
    if (!threads.every(({ isReady }) => isReady)) return;
    const thread = suppress(() => startThread<Job, Result>(allowed), ['ERR_WORKER_INIT_FAILED']);
    if (thread) threads.push(thread);
    mostAhead = Math.min(fitting, JOBS_FOR_EACH * (threads.length + 1));
  }

  function workHere(job: Job): Result {
    const start = performance.now();
    const result = jobs.work(job);
    spent.ms += performance.now() - start;
    spent.jobs++;
    if (spent.ms >= REVIEW_MS) review(result);
    return result;
  }

  function workAhead(): void {
    const entry = takeJob();
    try {
      entry.result = workHere(entry.job);
    } catch {
      // It is done again in its turn, and fails then.
    }
  }

  function exchange(): void {
    for (const thread of threads) {
      collect(thread);
      while (thread.isReady && thread.given.length < JOBS_FOR_EACH && hasRoom()) {
        const entry = takeJob();
        thread.given.push(entry);
        thread.port.postMessage(entry.job);
      }
    }
  }

  return {
    next() {
      const entry = ahead[0] ?? takeJob();
      const isElsewhere = (): boolean => threads.some(({ given }) => given.includes(entry));
      for (exchange(); entry.result === undefined && isElsewhere() && hasRoom(); exchange()) workAhead();
      const result = entry.result ?? workHere(entry.job);
      ahead.shift();
      exchange();
      return [entry.job, result];
    },
    // Each then ends by itself. Ending one by force could catch it inside a native library.
    close() {
      for (const { port } of threads.splice(0)) port.close();
    },
  };
}

/** The other threads' side. `buffersOf` names what is handed over, and not copied. */
export function serveJobs<Setup, Job, Result>(
  workerFor: (setup: Setup) => (job: Job) => Result,
  buffersOf: (result: Result) => ArrayBuffer[],
): void {
  // It takes only the time that computing leaves, whose threads wait for each other. Elsewhere this would slow the whole process.
  if (process.platform === 'linux') suppress(() => setPriority(constants.priority.PRIORITY_LOW));
  const { setup, port }: { setup: Setup; port: MessagePort } = workerData;
  const work = workerFor(setup);
  port.on('message', (job: Job) => {
    try {
      const result = work(job);
      port.postMessage(result, buffersOf(result));
    } catch {
      port.postMessage(undefined);
    }
  });
  port.postMessage(undefined);
}
