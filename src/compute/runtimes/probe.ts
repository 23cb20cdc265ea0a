import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { errorCode } from '../../common/errors.ts';
import { packageFolder } from '../../common/package.ts';
import type { Diagnosis, Findings } from './provider.ts';

export interface ProbeResult extends Pick<Diagnosis, 'version' | 'device' | 'problem'>, Findings {
  /** What the library itself logged. */
  log: string[];
}

/** A GPU's driver may compile its kernels first. */
const MOST_SECONDS = 120;

/** Starts the lines that the probe itself prints, each with some of the result as JSON. A library may print others. */
export const PROBE_MARK = 'pipe probe: ';

/**
 * Has a runtime take a training step in a process of its own, since a broken native library crashes or hangs its process.
 * `argument` goes to the provider's `loadForProbe`.
 */
export function probe(
  runtime: string,
  argument = '',
  variables: Record<string, string> = {},
  seconds = MOST_SECONDS,
): ProbeResult {
  const { stdout, stderr, status, signal, error } = spawnSync(
    process.execPath,
    [join(packageFolder, 'dist', 'probe.js'), runtime, argument],
    {
      env: { ...process.env, ...variables },
      encoding: 'utf8',
      maxBuffer: 2 ** 26,
      timeout: 1000 * seconds,
      killSignal: 'SIGKILL',
    },
  );
  const log = (stderr ?? '').split('\n').filter(Boolean);
  const told = (stdout ?? '').split('\n').flatMap((line) => line.split(PROBE_MARK).slice(1));
  const result: ProbeResult = Object.assign({ log }, ...told.map((text) => JSON.parse(text)));
  if (errorCode(error) === 'ETIMEDOUT')
    return { ...result, problem: `it gave no answer in ${seconds} seconds` };
  if (status === 0 || result.problem) return result;
  // A stack trace may follow the line that gives the cause.
  const line = log.findLast((each) => /^\w*Error\b|fatal|failed/i.test(each)) ?? log.at(-1);
  const lastWords = line ? `, after printing: ${line}` : '';
  return {
    ...result,
    problem: `it crashed with ${signal ?? error?.message ?? `status ${status}`}${lastWords}`,
  };
}
