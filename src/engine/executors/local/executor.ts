// Runs steps on this machine: decides how many at once, in which order, and in which process.

import { availableParallelism } from 'node:os';
import PQueue from 'p-queue';
import { bytesText } from '../../../common/format.ts';
import { isModelStep, type PipelineNode } from '../../node-type.ts';
import { replicasOf } from '../../resources.ts';
import {
  completed,
  type ProgramHolder,
  type Report,
  type Settings,
  type StepSpec,
  startStep,
} from '../../running-step.ts';
import type { Result } from '../../store/records.ts';
import type { ProcessGroups } from '../mpi/process-groups.ts';
import type { WorkerSetup } from '../protocol.ts';
import { createGate, usableMemory } from './gate.ts';
import { type Claimant, createPrograms } from './programs.ts';
import { createWorkers } from './workers.ts';

/** What a worker takes before it has a model: Node, TensorFlow.js and the runtime. */
const WORKER_BYTES = 200e6;

export interface Demand {
  priority: number;
  inputBytes: number;
  /** The node's estimate, if it has one. */
  memory?(): number;
  /** For a step that runs in a `program`. */
  program?: Omit<Claimant, 'series' | 'priority'>;
  /** It computes on the CPU, although the workers have GPUs. */
  leavesGpus?: boolean;
}

export interface Executor {
  /** Calls `work` when there is room for one of this node's steps. */
  inSlot<T>(node: PipelineNode, demand: Demand, work: () => Promise<T>): Promise<T>;
  run(node: PipelineNode, spec: StepSpec, report: (report: Report) => void): Promise<Result>;
  /** `work` is part of one of this node's steps, so its series is not waiting for another. */
  keepingWarm<T>(node: PipelineNode, work: Promise<T>): Promise<T>;
  /** Ends the program that has run this node's epochs, if there is one. */
  release(node: PipelineNode): Promise<void>;
  close(): Promise<void>;
}

export function localExecutor(
  setup: WorkerSetup,
  settings: Settings,
  concurrency: number | undefined,
  stop: AbortSignal,
  warn: (message: string) => void,
): Executor {
  const cores = availableParallelism();
  const devices = setup.environments?.length ?? 1;
  const fittingCores = Math.max(1, Math.floor(cores / settings.threads));
  const fitting = devices > 1 ? devices : fittingCores;
  const anySteps = new PQueue({ concurrency: concurrency ?? Math.max(cores, fitting) });
  const workers = createWorkers(setup, stop);
  const modelSteps = createGate({
    slots: concurrency ?? fitting,
    measure: () => usableMemory(workers.idleBytes()),
    onShort(bytes) {
      if (concurrency === undefined) return;
      warn(
        `Fewer than ${concurrency} model steps run at once, since more would not fit in the ${bytesText(bytes)} of free memory.`,
      );
    },
  });
  // Trainers are not given a GPU each, so several would all take the first.
  const programs = createPrograms(concurrency ?? fittingCores);
  let groups: Promise<ProcessGroups> | undefined;

  /** Each replica needs cores or a GPU of its own, unless `-j` has said how many steps run at once. */
  function slotsOf(node: PipelineNode, { leavesGpus }: Demand): number {
    const isShared = concurrency !== undefined || (settings.sharesThreads && devices === 1);
    const each = leavesGpus ? Math.ceil(fitting / fittingCores) : 1;
    return isShared ? 1 : Math.min(each * replicasOf(node), fitting);
  }

  /** With several GPUs, the work is in their memory and not in the machine's. */
  function memoryOf(node: PipelineNode, { inputBytes, memory, leavesGpus }: Demand): number {
    const bytes = memory && (devices === 1 || leavesGpus) ? memory() : 2 * inputBytes;
    return replicasOf(node) * (WORKER_BYTES + bytes);
  }

  function inQueue<T>(node: PipelineNode, demand: Demand, work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const { priority } = demand;
      const hold = (): Promise<void> => anySteps.add(() => work().then(resolve, reject), { priority });
      if (!isModelStep(node.type)) hold();
      else
        modelSteps.add({ priority, slots: slotsOf(node, demand), bytes: memoryOf(node, demand), work: hold });
    });
  }

  return {
    keepingWarm: ({ series }, work) => (series === undefined ? work : programs.keepingWarm(series, work)),
    release: ({ id }) => programs.release(id),
    inSlot(node, demand, work) {
      const { program, priority } = demand;
      const queued = (): ReturnType<typeof work> => inQueue(node, demand, work);
      const claimant = program && { ...program, series: node.id, priority };
      return claimant ? programs.inPlace(claimant, queued) : queued();
    },
    async run(node, spec, report) {
      const runHere = async (holder?: ProgramHolder): Promise<Result> =>
        completed(await node.type.run({ ...startStep(spec, stop, report), holder }));
      if (node.type.runsIn === 'engine') return runHere();
      if (node.type.runsIn === 'program') return programs.run(spec.key, runHere);
      if (replicasOf(node) > 1) {
        groups ??= import('../mpi/process-groups.ts').then(({ createProcessGroups }) =>
          createProcessGroups(setup, stop),
        );
        return (await groups).run(replicasOf(node), spec, report);
      }
      const computes = node.type.runsIn === 'compute';
      const spareBytes = computes ? modelSteps.spareBytes() : undefined;
      return workers.run({ spec, affinity: node.series ?? node.id, computes, spareBytes, report });
    },
    async close() {
      await Promise.all([workers.close(), programs.release(), (await groups)?.close()]);
    },
  };
}
