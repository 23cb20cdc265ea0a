// Ends this process's children if it dies without the chance to, as under SIGKILL.
// A tiny shell holds the other end of a pipe, and kills those last listed once the pipe closes.
import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';

const SCRIPT = `trap '' INT TERM HUP
while read -r line; do targets=$line; done
for target in $targets; do kill -s KILL -- "$target"; done`;

const watched = new Set<number>();
let reaper: Socket | undefined;

function startReaper(): Socket {
  const shell = spawn('/bin/sh', ['-c', SCRIPT], { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
  // Without a shell, as on Windows, workers still leave when their channel closes.
  shell.on('error', () => undefined).unref();
  return (shell.stdin as Socket).on('error', () => undefined).unref();
}

/** Watches a process, or with a negative number a process group, until the function that it gives is called. */
export function watch(target: number): () => void {
  const tell = (): unknown => reaper?.write(`${[...watched].join(' ')}\n`);
  watched.add(target);
  tell();
  return () => watched.delete(target) && tell();
}

/** Calls `start`, and watches the child until it exits. With `group`, its whole process group is watched. */
export function startWatched<Child extends ChildProcess>(start: () => Child, { group = false } = {}): Child {
  // The reaper comes first: starting it takes long enough for a kill to land in between.
  reaper ??= startReaper();
  const child = start();
  return child.pid === undefined ? child : child.once('exit', watch(group ? -child.pid : child.pid));
}
