// A process that tries one runtime, and prints what it finds as JSON.
import { writeSync } from 'node:fs';
import { errorMessage } from '../common/errors.ts';
import { loadRuntime, providerOf, REFERENCE_RUNTIME } from '../compute/runtimes/index.ts';
import { PROBE_MARK, type ProbeResult } from '../compute/runtimes/probe.ts';
import { tryTraining } from '../training/trial.ts';

/** At once, since the process may not live to say more. */
function tell(findings: Partial<ProbeResult>): void {
  writeSync(1, `${PROBE_MARK}${JSON.stringify(findings)}\n`);
}

const [name, argument] = process.argv.slice(2);
try {
  const { runtime, version } = await providerOf(name).loadForProbe(argument, tell);
  tell({ version, device: runtime.onGpu ? 'gpu' : 'cpu' });
  await tryTraining(runtime, await loadRuntime(REFERENCE_RUNTIME, 1, () => undefined));
} catch (error) {
  const [problem, ...details] = errorMessage(error).split('\n');
  // TensorFlow gives the cause on a later line.
  writeSync(2, `${details.join('\n')}\n`);
  tell({ problem });
}
