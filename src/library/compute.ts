// From the settings that a user may give to those that the engine takes.
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { UserError } from '../common/errors.ts';
import { packageFolder } from '../common/package.ts';
import { chooseRuntime, RUNTIME_NOISE, workerEnvironments } from '../compute/runtimes/index.ts';
import type { Pipeline } from '../engine/node-type.ts';
import type { RunOptions } from '../engine/run.ts';
import { nodesNamed } from '../pipeline/load.ts';

export interface ComputeFlags {
  runtime?: string;
  device?: string;
  threads?: number;
  jobs?: number;
  saveEvery?: number;
  profile?: boolean;
}

const DEFAULT_SAVE_EVERY = 300;

export function computeOptions(flags: ComputeFlags): Pick<RunOptions, 'settings' | 'workers' | 'jobs'> {
  const {
    runtime = 'auto',
    threads = availableParallelism(),
    saveEvery = DEFAULT_SAVE_EVERY,
    jobs,
    profile,
  } = flags;
  const chosen = chooseRuntime(runtime, flags.device);
  return {
    settings: { runtime: chosen, threads, saveEvery, profile },
    workers: {
      script: join(packageFolder, 'dist', 'worker.js'),
      environments: workerEnvironments(chosen, flags.device),
      noise: RUNTIME_NOISE,
    },
    jobs,
  };
}

export function forcedNodes(pipeline: Pipeline, names: readonly string[] = []): string[] {
  return names.flatMap((name) => {
    const included = nodesNamed(name, pipeline.copies).filter((node) => pipeline.nodes.includes(node));
    if (included.length === 0)
      throw new UserError(
        `--force ${name} would do nothing, since the targets do not need it. Add it to them.`,
      );
    return included.map(({ id }) => id);
  });
}
