// From the settings that a user may give to those that the engine takes.
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { isGpu } from '../common/devices.ts';
import { UserError } from '../common/errors.ts';
import { suggestion } from '../common/format.ts';
import { packageFolder } from '../common/package.ts';
import { NEEDS_WSL } from '../common/platform.ts';
import { parseBytes } from '../common/quantities.ts';
import {
  chooseRuntime,
  gpuRuntimeElsewhere,
  offeredRuntime,
  providerOf,
  workerEnvironments,
} from '../compute/runtimes/index.ts';
import { gpuChooser } from '../compute/runtimes/unasked.ts';
import { parseAddress } from '../engine/remote/bucket.ts';
import type { RemoteOptions } from '../engine/remote/remote.ts';
import type { RunOptions } from '../engine/run.ts';

export interface ComputeFlags {
  runtime?: string;
  device?: string;
  threads?: number;
  jobs?: number;
  saveEvery?: number;
  profile?: boolean;
  executor?: string;
  remote?: string;
  remoteReadOnly?: boolean;
  /** In bytes. */
  storeBudget?: number;
}

const EXECUTORS = ['local', 'slurm'];

export function remoteOptions(flags: ComputeFlags): RemoteOptions | undefined {
  const { remote = process.env.PIPE_REMOTE || undefined, remoteReadOnly = false } = flags;
  if (remote !== undefined) return { address: parseAddress(remote), isReadOnly: remoteReadOnly };
  if (remoteReadOnly)
    throw new UserError('--remote-read-only needs a remote: add --remote, or set PIPE_REMOTE.');
  return undefined;
}

function budgetOf({ storeBudget }: ComputeFlags): number | undefined {
  const text = process.env.PIPE_STORE_BUDGET;
  if (storeBudget !== undefined || !text) return storeBudget;
  if (parseBytes(text) >= 0) return parseBytes(text);
  throw new UserError(`PIPE_STORE_BUDGET is "${text}". Give a size such as 500MB or 20GB.`);
}

/** Where steps run and where results are kept and shared, for `run` and `status`. */
export function placementOptions(flags: ComputeFlags): Pick<RunOptions, 'remote' | 'cluster' | 'budget'> {
  const { executor = 'local', device } = flags;
  if (!EXECUTORS.includes(executor))
    throw new UserError(`There is no executor "${executor}". ${suggestion(executor, EXECUTORS)}`);
  const script = join(packageFolder, 'dist', 'job.js');
  const cluster = executor === 'slurm' ? { script, device } : undefined;
  return { remote: remoteOptions(flags), cluster, budget: budgetOf(flags) };
}

/** The default, in seconds. */
const SAVE_EVERY = 300;

export function computeOptions(
  flags: ComputeFlags,
): Pick<RunOptions, 'settings' | 'workers' | 'concurrency' | 'chooseGpu'> {
  if (process.platform === 'win32') throw new UserError(NEEDS_WSL);
  const { runtime = 'auto', threads = availableParallelism(), saveEvery = SAVE_EVERY, profile } = flags;
  // On a cluster, the GPU is the job's to find.
  const [isCluster, isAutomatic] = [flags.executor === 'slurm', runtime === 'auto'];
  const isElsewhere = isCluster && isGpu(flags.device);
  const device = isElsewhere ? undefined : flags.device;
  const chosen = isElsewhere && isAutomatic ? gpuRuntimeElsewhere() : chooseRuntime(runtime, flags.device);
  const offered = isCluster ? undefined : offeredRuntime(runtime, device);
  const noises = [chosen, offered].flatMap((name) => (name && providerOf(name).noise?.source) ?? []);
  const { gpu, roundsAlike } = providerOf(chosen);
  const supportsGpu = isAutomatic || !!gpu;
  const sharesThreads = flags.threads === undefined;
  return {
    settings: {
      runtime: chosen,
      isAutomatic,
      supportsGpu,
      threads,
      roundsAlike,
      sharesThreads,
      saveEvery,
      profile,
    },
    workers: {
      script: join(packageFolder, 'dist', 'worker.js'),
      environments: workerEnvironments(chosen, device, offered),
      noise: noises.length > 0 ? new RegExp(noises.join('|')) : undefined,
    },
    concurrency: flags.jobs,
    chooseGpu: offered && gpuChooser(offered, providerOf(offered)),
  };
}
