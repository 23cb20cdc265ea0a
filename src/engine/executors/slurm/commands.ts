// Slurm's commands.

import { execFile } from 'node:child_process';
import { userInfo } from 'node:os';
import { filterEntries } from '../../../common/collections.ts';
import { credentialVariables } from '../../../common/credentials.ts';
import { errorCode, UserError } from '../../../common/errors.ts';
import type { Resources } from '../../resources.ts';

/** Tells a job that its time is nearly up. Node keeps SIGUSR1 for its debugger. */
export const WARNING_SIGNAL = 'SIGUSR2';

const LONGEST_WARNING_SECONDS = 120;
const TRIES_WHEN_BUSY = 20;

/** A job in any other state is waiting or running. */
const ENDINGS: Record<string, string> = {
  COMPLETED: 'ended',
  CANCELLED: 'was cancelled',
  TIMEOUT: 'ran out of time',
  PREEMPTED: 'was preempted',
  NODE_FAIL: 'lost its node',
  BOOT_FAIL: 'lost its node',
  DEADLINE: 'missed its deadline',
  FAILED: 'failed',
  OUT_OF_MEMORY: 'ran out of memory. Raise `resources.memory`',
};

export interface Queued {
  id: string;
  name: string;
  state: string;
  /** Why it is pending. */
  reason: string;
}

export interface Submission extends Resources {
  name: string;
  words: readonly string[];
  log: string;
  cpus: number;
  tasks: number;
  /** It can save its work, and so wants to hear that its time is nearly up. */
  isWarned: boolean;
}

export function hasEnded(state: string): boolean {
  return Object.hasOwn(ENDINGS, state);
}

/** Slurm forgets a job a few minutes after its end. */
export function describeEnding(state = 'COMPLETED'): string {
  return ENDINGS[state];
}

/** Another try would go the same way. */
export function isFault(state?: string): boolean {
  return state === 'FAILED' || state === 'OUT_OF_MEMORY';
}

/** From inside an allocation, its own variables would leak into the new job. And a user's filters would hide pipe's jobs. */
function environment(): NodeJS.ProcessEnv {
  return filterEntries(
    { ...process.env, ...credentialVariables() },
    (_, name) =>
      !/^(SQUEUE_|SCANCEL_|SLURM_(?!CONF|MPI_TYPE|JWT)|SBATCH_(CLUSTERS|WAIT|ARRAY_INX)$)/.test(name),
  );
}

function call(program: string, words: readonly string[], input = ''): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = execFile(program, words, { env: environment(), maxBuffer: 2 ** 28 }, (error, out, err) => {
      if (!error) return resolve(out);
      const message =
        errorCode(error) === 'ENOENT'
          ? `--executor slurm needs Slurm's \`${program}\`, which is not on the PATH. Run pipe on a login node.`
          : err.trim() || error.message;
      reject(new UserError(message));
    });
    child.stdin?.on('error', () => undefined).end(input);
  });
}

/** How often a command that failed with this message is worth another try. */
export function triesFor(message: string): number {
  // Such as QOSMaxSubmitJobPerUserLimit and AssocGrpSubmitJobsLimit, which pass as other jobs end.
  if (/(Max|Grp)Submit/.test(message)) return Number.POSITIVE_INFINITY;
  return /timed out|Unable to contact|temporarily|Zero Bytes/i.test(message) ? TRIES_WHEN_BUSY : 1;
}

function resourceFlags({ tasks, cpus, gpus, memory, time, partition }: Submission): string[] {
  const isAlone = tasks === 1;
  const flags = [
    `--ntasks=${tasks}`,
    `--cpus-per-task=${cpus}`,
    gpus && (isAlone ? `--gres=gpu:${gpus}` : `--gpus-per-task=${gpus}`),
    memory && (isAlone ? `--mem=${memory}M` : `--mem-per-cpu=${Math.ceil(memory / cpus)}M`),
    time && `--time=${time}`,
    partition && `--partition=${partition}`,
  ];
  return flags.flatMap((flag) => flag || []);
}

/** Gives the job's id. */
export async function submit(job: Submission): Promise<string> {
  const quoted = job.words.map((word) => `'${word.replaceAll("'", "'\\''")}'`);
  const warning = job.time ? Math.min(LONGEST_WARNING_SECONDS, (job.time * 60) / 4) : LONGEST_WARNING_SECONDS;
  const flags = [
    '--parsable',
    `--job-name=${job.name}`,
    `--output=${job.log.replaceAll('%', '%%')}`,
    '--open-mode=append',
    '--export=ALL',
    '--requeue',
    ...(job.isWarned ? [`--signal=B:${WARNING_SIGNAL.slice('SIG'.length)}@${warning}`] : []),
    ...resourceFlags(job),
  ];
  // With exec, Slurm's signals reach pipe and not a shell.
  const printed = await call('sbatch', flags, `#!/bin/sh\nexec ${quoted.join(' ')}\n`);
  const id = /^\d+/m.exec(printed)?.[0];
  if (!id) throw new UserError(`sbatch gave no job id: ${printed.trim()}`);
  return id;
}

/** All of the user's jobs, in one question to the scheduler. */
export async function listJobs(): Promise<Queued[]> {
  const flags = ['--noheader', '--all', '--states=all', `--user=${userInfo().uid}`, '--format=%i|%T|%j|%r'];
  const lines = (await call('squeue', flags)).split('\n').filter(Boolean);
  return lines.map((line) => {
    const [id, state, name, reason] = line.split('|');
    return { id, state, name, reason };
  });
}

export async function cancel(ids: readonly string[]): Promise<void> {
  if (ids.length > 0) await call('scancel', ids);
}

export async function requeue(id: string): Promise<void> {
  await call('scontrol', ['requeue', id]);
}
