// Where a worker process starts.
import { serve } from './engine/executors/serve.ts';
import { NODE_TYPES } from './nodes/index.ts';
import { profiled } from './nodes/jobs.ts';
import type { Bundle } from './plugins/index.ts';

serve(async (job) => {
  const bundles = job.plugins as Bundle[] | undefined;
  const types = bundles?.length
    ? (await import('./plugins/index.ts')).usePlugins(bundles, NODE_TYPES)
    : NODE_TYPES;
  return profiled(job, () => types[job.type].run(job));
});
