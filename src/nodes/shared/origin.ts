// Where a mid-epoch save or features were computed. All of it changes the rounding, and none of it is in a step's key.
import { cpus } from 'node:os';
import { counted } from '../../common/format.ts';
import type { Runtime } from '../../compute/program.ts';

export interface Origin {
  runtime: string;
  /** These two are left out where they change nothing. */
  device?: string;
  threads?: number;
}

export function originOf({ name, onGpu, gpu, roundsAlike }: Runtime, threads: number): Origin {
  if (roundsAlike) return { runtime: name };
  return {
    runtime: name,
    device: onGpu ? (gpu ?? 'a GPU') : (cpus()[0]?.model.trim() ?? process.arch),
    threads,
  };
}

/** What to tell the user, if the two differ. */
export function originNotice(saved: Origin, now: Origin): string | undefined {
  const describe = ({ runtime, device, threads }: Origin): string =>
    [
      runtime,
      ...(device && saved.device !== now.device ? [`(${device})`] : []),
      ...(threads && saved.threads !== now.threads ? [`with ${counted(threads, 'thread')}`] : []),
    ].join(' ');
  if (describe(saved) === describe(now)) return undefined;
  return `An epoch that was saved on ${describe(saved)} resumes on ${describe(now)}. They round differently, so its last digits may match an unbroken run on neither.`;
}
