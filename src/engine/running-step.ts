// What a running step can do, in a worker process or in the engine's own.
import { extname } from 'node:path';
import { allOf, mapValues } from '../common/collections.ts';
import type { Ranks } from '../common/ranks.ts';
import { type Content, checkedBlobPath, readBlob, writeBlob } from './store/blobs.ts';
import { type Output, type Result, readSave, writeSave } from './store/records.ts';
import type { Store } from './store/store.ts';

/** How steps run. None of it is in any key. */
export interface Settings {
  runtime: string;
  /** Whether that runtime can use a GPU. */
  supportsGpu?: boolean;
  threads: number;
  /** Nobody asked for that many threads: they are the machine's cores, which a step's replicas share. */
  sharesThreads?: boolean;
  /** Seconds between saves within an epoch. */
  saveEvery: number;
  /** Each step reports where its time went. */
  profile?: boolean;
}

export interface Progress {
  done: number;
  total: number;
  values?: Record<string, number>;
  /** How many it has worked through so far, from which their rate is shown. */
  samples?: number;
  unit?: 'samples' | 'tokens';
  /** Worth a line of its own in a log, because `logEvery` asked for it. */
  logged?: boolean;
}

/** What a step reports that is passed on to the run's listeners. */
export type StepReport =
  | { kind: 'progress'; progress: Progress }
  /** A line that a command or a worker printed. */
  | { kind: 'output'; line: string }
  /** In seconds. */
  | { kind: 'profile'; phases: Record<string, number>; operators: Record<string, number> };

export type Report =
  | StepReport
  | { kind: 'notice'; message: string }
  | { kind: 'resumed'; at: number }
  | { kind: 'memory'; peakBytes: number };

/** A step as plain data, which can be sent to another process. */
export interface StepSpec<Options = unknown, Details = unknown> {
  type: string;
  key: string;
  options: Options;
  details: Details;
  inputs: Record<string, Output>;
  /** Absolute paths, by the action's names for them. */
  files: Record<string, string>;
  settings: Settings;
  store: Store;
  plugins?: unknown;
}

export type Files = Record<string, Content>;

export interface RunningStep<Options = unknown, Details = unknown> extends StepSpec<Options, Details> {
  /** Aborted when the run is asked to stop. A long step then saves, and throws Interrupted. */
  signal: AbortSignal;
  /** There if several processes do the step together. Only the first one's writes and reports count. */
  ranks?: Ranks;
  report(report: Report): void;
  /** The bytes of an input, checked against their digest. */
  read(input: string): Uint8Array;
  /** Where an input lies in the store, once it has been checked in the same way. */
  pathOf(input: string): string;
  /** Stores files as outputs: `weights.safetensors` becomes the output `weights`. */
  write(files: Files): Promise<Record<string, Output>>;
  /** Stores unfinished work under the step's key. It is never a result. */
  save(files: Files): Promise<void>;
  /** The paths of what `save` last stored, unless any of it is damaged. */
  saved(): Record<string, string> | undefined;
}

async function writeAll(store: Store, files: Files): Promise<Record<string, Output>> {
  const written = Object.entries(files).map(async ([file, content]) => {
    const extension = extname(file);
    const name = file.slice(0, file.length - extension.length);
    return [name, { ...(await writeBlob(store, content)), extension }] as const;
  });
  return Object.fromEntries(await allOf(written));
}

export function startStep(
  spec: StepSpec,
  signal: AbortSignal,
  report: (report: Report) => void,
): RunningStep {
  const { store, key, inputs } = spec;
  const onDamage = (): void =>
    report({ kind: 'notice', message: 'A mid-epoch save was damaged, so its epoch starts again.' });
  return {
    ...spec,
    signal,
    report,
    read: (input) => readBlob(store, inputs[input].digest),
    pathOf: (input) => checkedBlobPath(store, inputs[input].digest),
    write: (files) => writeAll(store, files),
    save: async (files) => writeSave(store, key, await writeAll(store, files)),
    saved() {
      try {
        const outputs = readSave(store, key, onDamage);
        return outputs && mapValues(outputs, ({ digest }) => checkedBlobPath(store, digest));
      } catch {
        onDamage();
        return undefined;
      }
    },
  };
}

export function completed(result: Partial<Result>): Result {
  return { ...result, outputs: result.outputs ?? {}, metrics: result.metrics ?? {} };
}
