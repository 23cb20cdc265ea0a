import { tf } from '../../tf.ts';
import { probe } from '../probe.ts';
import type { RuntimeProvider } from '../provider.ts';

export const reference: RuntimeProvider = {
  environment: () => ({}),
  isAvailable: () => true,
  load: async () => (await import('./runtime.ts')).referenceRuntime(),
  loadForProbe: async () => ({
    runtime: (await import('./runtime.ts')).referenceRuntime(),
    version: tf.version.tfjs,
  }),
  diagnose() {
    const { version, device, problem } = probe('reference');
    return { works: !problem, version, device, problem };
  },
};
