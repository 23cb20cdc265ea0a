// Names for running processes, from which anyone on the same machine can tell whether they still run.
import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { errorCode, suppress } from '../../common/errors.ts';
import { hashOf } from '../../common/identity.ts';

/** Process ids mean something only within one boot of one machine, and within one container. */
const MACHINE = hashOf([
  hostname(),
  suppress(() => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8')) ?? '',
  suppress(() => readlinkSync('/proc/self/ns/pid')) ?? '',
]).slice(0, 12);

/** Tells a process from a later one with the same id. Empty where there is no /proc. */
function startOf(pid: number): string {
  const stat = suppress(() => readFileSync(`/proc/${pid}/stat`, 'utf8')) ?? '';
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  return fields[0] === 'Z' ? 'dead' : (fields[19] ?? '');
}

let owners = 0;

export function newOwner(): string {
  return [MACHINE, process.pid, startOf(process.pid), owners++].join('-');
}

export function isOwner(text: string): boolean {
  return /^[0-9a-f]+-[1-9]\d*-\d*-\d+$/.test(text);
}

/** Nothing for an owner on another machine. */
export function isRunning(owner: string): boolean | undefined {
  const [machine, pid, start] = owner.split('-');
  if (machine !== MACHINE) return undefined;
  try {
    process.kill(Number(pid), 0);
  } catch (error) {
    if (errorCode(error) !== 'EPERM') return false;
  }
  return [start, ''].includes(startOf(Number(pid)));
}
