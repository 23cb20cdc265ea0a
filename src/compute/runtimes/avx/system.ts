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
const pthreadJoin = libc.func('int pthread_join(uintptr_t, void *)');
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

export interface Installed {
  entry: number;
  /** The function is there for as long as this is kept. */
  mapping: Mapping;
}

const collected = new FinalizationRegistry(unmap);

/** Puts functions where they can run, and no longer be written. */
export function install(functions: readonly Assembled[]): Installed[] {
  if (functions.length === 0) return [];
  const sizes = functions.map(({ bytes }) => roundUp(bytes.length, LINE_BYTES));
  const mapping = map(sum(sizes));
  collected.register(mapping, { ...mapping });
  let end = mapping.address;
  const installed = functions.map(({ bytes, entry }, which) => {
    memcpy(end, bytes, bytes.length);
    end += sizes[which];
    return { entry: end - sizes[which] + entry, mapping };
  });
  if (mprotect(mapping.address, mapping.bytes, READ | EXECUTE) !== 0)
    throw new UserError('This system does not let programs generate code. Choose another --runtime.');
  return installed;
}

export function callable(installed: Installed): (a: number, b: number, c: number) => void {
  const call = koffi.decode(BigInt(installed.entry), FUNCTION);
  return Object.assign((a: number, b: number, c: number): void => call(a, b, c), { installed });
}

/** Gives a function that waits for the thread's end. If the system refuses a thread, there is nothing to wait for. */
export function startThread(installed: Installed, argument: number): () => void {
  const thread = new BigUint64Array(1);
  const hasStarted = pthreadCreate(thread, null, installed.entry, argument) === 0;
  return () => hasStarted && pthreadJoin(thread[0], null);
}
