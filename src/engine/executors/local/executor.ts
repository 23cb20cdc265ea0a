// Runs steps on this machine: decides how many at once, in which order, and in which process.

import { availableParallelism } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import PQueue from 'p-queue';
import { range } from '../../../common/collections.ts';
import type { PipelineNode } from '../../node-type.ts';
import { replicasOf } from '../../resources.ts';
import { completed, type Report, type Settings, type StepSpec, startStep } from '../../running-step.ts';
import type { Result } from '../../store/records.ts';
import type { ProcessGroups } from '../mpi/process-groups.ts';
import type { WorkerSetup } from '../protocol.ts';
import { createWorkers } from './workers.ts';

export interface Executor {
  /** Calls `work` when there is room for one of this node's steps. */
  inSlot<T>(node: PipelineNode, priority: number, work: () => Promise<T>): Promise<T>;
  run(node: PipelineNode, spec: StepSpec, report: (report: Report) => void): Promise<Result>;
  close(): Promise<void>;
}

export function localExecutor(
  setup: WorkerSetup,
  settings: Settings,
  concurrency: number | undefined,
  stop: AbortSignal,
): Executor {
  const cores = availableParallelism();
  const devices = setup.environments?.length ?? 1;
  const fitting = devices > 1 ? devices : Math.max(1, Math.floor(cores / settings.threads));
  const anySteps = new PQueue({ concurrency: concurrency ?? Math.max(cores, fitting) });
  const modelSteps = new PQueue({ concurrency: concurrency ?? fitting });
  const workers = createWorkers(setup, stop);
  // One step at a time collects its slots, or two could each hold half of them for ever.
  const collecting = new PQueue({ concurrency: 1 });
  let groups: Promise<ProcessGroups> | undefined;

  /** Each replica needs cores or a GPU of its own, unless `-j` has said how many steps run at once. */
  function slotsOf(node: PipelineNode): number {
    const isShared = concurrency !== undefined || (settings.sharesThreads && devices === 1);
    return isShared ? 1 : Math.min(replicasOf(node), fitting);
  }

  async function inModelSlots(count: number, priority: number, work: () => Promise<unknown>): Promise<void> {
    const releases: (() => void)[] = [];
    const take = (): Promise<void> =>
      new Promise((taken) => {
        const hold = (): Promise<void> =>
          new Promise((release) => {
            releases.push(release);
            taken();
          });
        modelSteps.add(hold, { priority });
      });
    await (count === 1 ? take() : collecting.add(() => Promise.all(range(count).map(take)), { priority }));
    await work();
    // They are kept for one more turn, so that the steps which this one frees can compete for them.
    await nextTurn();
    for (const release of releases) release();
  }

  return {
    inSlot: (node, priority, work) =>
      new Promise((resolve, reject) => {
        const hold = (): Promise<void> => anySteps.add(() => work().then(resolve, reject), { priority });
        if (node.type.runsIn !== 'compute') hold();
        else inModelSlots(slotsOf(node), priority, hold);
      }),
    async run(node, spec, report) {
      if (node.type.runsIn === 'engine') return completed(await node.type.run(startStep(spec, stop, report)));
      if (replicasOf(node) > 1) {
        groups ??= import('../mpi/process-groups.ts').then(({ createProcessGroups }) =>
          createProcessGroups(setup, stop),
        );
        return (await groups).run(replicasOf(node), spec, report);
      }
      const computes = node.type.runsIn === 'compute';
      return workers.run({ spec, affinity: node.series ?? node.id, computes, report });
    },
    async close() {
      await Promise.all([workers.close(), (await groups)?.close()]);
    },
  };
}
