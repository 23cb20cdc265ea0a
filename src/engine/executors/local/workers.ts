// Warm child processes. A series goes back to the worker that ran its last step, which holds its compiled update.

import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { credentialVariables } from '../../../common/credentials.ts';
import { UserError } from '../../../common/errors.ts';
import { fromFailure } from '../../failures.ts';
import { Interrupted } from '../../reasons.ts';
import type { Report, StepSpec } from '../../running-step.ts';
import type { Result } from '../../store/records.ts';
import type { Reply, Request } from '../protocol.ts';
import { startWatched } from '../reaper.ts';

type Environment = Record<string, string>;

export interface WorkerSetup {
  /** The module that a worker starts from. It calls `serve` with the engine's node types. */
  script: string;
  /** The variables that a worker starts with: one set for each device. */
  environments?: readonly Environment[];
  /** Printed lines that are not worth showing. */
  noise?: RegExp;
}

interface PendingStep {
  spec: StepSpec;
  /** Jobs that have this in common go to the same worker, if it is free. */
  affinity: string;
  /** It needs a device. */
  computes: boolean;
  report(report: Report): void;
}

export interface Workers {
  run(request: PendingStep): Promise<Result>;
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
  spec: StepSpec,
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
    send(worker, { kind: 'step', spec });
  }).finally(() => listening.abort());
}

interface Worker {
  child: ChildProcess;
  environment: Environment;
  /** The step that it is running. */
  request?: PendingStep;
  /** Hears what it prints, also just after its step has ended. */
  report?: PendingStep['report'];
}

export function createWorkers(
  { script, environments = [{}], noise }: WorkerSetup,
  stop: AbortSignal,
): Workers {
  const alive = new Set<Worker>();
  const lastUsed = new Map<string, Worker>();

  function start(environment: Environment): Worker {
    const child = startWatched(() =>
      fork(script, {
        serialization: 'advanced',
        stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
        env: { ...process.env, ...environment, ...credentialVariables() },
        execArgv: [],
      }),
    );
    const worker: Worker = { child, environment };
    for (const input of [child.stdout, child.stderr]) {
      if (input)
        createInterface({ input }).on(
          'line',
          (line) => noise?.test(line) || worker.report?.({ kind: 'output', line }),
        );
    }
    const retire = (): boolean => alive.delete(worker);
    child.once('exit', retire).once('error', retire);
    alive.add(worker);
    return worker;
  }

  /** A step that computes goes to one of the least busy devices. */
  function choose({ affinity, computes }: PendingStep): Worker {
    const loads = environments.map((environment) =>
      computes
        ? [...alive].filter((each) => each.environment === environment && each.request?.computes).length
        : 0,
    );
    const free = environments.filter((_, index) => loads[index] === Math.min(...loads));
    const idle = [...alive].filter(({ request, environment }) => !request && free.includes(environment));
    return idle.find((worker) => worker === lastUsed.get(affinity)) ?? idle[0] ?? start(free[0]);
  }

  return {
    async run(request) {
      const worker = Object.assign(choose(request), { request, report: request.report }) as Worker;
      lastUsed.set(request.affinity, worker);
      try {
        return await runIn(worker.child, request.spec, request.report, stop);
      } finally {
        worker.request = undefined;
      }
    },
    async close() {
      const exits = [...alive].map(({ child }) => once(child, 'exit'));
      for (const { child } of alive) child.kill('SIGKILL');
      await Promise.all(exits);
    },
  };
}
