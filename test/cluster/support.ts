import { existsSync, readFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { clusters } from '../support/data.ts';
import { training, untilExists } from '../support/engine.ts';
import { reportOf } from '../support/project.ts';

// The real optimizer, which crawls from its update PAUSE_AT on, and says so, until the test writes the file `go`.
const PACING = `
import { existsSync, renameSync, writeFileSync } from 'node:fs';
import { declareInputs, defineOptimizer, tf } from 'pipe-ml';
declareInputs({ ignore: ['process.env', '.'] });
export const paced = defineOptimizer({
  type: 'paced',
  create: () => ({
    slots: [],
    scalars(lr, step) {
      const { PAUSE_AT, PMI_RANK = '0' } = process.env;
      if (step >= Number(PAUSE_AT) && !existsSync('go')) {
        writeFileSync(\`pacing-\${process.pid}\`, String(process.pid));
        renameSync(\`pacing-\${process.pid}\`, \`paced-\${PMI_RANK}\`);
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
      }
      return { lr };
    },
    update: ({ weight, gradient, scalars }) => ({ weight: tf.sub(weight, tf.mul(gradient, scalars.lr)), slots: {} }),
  }),
});
`;

/** Three epochs of 400 updates. With `PAUSED` in its environment, it crawls from early in the second. */
export function pacedFiles(train = {}) {
  const layers = ['batchNorm', 'relu', { type: 'dropout', rate: 0.2 }];
  const options = { updatesPerEpoch: 400, optimizer: { type: 'paced', lr: 0.05 }, ...train };
  return {
    ...clusters(),
    'pacing.js': PACING,
    'pipeline.yaml': { plugins: ['./pacing.js'], ...training({ train: options }, layers) },
  };
}

export const PAUSED = { PAUSE_AT: '405' };

/** Waits until a rank crawls, and gives its process id. */
export async function pausedProcess(project, rank = 0) {
  await untilExists(project.path(`paced-${rank}`));
  return Number(project.read(`paced-${rank}`));
}

/** A zombie has ended. It only waits for an init process, which a container may lack. */
export const isAlive = (pid) =>
  existsSync(`/proc/${pid}/stat`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));

/** `pipe run pipeline.yaml`, in a process group of its own. */
export function startRun(project, words, env) {
  const started = project.start(['run', 'pipeline.yaml', '--json', ...words], { env, detached: true });
  onTestFinished(() => void started.child.kill('SIGKILL'));
  return { ...started, report: () => started.done.then(reportOf) };
}
