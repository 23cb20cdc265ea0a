// What node types share while their steps run.

import { phase, startProfile } from '../../compute/profile.ts';
import type { Runtime, Session } from '../../compute/program.ts';
import { flushProfiles, loadRuntime } from '../../compute/runtimes/index.ts';
import { Interrupted, type Job, type Progress } from '../../engine/running-step.ts';
import { type Definition, decodeDefinition, encodeDefinition } from '../../models/definition.ts';
import { asVariables, type Network, networkOf } from '../../models/network.ts';
import type { NdArrays } from '../../tensors/arrays.ts';
import { decodeSafetensors, encodeSafetensors } from '../../tensors/safetensors.ts';

const REPORT_EVERY_MS = 100;

export function readTensors(job: Job, input: string): NdArrays {
  return decodeSafetensors(job.read(input)).tensors;
}

export function readNetwork(job: Job, input = 'definition'): Network {
  return networkOf(decodeDefinition(job.read(input)));
}

export function modelFiles(weights: NdArrays, definition: Definition): Record<string, Uint8Array | string> {
  return {
    'weights.safetensors': encodeSafetensors(weights),
    'definition.json': encodeDefinition(definition),
  };
}

export function runtimeFor({ settings, report }: Job, ownsProcess = false): Promise<Runtime> {
  const notify = (message: string): void => report({ kind: 'notice', message });
  return phase('loading the runtime', () =>
    loadRuntime(settings.runtime, settings.threads, notify, ownsProcess),
  );
}

/** Runs a worker's job. Under --profile, it reports where the time went. */
export async function profiled<Result>(job: Job, work: () => Promise<Result>): Promise<Result> {
  // It flushes subnormal numbers in the whole process, and a result must not depend on what that ran before.
  if (job.settings.runtime === 'onnx') await runtimeFor(job, true);
  if (!job.settings.profile) return work();
  const profile = startProfile();
  const result = await phase('other work', work);
  await flushProfiles();
  job.report({ kind: 'profile', ...profile });
  return result;
}

/** Calls `use` with the job's model loaded into a session. */
export async function withModel<T>(
  job: Job,
  use: (session: Session, network: Network) => Promise<T>,
): Promise<T> {
  const network = readNetwork(job);
  const session = (await runtimeFor(job)).open(asVariables(readTensors(job, 'weights')));
  try {
    return await phase('evaluating', () => use(session, network));
  } finally {
    session.close();
  }
}

/** Reports a few times a second, and whenever the progress is to be logged. */
export function progressReporter(job: Job): (progress: Progress) => void {
  let last = 0;
  return (progress) => {
    if (!progress.logged && performance.now() - last < REPORT_EVERY_MS) return;
    last = performance.now();
    job.report({ kind: 'progress', progress });
  };
}

/** For work that is not worth saving: reports, and gives up if the run is stopping. */
export function batchReporter(job: Job): (done: number, total: number) => void {
  const report = progressReporter(job);
  return (done, total) => {
    if (job.signal.aborted) throw new Interrupted();
    report({ done, total });
  };
}
