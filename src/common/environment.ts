import { isMainThread } from 'node:worker_threads';
import type Koffi from 'koffi';
import { requireOwn } from './package.ts';

/** Sets or removes a variable where native libraries see it. Throws if it cannot. */
export function setNativeVariable(name: string, value: string | undefined): void {
  if (value === undefined) delete process.env[name];
  else process.env[name] = value;
  if (isMainThread) return;
  // A worker thread's process.env is a copy, which native code never sees.
  const libc = (requireOwn('koffi') as typeof Koffi).load(null);
  const status =
    value === undefined
      ? libc.func('int unsetenv(const char *name)')(name)
      : libc.func('int setenv(const char *name, const char *value, int overwrite)')(name, value, 1);
  if (status !== 0) throw new Error(`${name} cannot be set`);
}
