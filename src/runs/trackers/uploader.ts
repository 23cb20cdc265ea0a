// A process of its own takes a run to a tracker, and may outlive it. So a server that is down, or hangs, costs a run nothing.
import { type ChildProcess, fork } from 'node:child_process';
import { join } from 'node:path';
import { errorMessage, UserError } from '../../common/errors.ts';
import { hasStrayAt } from '../../common/http/proxies.ts';
import { packageFolder } from '../../common/package.ts';
import type { Store } from '../../engine/store/store.ts';
import { mlflowSettings } from './mlflow-settings.ts';

/** Slurm kills what a job leaves behind. So a run waits for its upload, until the server is silent or time is up. */
const [SILENCE_MS, LONGEST_WAIT_MS] = [1000, 10_000];

export type UploadStatus = { kind: 'answered' } | { kind: 'failed'; message: string };

/** The tracker could not be reached, or refused. The run can be sent again. */
export class TrackerError extends UserError {}

export interface Tracker {
  /** The words after `pipe` that send a run to it. */
  command(run: string): string[];
  /** For what must not stand in a command line. */
  env?: Record<string, string>;
  /** Throws for a bad setting. */
  check?(): void;
}

export interface Uploader {
  start(): void;
  close(): Promise<void>;
}

/** MLFLOW_TRACKING_URI may also name a folder or a database, which only MLflow's own client can write. */
export function trackingServer(given?: string): string | undefined {
  const uri = given ?? process.env.MLFLOW_TRACKING_URI;
  if (given === undefined && !/^\s*https?:/i.test(uri ?? '')) return undefined;
  const url = URL.parse(uri ?? '');
  // With a bare / or # in a password, its start would be taken for the host. No message repeats the address.
  if (url && /^https?:$/.test(url.protocol) && !hasStrayAt(url)) return uri;
  throw new UserError(
    `MLflow is reached at the address of a tracking server, such as http://localhost:5000. Check ${given === undefined ? 'MLFLOW_TRACKING_URI' : 'the one given'}, and percent-encode any / # ? or @ in a password or a path.`,
  );
}

export function mlflowTracker(uri: string): Tracker {
  return { command: (run) => ['mlflow', run], env: { MLFLOW_TRACKING_URI: uri }, check: mlflowSettings };
}

export function createUploader(
  tracker: Tracker,
  store: Store,
  run: string,
  warn: (message: string) => void,
): Uploader {
  let child: ChildProcess | undefined;
  let [isAnswering, hasWarned] = [false, false];

  function onStatus(status: UploadStatus): void {
    isAnswering = status.kind === 'answered';
    if (status.kind !== 'failed' || hasWarned) return;
    hasWarned = true;
    warn(`${status.message} The run goes on, and \`pipe ${tracker.command(run).join(' ')}\` sends it later.`);
  }

  function untilSent(uploader: ChildProcess): Promise<void> {
    return new Promise((resolve) => {
      const timers = [SILENCE_MS, LONGEST_WAIT_MS].map((ms) => setTimeout(stop, ms));
      function stop(): void {
        timers.forEach(clearTimeout);
        resolve();
      }
      uploader.once('exit', stop).on('message', () => (isAnswering ? timers[0].refresh() : stop()));
      uploader.send('ended', () => undefined);
    });
  }

  return {
    start() {
      try {
        // Here too, since a short run would be over before the uploader could tell of a bad setting.
        tracker.check?.();
      } catch (error) {
        return onStatus({ kind: 'failed', message: errorMessage(error) });
      }
      child = fork(
        join(packageFolder, 'dist', 'pipe.js'),
        [...tracker.command(run), '--store', store.folder],
        {
          detached: true,
          stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
          env: { ...process.env, ...tracker.env },
          execArgv: [],
        },
      );
      child.on('message', onStatus).on('error', ({ message }) => onStatus({ kind: 'failed', message }));
    },
    async close() {
      if (child?.connected && isAnswering) await untilSent(child);
      child?.removeAllListeners('message').unref();
      if (child?.connected) child.disconnect();
    },
  };
}
