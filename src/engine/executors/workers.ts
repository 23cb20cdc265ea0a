// Warm child processes. A series goes back to the worker that ran its last step, which holds its compiled update.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { UserError } from '../../common/errors.ts';
import { Interrupted, type JobSpec, type Report } from '../job.ts';
import type { Result } from '../store/records.ts';
import { fromFailure, type Reply, type Request } from './protocol.ts';
import { startWatched } from './reaper.ts';

export interface Workers {
  run(spec: JobSpec, affinity: string, report: (report: Report) => void): Promise<Result>;
  close(): Promise<void>;
}

function death(code: number | null, signal: string | null): UserError {
  const cause =
    signal === 'SIGKILL'
      ? ' The system does that when memory runs out: try a smaller batchSize, or -j 1.'
      : '';
  const how = signal ? `was killed by ${signal}` : `exited with status ${code}`;
  return new UserError(
    `The worker process ${how}.${cause} Finished epochs are safe, and the next run goes on from them.`,
  );
}

function send(worker: ChildProcess, request: Request): void {
  // A worker that cannot be reached is about to be reported by its exit.
  worker.send(request, () => undefined);
}

function runIn(
  worker: ChildProcess,
  spec: JobSpec,
  report: (report: Report) => void,
  stop: AbortSignal,
): Promise<Result> {
  const listening = new AbortController();
  return new Promise<Result>((resolve, reject) => {
    const onMessage = (reply: Reply): void => {
      if (reply.kind === 'done') resolve(reply.result);
      else if (reply.kind === 'failed') reject(fromFailure(reply.failure));
      else report(reply);
    };
    worker.on('message', onMessage);
    listening.signal.addEventListener('abort', () => worker.off('message', onMessage));
    stop.addEventListener('abort', () => send(worker, { kind: 'stop' }), { signal: listening.signal });
    once(worker, 'exit', { signal: listening.signal }).then(([code, signal]) => {
      // Ctrl-C can reach a worker that is still starting, and before it reaches this process.
      reject(stop.aborted || signal === 'SIGINT' ? new Interrupted() : death(code, signal));
    }, reject);
    send(worker, { kind: 'job', spec });
  }).finally(() => listening.abort());
}

export function createWorkers(script: string, stop: AbortSignal): Workers {
  const alive = new Set<ChildProcess>();
  const idle = new Set<ChildProcess>();
  const lastUsed = new Map<string, ChildProcess>();

  function start(): ChildProcess {
    // Whatever a worker prints goes to stderr, since stdout is for results.
    const worker = startWatched(() =>
      fork(script, { serialization: 'advanced', stdio: ['ignore', 2, 2, 'ipc'], execArgv: [] }),
    );
    const retire = (): void => {
      alive.delete(worker);
      idle.delete(worker);
    };
    alive.add(worker);
    return worker.once('exit', retire).once('error', retire);
  }

  return {
    async run(spec, affinity, report) {
      const favourite = lastUsed.get(affinity);
      const worker = favourite && idle.has(favourite) ? favourite : ([...idle][0] ?? start());
      idle.delete(worker);
      lastUsed.set(affinity, worker);
      try {
        return await runIn(worker, spec, report, stop);
      } finally {
        if (alive.has(worker)) idle.add(worker);
      }
    },
    async close() {
      const exits = [...alive].map((worker) => once(worker, 'exit'));
      for (const worker of alive) worker.kill('SIGKILL');
      await Promise.all(exits);
    },
  };
}
