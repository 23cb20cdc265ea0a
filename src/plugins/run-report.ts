// What listeners and programs are told of a run, and what `--json` prints. Its fields are a promise to users.
import type { Verdict } from '../engine/claims.ts';
import type { Bytes, Status } from '../engine/node-type.ts';
import type { Traffic } from '../engine/remote/remote.ts';
import type { Matrix } from '../expressions/axes.ts';

export type PipelineEvent =
  | { kind: 'started'; step: string; reason: string }
  | { kind: 'progress'; step: string; done: number; total: number; values: Record<string, number> }
  | { kind: 'output'; step: string; line: string }
  | { kind: 'finished'; step: string; status: Status; metrics: Record<string, number>; error?: string }
  | { kind: 'notice'; message: string };

export interface StepReport {
  id: string;
  node: string;
  type: string;
  epoch: number | null;
  matrix: Matrix;
  /** The values that a random search drew for its trial. */
  drawn?: Matrix;
  status: Status;
  reason: string | null;
  error?: string;
  seconds: number;
  resumedAt?: number;
  winner?: Matrix;
  /** The files that a command reads, although its `inputs` do not list them. */
  inferredInputs?: string[];
  metrics: Record<string, number>;
  /**
   * `path` is null where the bytes were collected, or not downloaded. A file that is stored by tensor has no `path`, and
   * has the path of its `listing` instead.
   */
  outputs: Record<string, { digest: string; path: string | null; listing?: string | null }>;
}

/** What a run would add to the store, at most. Commands and data sets are not estimated. */
export interface StorageReport {
  bytes: number;
  kinds: Bytes;
  /** `bytes` is null while the node's data or model is unknown. */
  nodes: { id: string; bytes: number | null; kinds: Bytes; notes: string[] }[];
  /** On the store's disk, if it tells. */
  freeBytes?: number;
  budget?: number;
  /** Null if that depends on how the run goes, as with early stopping. */
  fits: boolean | null;
  /** Unless it fits: what it lacks, and what to do. */
  warning?: string;
}

export interface RunReport {
  ok: boolean;
  run: string;
  name?: string;
  runtime: string;
  /** Holds the run's log and its record. */
  folder?: string;
  /** What went to and from the remote, if there is one. */
  remote?: Traffic;
  /** From `status`. */
  storage?: StorageReport;
  /** From a run that may not train: the epochs that it would have had to. */
  missing?: { step: string; reason: string }[];
  steps: StepReport[];
  claims: Verdict[];
}
