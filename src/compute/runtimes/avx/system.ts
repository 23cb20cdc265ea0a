// What the kernels need of Linux: memory, the right to run it, and threads. The C library is called through koffi.
import type Koffi from 'koffi';
import { sum } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { bytesText } from '../../../common/format.ts';
import { requireOwn } from '../../../common/package.ts';
import type { Assembled } from './assembler/index.ts';

const koffi: typeof Koffi = requireOwn('koffi');
const libc = koffi.load(null);
const mmap = libc.func('intptr_t mmap(uintptr_t, size_t, int, int, int, long)');
const munmap = libc.func('int munmap(uintptr_t, size_t)');
const mprotect = libc.func('int mprotect(uintptr_t, size_t, int)');
const madvise = libc.func('int madvise(uintptr_t, size_t, int)');
const memcpy = libc.func('void memcpy(uintptr_t, const void *, size_t)');
const pthreadCreate = libc.func('int pthread_create(void *, void *, uintptr_t, uintptr_t)');
const FUNCTION = koffi.proto('void', ['uintptr_t', 'uintptr_t', 'uintptr_t']);

const [READ, WRITE, EXECUTE] = [1, 2, 4];
const PRIVATE_AND_ANONYMOUS = 0x22;
const WANTS_HUGE_PAGES = 14;
const HUGE_PAGE = 2 ** 21;
/** A line of the processor's caches, which is also the longest vector. */
export const LINE_BYTES = 64;

export const roundUp = (value: number, step: number): number => Math.ceil(value / step) * step;

/** An array's bytes never move, so this holds for as long as the array is kept. */
export const addressOf = (values: ArrayBufferView | ArrayBuffer): number => Number(koffi.address(values));

/** Huge pages are faulted in sooner, and spare the processor most of its misses in the page tables. */
function askForHugePages(address: number, bytes: number): void {
  const start = roundUp(address, HUGE_PAGE);
  const length = Math.floor((address + bytes - start) / HUGE_PAGE) * HUGE_PAGE;
  if (length > 0) madvise(start, length, WANTS_HUGE_PAGES);
}

export interface Mapping {
  address: number;
  bytes: number;
}

/** Zeros, which take up memory only once they are touched, and last until `unmap`. */
export function map(bytes: number): Mapping {
  const address: number = mmap(0, bytes, READ | WRITE, PRIVATE_AND_ANONYMOUS, -1, 0);
  if (address < 0)
    throw new UserError(`There is no room for ${bytesText(bytes)} more in memory. Try a smaller batch.`);
  askForHugePages(address, bytes);
  return { address, bytes };
}

export function unmap({ address, bytes }: Mapping): void {
  munmap(address, bytes);
}

/** Zeros that start on a cache line, and are collected like any array. */
export function alignedBytes(bytes: number): Uint8Array {
  const buffer = new ArrayBuffer(bytes + LINE_BYTES);
  const address = addressOf(buffer);
  askForHugePages(address, bytes);
  return new Uint8Array(buffer, roundUp(address, LINE_BYTES) - address, bytes);
}

/** Puts functions where they can run and no longer be written, and gives the address of each. */
export function install(functions: readonly Assembled[]): number[] {
  if (functions.length === 0) return [];
  const sizes = functions.map(({ bytes }) => roundUp(bytes.length, LINE_BYTES));
  const mapping = map(sum(sizes));
  let end = mapping.address;
  const entries = functions.map(({ bytes, entry }, which) => {
    memcpy(end, bytes, bytes.length);
    end += sizes[which];
    return end - sizes[which] + entry;
  });
  if (mprotect(mapping.address, mapping.bytes, READ | EXECUTE) !== 0)
    throw new Error('this system does not let programs generate code');
  return entries;
}

export function callable(entry: number): (a: number, b: number, c: number) => void {
  return koffi.decode(BigInt(entry), FUNCTION);
}

/** Whether it started. The thread lasts as long as the process. */
export function startThread(entry: number, argument: number): boolean {
  return pthreadCreate(new BigUint64Array(1), null, entry, argument) === 0;
}
