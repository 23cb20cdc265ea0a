// ONNX Runtime's native build sends usage reports to Microsoft, unless it finds this variable as it starts.
import { isMainThread } from 'node:worker_threads';
import type Koffi from 'koffi';
import { requireOwn } from '../../../common/package.ts';

const VARIABLE = 'ORT_DISABLE_TELEMETRY';

export const NO_TELEMETRY = { [VARIABLE]: '1' };

/** Throws if it cannot, and then the native build must not be loaded. */
export function disableTelemetry(): void {
  process.env[VARIABLE] = '1';
  if (isMainThread) return;
  // A worker thread's process.env is a copy, which native code never sees.
  const koffi: typeof Koffi = requireOwn('koffi');
  const setenv = koffi.load(null).func('int setenv(const char *name, const char *value, int overwrite)');
  if (setenv(VARIABLE, '1', 1) !== 0) throw new Error(`${VARIABLE} cannot be set`);
}
