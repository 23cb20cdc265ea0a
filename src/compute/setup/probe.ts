import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { packageFolder } from '../../common/package.ts';
import { type TensorflowSetup, tensorflowEnvironment } from '../runtimes/home.ts';
import type { Finding } from './examine.ts';

export interface Probed extends Finding {
  /** What the library itself logged. */
  log: string[];
}

function probe(words: string[], variables: Record<string, string> = {}): Probed {
  const script = join(packageFolder, 'dist', 'probe.js');
  const options = { env: { ...process.env, ...variables }, encoding: 'utf8' } as const;
  const { stdout, stderr, status, signal } = spawnSync(process.execPath, [script, ...words], options);
  const log = stderr.split('\n').filter(Boolean);
  return status === 0
    ? { ...JSON.parse(stdout), log }
    : { problem: `it crashed with ${signal ?? `status ${status}`}`, log };
}

/** Tries ONNX Runtime's native build in a process of its own. */
export function probeOnnx(): Probed {
  return probe(['onnx']);
}

export function probeTensorflow(setup: TensorflowSetup): Probed {
  return probe(['tensorflow', setup.binding], { ...tensorflowEnvironment(setup), TF_CPP_MIN_LOG_LEVEL: '0' });
}
