// Runs steps on this machine: decides how many at once, in which order, and in which process.
import { availableParallelism } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import PQueue from 'p-queue';
import { completed, createJob, type JobSpec, type Report } from '../job.ts';
import type { PipelineNode } from '../node-type.ts';
import type { Result } from '../store/records.ts';
import { createWorkers, type WorkerSetup } from './workers.ts';

export interface Executor {
  /** Calls `work` when there is room for one of this node's steps. */
  inSlot<T>(node: PipelineNode, priority: number, work: () => Promise<T>): Promise<T>;
  run(node: PipelineNode, spec: JobSpec, report: (report: Report) => void): Promise<Result>;
  close(): Promise<void>;
}

export interface LocalOptions {
  workers: WorkerSetup;
  threads: number;
  jobs?: number;
}

export function localExecutor({ workers: setup, threads, jobs }: LocalOptions, stop: AbortSignal): Executor {
  const cores = availableParallelism();
  const devices = setup.environments?.length ?? 1;
  const fitting = devices > 1 ? devices : Math.max(1, Math.floor(cores / threads));
  const anySteps = new PQueue({ concurrency: jobs ?? Math.max(cores, fitting) });
  const modelSteps = new PQueue({ concurrency: jobs ?? fitting });
  const workers = createWorkers(setup, stop);

  return {
    inSlot: (node, priority, work) =>
      new Promise((resolve, reject) => {
        const hold = (): Promise<void> => anySteps.add(() => work().then(resolve, reject), { priority });
        if (node.type.runsIn !== 'compute') hold();
        // The slot is kept for one more turn, so that the steps which this one frees can compete for it.
        else modelSteps.add(() => hold().then(() => nextTurn()), { priority });
      }),
    async run(node, spec, report) {
      if (node.type.runsIn === 'engine') return completed(await node.type.run(createJob(spec, stop, report)));
      return workers.run({
        spec,
        affinity: node.series ?? node.id,
        computes: node.type.runsIn === 'compute',
        report,
      });
    },
    close: () => workers.close(),
  };
}
