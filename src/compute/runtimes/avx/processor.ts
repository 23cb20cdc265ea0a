// Which of the two instruction sets this machine has. Every run asks, so it reads only the first processor's entry.
import { closeSync, existsSync, openSync, readSync } from 'node:fs';
import type { Lanes } from './assembler/index.ts';

const CPU_INFO = '/proc/cpuinfo';

/** Nothing if it has neither, or is not Linux. */
export function lanesOfProcessor(): Lanes | undefined {
  if (process.platform !== 'linux' || process.arch !== 'x64' || !existsSync(CPU_INFO)) return undefined;
  const [file, start] = [openSync(CPU_INFO, 'r'), Buffer.alloc(2 ** 13)];
  const text = start.toString('latin1', 0, readSync(file, start));
  closeSync(file);
  const flags = new Set(/^flags\s*:(.*)/m.exec(text)?.[1].split(' '));
  if (flags.has('avx512f') && flags.has('avx512dq')) return 16;
  return flags.has('avx2') && flags.has('fma') ? 8 : undefined;
}
