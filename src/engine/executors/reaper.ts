// Ends this process's children if it dies without the chance to, as under SIGKILL.
// A tiny shell holds the other end of a pipe, and kills those last listed once the pipe closes.
import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';

const SCRIPT = `trap '' INT TERM HUP
while read -r line; do targets=$line; done
for target in $targets; do kill -s KILL -- "$target"; done`;

const watched = new Set<number>();
let pipe: Socket | undefined;

function tell(): void {
  if (!pipe) {
    const reaper = spawn('/bin/sh', ['-c', SCRIPT], { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
    pipe = reaper.stdin as Socket;
    // Without a shell, as on Windows, workers still leave when their channel closes.
    reaper.on('error', () => undefined).unref();
    pipe.on('error', () => undefined).unref();
  }
  pipe.write(`${[...watched].join(' ')}\n`);
}

/** A negative id means that process group. Gives the way to stop watching. */
export function reapIfOrphaned(pid: number): () => void {
  watched.add(pid);
  tell();
  return () => {
    if (watched.delete(pid)) tell();
  };
}
