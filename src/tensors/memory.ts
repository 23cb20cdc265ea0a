// The limits on how large a model can be. They are checked from shapes, before anything is allocated.
import { readFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { mapValues, sum } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { bytesText } from '../common/format.ts';
import { ARRAY_TYPES, loaded, type MaybeDeferred, type NdArrays, type Spec, sizeOf } from './arrays.ts';

/** Less than 2 GiB, with room for what describes the tensors. */
const MOST_FILE_BYTES = 2 ** 31 - 2 ** 24;

export function bytesFor(specs: readonly Spec[]): number {
  return sum(specs.map(({ shape, dtype }) => sizeOf(shape) * ARRAY_TYPES[dtype].BYTES_PER_ELEMENT));
}

/** For the formats that are read or written as one buffer. `subject` starts the sentence, and is followed by the size. */
export function checkFileSize(bytes: number, subject: string, advice: string): void {
  if (bytes <= MOST_FILE_BYTES) return;
  throw new UserError(
    `${subject} ${bytesText(bytes)}, and the limit for that format is ${bytesText(MOST_FILE_BYTES)}. ${advice}`,
  );
}

/** Throws unless the machine has room for all of the tensors. */
export function checkRoomFor(tensors: MaybeDeferred): void {
  checkMemory(bytesFor(Object.values(tensors)), 'Loading these weights', 'Use a machine with more.');
}

export function loadAll(tensors: MaybeDeferred): NdArrays {
  checkRoomFor(tensors);
  return mapValues(tensors, loaded);
}

interface Limit {
  bytes: number;
  source: string;
}

function resourceLimits(): Limit[] {
  const table = process.platform === 'linux' ? readFileSync('/proc/self/limits', 'utf8') : '';
  return [...table.matchAll(/^Max (data size|address space) +(\d+)/gm)].map(([, kind, bytes]) => ({
    bytes: Number(bytes),
    source: `\`ulimit ${kind === 'data size' ? '-d' : '-v'}\` allows`,
  }));
}

/** Call it in the process that will do the work, since a cluster's login node says nothing of a job's memory. */
export function checkMemory(bytes: number, work: string, advice: string): void {
  const limits = [
    { bytes: totalmem(), source: 'this machine has' },
    { bytes: process.constrainedMemory() || Number.POSITIVE_INFINITY, source: 'its container or job allows' },
    ...resourceLimits(),
  ];
  const [least] = limits.sort((a, b) => a.bytes - b.bytes);
  if (bytes <= least.bytes) return;
  throw new UserError(
    `${work} needs at least ${bytesText(bytes)} of memory, and ${least.source} ${bytesText(least.bytes)}. ${advice}`,
  );
}
