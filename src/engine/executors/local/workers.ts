// Warm child processes. A series goes back to the worker that ran its last step, which holds its compiled update.
import { type ChildProcess, fork } from 'node:child_process';
import { createInterface } from 'node:readline';
import { sum } from '../../../common/collections.ts';
import { credentialVariables } from '../../../common/credentials.ts';
import type { Report, StepSpec } from '../../running-step.ts';
import type { Result } from '../../store/records.ts';
import { type Peer, type Reply, reportDeath, runOn, type WorkerSetup } from '../protocol.ts';
import { startWatched } from '../reaper.ts';

interface PendingStep {
  spec: StepSpec;
  /** Steps that have this in common go to the same worker, if it is free. */
  affinity: string;
  /** It needs a device. */
  computes: boolean;
  /** The bytes that idle workers may keep while it runs, besides the one that ran its series. */
  spareBytes?: number;
  report(report: Report): void;
}

export interface Workers {
  run(step: PendingStep): Promise<Result>;
  /** The memory that the idle ones keep. */
  idleBytes(): number;
  close(): Promise<void>;
}

interface Worker extends Peer {
  child: ChildProcess;
  /** The number of its set of variables. */
  device: number;
  computes?: boolean;
  /** The memory that it kept after its last step. */
  heldBytes: number;
}

function deathText(code: number | null, signal: string | null): string {
  if (!signal) return `The worker process exited with status ${code}.`;
  const cause = ' The system does that when memory runs out: try a smaller batchSize, or -j 1.';
  return `The worker process was killed by ${signal}.${signal === 'SIGKILL' ? cause : ''}`;
}

export function createWorkers(
  { script, environments = [{}], noise }: WorkerSetup,
  stop: AbortSignal,
): Workers {
  const alive = new Set<Worker>();
  const exits: Promise<unknown>[] = [];
  const lastUsed = new Map<string, Worker>();

  function start(device: number): Worker {
    const env = { ...process.env, ...environments[device], ...credentialVariables() };
    const child = startWatched(() =>
      fork(script, {
        serialization: 'advanced',
        stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
        env,
        execArgv: [],
      }),
    );
    // A worker that cannot be reached is about to be reported by its exit.
    const worker: Worker = {
      child,
      device,
      heldBytes: 0,
      send: (request) => child.send(request, () => undefined),
    };
    const onLine = (line: string): unknown => noise?.test(line) || worker.onReply?.({ kind: 'output', line });
    for (const input of [child.stdout, child.stderr])
      if (input) createInterface({ input }).on('line', onLine);
    function retire(wasInterrupted: boolean, what: string): void {
      alive.delete(worker);
      reportDeath(worker, wasInterrupted, what);
    }
    child.on('message', (reply: Reply) => {
      if (reply.kind === 'memory') worker.heldBytes = reply.heldBytes;
      worker.onReply?.(reply);
    });
    child.once('error', ({ message }) => retire(false, `A worker process could not be started: ${message}.`));
    // Ctrl-C can reach a worker that is still starting, and before it reaches this process.
    child.once('exit', (code, signal) =>
      retire(stop.aborted || signal === 'SIGINT', deathText(code, signal)),
    );
    alive.add(worker);
    return worker;
  }

  const idleWorkers = (): Worker[] => [...alive].filter(({ spec }) => !spec);
  const heldBy = (workers: Worker[]): number => sum(workers.map(({ heldBytes }) => heldBytes));

  function end(worker: Worker): void {
    alive.delete(worker);
    exits.push(new Promise((exited) => worker.child.once('exit', exited)));
    worker.child.kill('SIGKILL');
  }

  /** Ends idle workers, the largest first, until the others keep no more than they may. */
  function makeRoom({ affinity, spareBytes = Infinity }: PendingStep): void {
    const others = idleWorkers().filter((worker) => worker !== lastUsed.get(affinity));
    others.sort((a, b) => a.heldBytes - b.heldBytes);
    while (heldBy(others) > Math.max(0, spareBytes)) end(others.pop() as Worker);
  }

  /** A step that computes goes to one of the least busy devices. */
  function choose({ affinity, computes }: PendingStep): Worker {
    const rivals = computes ? [...alive].filter((each) => each.spec && each.computes) : [];
    const loads = environments.map((_, device) => rivals.filter((each) => each.device === device).length);
    const least = Math.min(...loads);
    const idle = [...alive].filter(({ spec, device }) => !spec && loads[device] === least);
    return idle.find((worker) => worker === lastUsed.get(affinity)) ?? idle[0] ?? start(loads.indexOf(least));
  }

  return {
    run(step) {
      makeRoom(step);
      const worker = Object.assign(choose(step), { computes: step.computes });
      lastUsed.set(step.affinity, worker);
      return runOn(worker, step.spec, step.report, stop);
    },
    idleBytes: () => heldBy(idleWorkers()),
    async close() {
      for (const worker of alive) end(worker);
      await Promise.all(exits);
    },
  };
}
