// What a running step can do, in a worker process or in the engine's own.
import { extname } from 'node:path';
import { allOf } from '../common/collections.ts';
import type { Digest } from '../common/identity.ts';
import type { Ranks } from '../common/ranks.ts';
import { type Content, checkedBlobPath, readBlob, syncBlobs, writeBlob } from './store/blobs.ts';
import { clearMarks, markWriting } from './store/locks.ts';
import { type Divisible, isWorthDividing, undivided, writeParts } from './store/parts.ts';
import { type Output, type Result, readSave, writeSave } from './store/records.ts';
import type { Store } from './store/store.ts';
import { blobsAmong } from './store/trees.ts';

/** How steps run. None of it is in any key. */
export interface Settings {
  runtime: string;
  /** Nobody named that runtime, so a job that is given a device chooses its own. */
  isAutomatic?: boolean;
  /** For a step that has taken a GPU unasked: the runtime of the run's other steps. */
  cpuRuntime?: string;
  /** Whether a job can use a GPU. */
  supportsGpu?: boolean;
  threads: number;
  /** The runtime gives the same bytes on any number of threads. */
  roundsAlike?: boolean;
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
  /** What is counted, if it is not the step's own updates or batches. */
  of?: 'features';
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
  /** Blobs that have yet to reach the disk. The run sees to that while it goes on. */
  | { kind: 'unsynced'; digests: Digest[] }
  /** It takes the place of the step's save before. */
  | { kind: 'saved'; outputs: Record<string, Output> }
  /** `heldBytes` is what the process keeps now that the step has ended. */
  | { kind: 'memory'; peakBytes: number; heldBytes: number };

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
  /** The outputs that the step's earlier record has as one blob, as store format 1 has all. They stay so, or their digests would change. */
  storedWhole?: string[];
}

export type Files = Record<string, Content | Divisible>;

/** Where a step leaves a program that the next epoch can go on with. The executor ends it when none will. */
export interface ProgramHolder {
  program?: { end(): Promise<void> };
}

export interface RunningStep<Options = unknown, Details = unknown> extends StepSpec<Options, Details> {
  /** Aborted when the run is asked to stop. A long step then saves, and throws Interrupted. */
  signal: AbortSignal;
  /** There if several processes do the step together. Only the first one's writes and reports count. */
  ranks?: Ranks;
  /** There for a type that runs in a `program`. */
  holder?: ProgramHolder;
  report(report: Report): void;
  /** The bytes of an input, checked against their digest. */
  read(input: string): Uint8Array;
  /** Stores files as outputs: `weights.safetensors` becomes the output `weights`. */
  write(files: Files): Promise<Record<string, Output>>;
  /** Stores unfinished work under the step's key. It is never a result. */
  save(files: Files): Promise<void>;
  /** What `save` last stored, unless any of it is damaged. */
  saved(): Record<string, Output> | undefined;
}

async function writeAll(
  { store, key, storedWhole = [] }: StepSpec,
  files: Files,
  sync: (digests: Digest[]) => unknown,
): Promise<Record<string, Output>> {
  async function write(name: string, content: Files[string]): Promise<Output> {
    if (typeof content === 'string' || !('parts' in content)) return writeBlob(store, content);
    if (storedWhole.includes(name) || !isWorthDividing(content)) return writeBlob(store, undivided(content));
    const { output, unsynced } = await writeParts(store, content);
    await sync(unsynced);
    return output;
  }
  markWriting(store, key);
  const written = Object.entries(files).map(async ([file, content]) => {
    const extension = extname(file);
    const name = file.slice(0, file.length - extension.length);
    return [name, { ...(await write(name, content)), extension }] as const;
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
    write: (files) => writeAll(spec, files, (digests) => report({ kind: 'unsynced', digests })),
    // A save takes the place of the one before, so it is on the disk first.
    async save(files) {
      const outputs = await writeAll(spec, files, (digests) => syncBlobs(store, digests));
      await writeSave(store, key, outputs);
      clearMarks(store, key);
      report({ kind: 'saved', outputs });
    },
    saved() {
      try {
        const outputs = readSave(store, key, onDamage);
        for (const digest of blobsAmong(store, outputs)) checkedBlobPath(store, digest);
        return outputs;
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
