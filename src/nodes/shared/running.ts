// What node types share while their steps run.

import { LRUCache } from 'lru-cache';
import type { Digest } from '../../common/identity.ts';
import { phase, startProfile } from '../../compute/profile.ts';
import type { Runtime, Session } from '../../compute/program.ts';
import { flushProfiles, loadRuntime, providerOf } from '../../compute/runtimes/index.ts';
import { Interrupted } from '../../engine/reasons.ts';
import type { Files, Progress, RunningStep } from '../../engine/running-step.ts';
import { type Definition, decodeDefinition, encodeDefinition } from '../../models/definition.ts';
import { type Network, networkOf } from '../../models/network.ts';
import { openForInference } from '../../models/sessions.ts';
import type { Deferred, MaybeDeferred, NdArrays } from '../../tensors/arrays.ts';
import { checkRoomFor, loadAll } from '../../tensors/memory.ts';
import { releaseResident, weightsToEvaluate } from './resident.ts';
import { openStored, tensorsFile } from './tensor-files.ts';

const REPORT_EVERY_MS = 100;

/** For a step that loads tensors for itself, and so first has the worker let go of those that it keeps. */
export function storedTensors(step: RunningStep, input: string): Record<string, Deferred> {
  releaseResident();
  return openStored(step.store, step.inputs[input]);
}

export function readTensors(step: RunningStep, input: string): NdArrays {
  return loadAll(storedTensors(step, input));
}

/** A pretrained model's definition holds its tokenizer, which takes longer to load than a head's epoch to train. */
const networks = new LRUCache<Digest, Network>({ max: 4 });

export function readNetwork(step: RunningStep, input = 'definition'): Network {
  const read = (): Network => networkOf(decodeDefinition(step.read(input)));
  // A plugin's code runs anew for each step, which watches what it reads.
  if ((step.plugins as unknown[] | undefined)?.length) return read();
  const { digest } = step.inputs[input];
  const network = networks.get(digest) ?? read();
  networks.set(digest, network);
  return network;
}

export function modelFiles(weights: MaybeDeferred, definition: Definition): Files {
  return {
    'weights.safetensors': tensorsFile(weights),
    'definition.json': encodeDefinition(definition),
  };
}

export function notifier(step: RunningStep): (message: string) => void {
  return (message) => step.report({ kind: 'notice', message });
}

export function runtimeFor(
  step: RunningStep,
  ownsProcess = false,
  runtime = step.settings.runtime,
): Promise<Runtime> {
  const { threads } = step.settings;
  return phase('loading the runtime', () => loadRuntime(runtime, threads, notifier(step), ownsProcess));
}

/** Runs a worker's step. Under --profile, it reports where the time went. */
export async function profiled<Result>(step: RunningStep, work: () => Promise<Result>): Promise<Result> {
  // Such a runtime flushes subnormal numbers in the whole process. It is loaded first, so that no result depends on step order.
  const { runtime, cpuRuntime = runtime } = step.settings;
  if (providerOf(cpuRuntime).changesRounding) await runtimeFor(step, true, cpuRuntime);
  if (!step.settings.profile) return work();
  const profile = startProfile();
  const result = await phase('other work', work);
  await flushProfiles();
  step.report({ kind: 'profile', ...profile });
  return result;
}

/** Calls `use` with the step's model loaded into a session. */
export async function withModel<T>(
  step: RunningStep,
  use: (session: Session, network: Network) => Promise<T>,
): Promise<T> {
  const network = readNetwork(step);
  const weights = weightsToEvaluate(step);
  checkRoomFor(weights);
  const session = openForInference(await runtimeFor(step), network, weights);
  try {
    return await phase('evaluating', () => use(session, network));
  } finally {
    session.close();
  }
}

/** Reports a few times a second, and whenever the progress is to be logged. */
export function progressReporter(step: RunningStep): (progress: Progress) => void {
  let last = 0;
  return (progress) => {
    if (!progress.logged && performance.now() - last < REPORT_EVERY_MS) return;
    last = performance.now();
    step.report({ kind: 'progress', progress });
  };
}

/** For work that is not worth saving: reports, and gives up if the run is stopping. */
export function batchReporter(step: RunningStep): (done: number, total: number) => void {
  const report = progressReporter(step);
  return (done, total) => {
    if (step.signal.aborted) throw new Interrupted();
    report({ done, total });
  };
}
