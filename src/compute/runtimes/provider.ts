// What each runtime's folder gives the registry. A provider loads its library only when it is asked to compute.
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import type { Runtime } from '../program.ts';

export type Notify = (message: string) => void;

export interface Gpu {
  name?: string;
  kind?: 'discrete' | 'apple' | 'integrated' | 'virtual' | 'software' | 'other';
}

/** How a training step went on one device. */
export interface DeviceDiagnosis extends Pick<Gpu, 'name' | 'kind'> {
  /** As `--device` names it. */
  device: string;
  works: boolean;
  problem?: string;
  fix?: string;
}

/** What a probe learns before it computes, and so reports even if that fails. */
export interface Findings {
  gpu?: Gpu;
  gpuCount?: number;
}

export interface Diagnosis {
  works: boolean;
  version?: string;
  /** Where a trial computation really ran. */
  device?: 'cpu' | 'gpu';
  problem?: string;
  fix?: string;
  /** For a runtime that has several to choose from. */
  devices?: DeviceDiagnosis[];
}

export interface GpuSupport {
  /** The runtime cannot compute on the CPU. */
  isRequired?: boolean;
  /** Whether it is installed, and the machine may have a GPU for it. Every run asks, so it loads no driver. */
  isPresent(): boolean;
  /** The variables that give a worker its device: one set for each that `--device` asks for. Throws if there is none. */
  environments(device: string | undefined): Record<string, string>[];
  /** Whether a training step works on its first GPU. Finding out may take minutes. */
  passesTrial?(): boolean;
}

export interface RuntimeProvider {
  gpu?: GpuSupport;
  supportsBfloat16?: boolean;
  /** It gives the same bytes on any number of threads, and on every processor that it runs on. */
  roundsAlike?: boolean;
  /** Loading it changes how the whole process rounds, so a worker must load it before any other work. */
  changesRounding?: boolean;
  /** Variables that take more than this are not updated in place, and so are in memory twice. */
  mostBytesInPlace?: number;
  /** The versions of its libraries, for a run's record. */
  versions?: Record<string, string>;
  /** Matches the lines that its library prints, and that tell a user nothing. */
  noise?: RegExp;
  /** Variables for every worker, whichever runtime that uses. */
  globalEnvironment?: Record<string, string>;
  /** The variables that a process must start with to use it. Throws if it is not installed. */
  environment(): Record<string, string>;
  /** Whether `auto` may choose it. Every run asks, so the answer must be quick. */
  isAvailable(): boolean;
  /** Only in a process that pipe owns may it change how the processor rounds. `device` is what the user asked for. */
  load(threads: number, notify: Notify, ownsProcess: boolean, device?: string): Promise<Runtime>;
  /** Loads it with no fallback, in the process that `probe` starts. */
  loadForProbe(
    argument: string,
    tell: (findings: Findings) => void,
  ): Promise<{ runtime: Runtime; version?: string }>;
  diagnose(): Diagnosis;
  /** The flags of `pipe setup` that belong to it, each with its description. */
  setupFlags?: Record<string, string>;
  /** Installs it, and gives a sentence on the result. */
  setUp?(notify: Notify, flags: Record<string, string | undefined>): string;
}

/** A folder outside any project, so that what is installed there serves them all and survives `npm install`. */
export function homeOf(name: string): string {
  return resolve(process.env.PIPE_HOME || join(homedir(), '.pipe'), name);
}
