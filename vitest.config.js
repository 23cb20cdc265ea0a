import { defineConfig } from 'vitest/config';
import { tensorflowEnvironment, tensorflowSetup } from './src/compute/runtimes/home.ts';

// The tests' processes start after this, and so can load TensorFlow.
const setup = tensorflowSetup();
if (setup) Object.assign(process.env, tensorflowEnvironment(setup));
else console.log('Skipping the tests of the tensorflow runtime. `pipe setup tensorflow` installs it.');

const SLOW = 'test/**/*.slow.test.ts';

export default defineConfig({
  test: {
    // Most tests wait for a real process, and a busy machine must not fail them.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    maxWorkers: '100%',
    projects: [
      { extends: true, test: { name: 'quick', include: ['test/**/*.test.ts'], exclude: [SLOW] } },
      { extends: true, test: { name: 'slow', include: [SLOW], testTimeout: 900_000, hookTimeout: 900_000 } },
    ],
  },
});
