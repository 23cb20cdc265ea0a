// Runs one program to its end, in a process group of its own, so that all that it starts can be stopped with it.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { errorCode, UserError } from '../../common/errors.ts';
import { startWatched } from '../../engine/executors/reaper.ts';
import { Interrupted } from '../../engine/reasons.ts';
import type { RunningStep } from '../../engine/running-step.ts';

const GRACE_MS = 5000;
const LINES_KEPT = 10;

/** Reading `process.env` is slow, and a run may start thousands of programs. */
let inherited: NodeJS.ProcessEnv | undefined;

function signalGroup(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-pid, signal);
  } catch {
    // All of it has ended already.
  }
}

export async function runProcess(
  { signal, report }: RunningStep,
  [program, ...rest]: readonly string[],
  folder: string,
  variables: Record<string, string>,
): Promise<void> {
  inherited ??= { PYTHONUNBUFFERED: '1', ...process.env };
  const env = { ...inherited, ...variables };
  const child = startWatched(
    () => spawn(program, rest, { cwd: folder, env, stdio: ['ignore', 'pipe', 'pipe'], detached: true }),
    { group: true },
  );
  const { pid } = child;
  if (pid === undefined) {
    const [error] = await once(child, 'error');
    const cause =
      { ENOENT: 'there is no such program', EACCES: 'it is not executable' }[errorCode(error) ?? ''] ??
      error.message;
    throw new UserError(`"${program}" could not be started: ${cause}.`, ['run']);
  }

  const recent: string[] = [];
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on('line', (line) => {
      recent.splice(0, recent.push(line) - LINES_KEPT);
      report({ kind: 'output', line });
    });
  }
  let deadline: NodeJS.Timeout | undefined;
  const stop = (): void => {
    signalGroup(pid, 'SIGTERM');
    deadline = setTimeout(() => signalGroup(pid, 'SIGKILL'), GRACE_MS);
  };
  signal.addEventListener('abort', stop);
  if (signal.aborted) stop();
  // What it left running in the background would hold the pipes open, and could still change its outputs.
  child.once('exit', () => {
    signalGroup(pid, 'SIGKILL');
    // A daemon has left the group, and may keep the pipes for ever.
    clearTimeout(deadline);
    deadline = setTimeout(() => [child.stdout, child.stderr].map((pipe) => pipe.destroy()), GRACE_MS);
  });

  const [status, killedBy] = await once(child, 'close');
  signal.removeEventListener('abort', stop);
  clearTimeout(deadline);
  // Even with status 0: a script that catches the signal may have written only part of its outputs.
  if (signal.aborted) throw new Interrupted();
  if (status === 0) return;
  const lastLines = recent.map((line) => `\n    ${line}`).join('');
  throw new UserError(
    `The command ${killedBy ? `was killed by ${killedBy}` : `exited with status ${status}`}.${lastLines}`,
  );
}
