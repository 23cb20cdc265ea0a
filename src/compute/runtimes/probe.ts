import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { packageFolder } from '../../common/package.ts';
import type { Diagnosis } from './provider.ts';

export interface ProbeResult extends Pick<Diagnosis, 'version' | 'device' | 'problem'> {
  /** What the library itself logged. */
  log: string[];
}

/** Has a runtime compute something in a process of its own, since a broken native library crashes its process. */
export function probe(runtime: string, path = '', variables: Record<string, string> = {}): ProbeResult {
  const words = [join(packageFolder, 'dist', 'probe.js'), runtime, path];
  const options = { env: { ...process.env, ...variables }, encoding: 'utf8' } as const;
  const { stdout, stderr, status, signal } = spawnSync(process.execPath, words, options);
  const log = stderr.split('\n').filter(Boolean);
  return status === 0
    ? { ...JSON.parse(stdout), log }
    : { problem: `it crashed with ${signal ?? `status ${status}`}`, log };
}
