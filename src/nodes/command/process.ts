// Runs one program, in a process group of its own, so that all that it starts can be stopped with it.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { errorCode, UserError } from '../../common/errors.ts';
import { startWatched } from '../../engine/executors/reaper.ts';
import { Interrupted } from '../../engine/reasons.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import { followDescendants } from './descendants.ts';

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

export interface Launch {
  argv: readonly string[];
  folder: string;
  /** Besides the inherited ones. */
  variables: Record<string, string>;
}

export interface Ending {
  status: number | null;
  /** Such as "exited with status 1". */
  how: string;
}

export interface Program {
  /** Settles once it has ended, and all that it printed has been read. */
  ended: Promise<Ending>;
  /** Sends SIGTERM, and a little later SIGKILL. */
  stop(): void;
  /** What it printed last, each line indented on a line of its own. */
  lastLines(): string;
  /** With `followsDescendants`: looks for them now. */
  noteDescendants(): void;
}

/** With `followsDescendants`, the processes that have left its group end with it too. */
export async function startProgram(
  { argv: [program, ...rest], folder, variables }: Launch,
  onLine: (line: string) => void,
  { followsDescendants = false } = {},
): Promise<Program> {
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
      onLine(line);
    });
  }
  let descendants = followsDescendants ? followDescendants(pid) : undefined;
  const signalAll = (signal: NodeJS.Signals): void => {
    for (const group of [pid, ...(descendants?.groups() ?? [])]) signalGroup(group, signal);
  };
  let deadline: NodeJS.Timeout | undefined;
  // What it left running in the background would hold the pipes open, and could still change its outputs.
  child.once('exit', () => {
    signalAll('SIGKILL');
    descendants?.close();
    descendants = undefined;
    // A daemon has left the group, and may keep the pipes for ever.
    clearTimeout(deadline);
    deadline = setTimeout(() => [child.stdout, child.stderr].map((pipe) => pipe.destroy()), GRACE_MS);
  });

  return {
    ended: once(child, 'close').then(([status, killedBy]) => {
      clearTimeout(deadline);
      return { status, how: killedBy ? `was killed by ${killedBy}` : `exited with status ${status}` };
    }),
    stop() {
      // It is stopping already, or has exited.
      if (deadline) return;
      signalAll('SIGTERM');
      deadline = setTimeout(() => signalAll('SIGKILL'), GRACE_MS);
    },
    lastLines: () => recent.map((line) => `\n    ${line}`).join(''),
    noteDescendants: () => void descendants?.groups(),
  };
}

export async function runProcess({ signal, report }: RunningStep, launch: Launch): Promise<void> {
  const { ended, stop, lastLines } = await startProgram(launch, (line) => report({ kind: 'output', line }));
  signal.addEventListener('abort', stop);
  if (signal.aborted) stop();
  const { status, how } = await ended;
  signal.removeEventListener('abort', stop);
  // Even with status 0: a script that catches the signal may have written only part of its outputs.
  if (signal.aborted) throw new Interrupted();
  if (status !== 0) throw new UserError(`The command ${how}.${lastLines()}`);
}
