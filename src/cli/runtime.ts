// For a command that computes in its own process. Some runtimes need variables that a process must start with.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { defaultRuntime, workerEnvironments } from '../compute/runtimes/index.ts';
import { EXIT } from './output.ts';

const STARTED_AGAIN = 'PIPE_HAS_RUNTIME_VARIABLES';
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** `--device` as this process counts them. The variables that it was started again with may have left only the chosen GPU. */
export function ownDevice(device: string | undefined): string | undefined {
  return (process.env[STARTED_AGAIN] && process.env.PIPE_DEVICE) || device;
}

/** Runs the whole command again with the runtime's variables, unless it has them. Says whether it did. */
export async function rerunFor(runtime: string, device: string | undefined): Promise<boolean> {
  if (runtime === defaultRuntime() || process.env[STARTED_AGAIN]) return false;
  const [variables] = workerEnvironments(runtime, device);
  const env = { ...process.env, ...variables, [STARTED_AGAIN]: '1' };
  const child = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    env,
    stdio: 'inherit',
  });
  for (const signal of SIGNALS) process.on(signal, () => child.kill(signal));
  const [status] = await once(child, 'exit');
  process.exitCode = status ?? EXIT.interrupted;
  return true;
}
