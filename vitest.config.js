import { devNull } from 'node:os';
import { join } from 'node:path';
import { defineConfig } from 'vitest/config';
import { tensorflow } from './src/compute/runtimes/tensorflow/index.ts';

// The tests' processes start after this, and so can load TensorFlow.
if (tensorflow.isAvailable()) Object.assign(process.env, tensorflow.environment());
else console.log('Skipping the tests of the tensorflow runtime. `pipe setup tensorflow` installs it.');

if (!process.env.PIPE_TEST_ISOLATED)
  console.log('Skipping the tests against Slurm, MPI and an S3 server. `npm run test:cluster` runs them.');

// No test may reach a cache, a server, a proxy or an account of whoever runs it.
for (const name of Object.keys(process.env))
  if (
    /^(AWS_|SLURM_|MLFLOW_|WANDB_|PIPE_(REMOTE|STORE_BUDGET|WANDB_PYTHON)$)/.test(name) ||
    /^(https?|all|no)_proxy$/i.test(name)
  )
    delete process.env[name];
Object.assign(process.env, {
  // For the tests and peers that load ONNX Runtime themselves.
  ORT_DISABLE_TELEMETRY: '1',
  // Not `offline`, of which transformers prints a notice.
  WANDB_MODE: 'disabled',
  WANDB_ERROR_REPORTING: 'false',
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_CONFIG_FILE: devNull,
  AWS_SHARED_CREDENTIALS_FILE: devNull,
});

// The quick tests get a Hub that is off, with no cache and no token. The slow ones download real models, as a user would.
const hubVariables = Object.keys(process.env).filter((name) =>
  /^(HF_|HUGGING_?FACE_|TRANSFORMERS_)/.test(name),
);
const NO_HUB = {
  ...Object.fromEntries(hubVariables.map((name) => [name, ''])),
  HF_HOME: join(devNull, 'huggingface'),
  HF_HUB_OFFLINE: '1',
};

const SLOW = 'test/**/*.slow.test.ts';
const CLUSTER = 'test/cluster/*.test.ts';

export default defineConfig({
  test: {
    // Most tests wait for a real process, and a busy machine must not fail them.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    // More than the cores, since many tests wait for a server or a timer.
    maxWorkers: '150%',
    projects: [
      {
        extends: true,
        test: { name: 'quick', include: ['test/**/*.test.ts'], exclude: [SLOW, CLUSTER], env: NO_HUB },
      },
      // Ranks wait for each other by spinning, so they need the cores to themselves.
      { extends: true, test: { name: 'cluster', include: [CLUSTER], fileParallelism: false, env: NO_HUB } },
      { extends: true, test: { name: 'slow', include: [SLOW], testTimeout: 900_000, hookTimeout: 900_000 } },
    ],
  },
});
