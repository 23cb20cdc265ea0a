// What the parts of one run share.

import type { Workload } from '../common/devices.ts';
import type { Digest } from '../common/identity.ts';
import type { Listener } from './events.ts';
import type { Evictor } from './evictor.ts';
import type { Executor } from './executors/local/executor.ts';
import type { Pipeline, PipelineNode, Step } from './node-type.ts';
import type { Halt } from './reasons.ts';
import type { Remote } from './remote/remote.ts';
import type { Settings } from './running-step.ts';
import type { Digests } from './store/digests.ts';
import type { History } from './store/history.ts';
import type { Locks } from './store/locks.ts';
import type { Store } from './store/store.ts';
import type { Attempt, Executed, Work } from './work.ts';

/**
 * `status` only looks. `pull` takes results from the remote and restores their files, and runs nothing.
 * `rerun` computes every stored step again and compares, and stores no result.
 */
export type Mode = 'run' | 'status' | 'pull' | 'rerun';

/** Runs steps on other machines that see the same store. */
export interface Cluster {
  takes(node: PipelineNode): boolean;
  execute(work: Work, attempt: Attempt): Promise<Executed>;
  /** Tells it of a key that the run has come across. */
  note(key: string): void;
  /** Cancels the jobs that are left. */
  close(): Promise<void>;
}

export interface Context {
  id: string;
  name?: string;
  pipeline: Pipeline;
  store: Store;
  mode: Mode;
  settings: Settings;
  /** Where a GPU may be taken unasked: the runtime for a step that gains from it. */
  chooseGpu?(workload: Workload, notify: (message: string) => void): string | undefined;
  /** The ids of the nodes, and the keys of the steps, that run even if they are cached. */
  forced: ReadonlySet<string>;
  keepGoing: boolean;
  mayTrain: boolean;
  signal: AbortSignal;
  emit: Listener;
  /** Emits a notice. */
  warn(message: string): void;
  executor: Executor;
  evictor: Evictor;
  /** Gives the reason why a step that would begin to train may not: the run cannot fit on the disk. */
  checkFit?(step: Step): Promise<string | undefined>;
  cluster?: Cluster;
  /** Inside a cluster's job: the ids of the only nodes that it may run. */
  scope?: ReadonlySet<string>;
  remote?: Remote;
  digests: Digests;
  history: History;
  /** Notes digests and keys as in use. They reach the store with the next call of `locks`. */
  use(names: readonly (Digest | string)[]): void;
  /** Registers the run in the store on first use, so that a run with nothing to do takes no part in locking. */
  locks(): Promise<Locks>;
  /** False until then. Whatever runs a step or restores a file has called it first. */
  hasWritten(): boolean;
  /** Has staged blobs written to the disk while the run goes on. The run waits for them before it ends. */
  syncLater(digests: readonly Digest[]): void;
  /** Why no further step may start, once that is so. */
  halted?: Halt;
}
